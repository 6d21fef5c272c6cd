// Shows the frames that the program sends, and sends it the keys. Names from a task are only ever set as text.

const RADIANS_PER_PIXEL = 0.008;
const ZOOM_PER_PIXEL = 0.001;
const KEY_NAMES = { Period: ".", ShiftLeft: "Shift", Escape: "Esc" };

const byId = (id) => document.getElementById(id);
const scene = byId("scene");
const socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));

let status = null;
let drawing = Promise.resolve();
// The latest key has this number and time, until a frame shows its effect.
let pressed = { number: Date.now(), at: null };
let delay = null;
let hasFinished = false;
let frameTimes = [];
const built = new Map();

function send(kind, fields = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ kind, ...fields }));
}

function press(code) {
  pressed = { number: pressed.number + 1, at: performance.now() };
  send("down", { code, number: pressed.number });
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", ...cells.map((cell) => element("td", ...cell)));
const keyCap = (code) => element("kbd", KEY_NAMES[code] ?? code.replace(/^(Key|Digit)/, ""));

/** Rebuilds a list only when its data has changed, so that a click or a drag on it is not cut off. */
function fill(id, data, build) {
  const text = JSON.stringify(data);
  if (built.get(id) !== text) byId(id).replaceChildren(...build(data));
  built.set(id, text);
}

function button([code, words]) {
  const made = element("button", `${words} `, keyCap(code));
  made.onclick = () => press(code);
  return made;
}

function sliders(described) {
  const { name, count, ...range } = described ?? { count: 0 };
  const inputs = Array.from({ length: count }, () => Object.assign(element("input"), { type: "range", ...range, value: 0 }));
  return inputs.map((input, index) => {
    const shown = element("output", "0");
    input.oninput = () => {
      shown.value = input.value;
      send("latents", { z: inputs.map((each) => each.valueAsNumber) });
    };
    return element("label", count > 1 ? `${name}${index}` : name, input, shown);
  });
}

function show(now) {
  document.title = `${now.task} · zpolicy play`;
  const texts = {
    task: now.task,
    actor: `moved by ${now.actor}`,
    episode: now.episode,
    steps: now.steps,
    reward: now.reward?.toFixed(2),
    return: now.return?.toFixed(1),
    success: now.success ? "yes" : "no",
    kept: now.kept ?? "–",
    message: now.message,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  document.body.classList.toggle("succeeds", now.success);
  document.body.classList.toggle("moving", now.moving);
  fill("legend", now.legend, (lines) => lines.map(([codes, words]) => row(codes.map(keyCap), [words])));
  fill("buttons", now.buttons, (all) => all.map(button));
  fill("sliders", now.sliders, sliders);
  fill("observation", now.observation, (groups) =>
    groups.map(([name, values]) => row([name], [values.map((value) => value?.toFixed(4)).join(" ")])));
  byId("skill").hidden = !now.sliders;

  const time = performance.now();
  if (now.input === pressed.number && pressed.at !== null) [delay, pressed.at] = [time - pressed.at, null];
  document.body.classList.toggle("waiting", pressed.at !== null);
  frameTimes = now.moving ? [...frameTimes.slice(-29), time] : [];
  if (frameTimes.length > 9) {
    const rate = (1000 * (frameTimes.length - 1)) / (time - frameTimes[0]);
    byId("speed").textContent = `${rate.toFixed(0)} frames a second` + (delay ? `, and ${delay.toFixed(0)} ms from key to frame` : "");
  }
}

async function draw(blob, now) {
  const picture = await createImageBitmap(blob);
  if (scene.width !== picture.width || scene.height !== picture.height) [scene.width, scene.height] = [picture.width, picture.height];
  scene.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
  show(now);
  send("shown");
}

// Each frame comes as its status and then its picture.
socket.onmessage = ({ data }) => {
  if (typeof data === "string") {
    status = JSON.parse(data);
  } else {
    const now = status;
    drawing = drawing.then(() => draw(data, now));
  }
};

socket.onclose = () => drawing.then(() => {
  document.body.classList.add("offline");
  byId("message").textContent = hasFinished
    ? "Finished. The terminal says what was written, and this page can be closed."
    : "The program has ended, or cannot be reached. Reload to try again.";
});

addEventListener("keydown", (event) => {
  const isOurs = status && [...status.legend.flatMap(([codes]) => codes), ...status.buttons.map(([code]) => code)].includes(event.code);
  if (event.ctrlKey || event.metaKey || event.altKey || !(isOurs || /^(Digit|Shift)/.test(event.code))) return;
  event.preventDefault();
  if (event.repeat) return;
  press(event.code);
  document.body.classList.add("waiting");
});
addEventListener("keyup", (event) => {
  // A focused button would take the space bar for a click.
  if (event.code === "Space") event.preventDefault();
  send("up", { code: event.code });
});
addEventListener("blur", () => send("blurred"));

scene.onpointerdown = (event) => scene.setPointerCapture(event.pointerId);
scene.onpointermove = ({ buttons, movementX, movementY }) => {
  if (buttons) send("orbit", { right: -movementX * RADIANS_PER_PIXEL, up: movementY * RADIANS_PER_PIXEL, closer: 0 });
};
scene.addEventListener("wheel", (event) => {
  event.preventDefault();
  send("orbit", { right: 0, up: 0, closer: -event.deltaY * ZOOM_PER_PIXEL });
}, { passive: false });
byId("finish").onclick = () => {
  const wouldLose = status?.kept != null && status.steps > 0;
  if (wouldLose && !confirm("This episode is not kept. Finish and lose it?")) return;
  hasFinished = true;
  send("finish");
};
