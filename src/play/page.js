// Shows the frames that the program sends, and sends it the keys. Names from a task are only ever set as text.

import { Link, STALL } from "./link.js";

const RADIANS_PER_PIXEL = 0.008;
const ZOOM_PER_PIXEL = 0.001;
// Two presses within this many milliseconds are a double press.
const DOUBLE = 600;
const KEY_NAMES = { Period: ".", ShiftLeft: "Shift", Escape: "Esc", Undo: "Ctrl Z" };
const VERDICTS = ["Enter", "Backspace"];
const LINK_NOTICES = {
  connecting: "Connecting…",
  stalled: "The link has stalled, so this picture is old. Keys are ignored until it is back.",
  cut: "The link is cut, and the program may still be running. See its terminal. This page goes on when the link is back.",
};

const byId = (id) => document.getElementById(id);
const scene = byId("scene");
const link = new Link(draw, showLink);

let status = null;
let shownAt = 0;
// The latest input has this number and time, until a frame shows its effect.
let pressed = { number: 0, at: null };
let echo = { code: null, until: 0 };
let delay = null;
let frameTimes = [];
const built = new Map();

/** Sends an input that a frame will answer. Nothing is sent blind, since it would act later on an unseen scene. */
function ask(kind, fields = {}) {
  if (!status || link.state !== "live") return;
  pressed = { number: Math.max(pressed.number, status.input) + 1, at: performance.now() };
  link.send(kind, { ...fields, number: pressed.number });
  document.body.classList.add("waiting");
}

function press(code) {
  if (code === echo.code && performance.now() < echo.until) return;
  // An episode that an undo interrupted comes up whole, and a double press must not decide it too.
  const isNextWaiting = VERDICTS.includes(code) && status?.undecided.some((number) => number !== status.episode);
  echo = { code: isNextWaiting ? code : null, until: performance.now() + DOUBLE };
  ask("down", { code });
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", ...cells.map((cell) => element("td", ...cell)));
const keyCap = (code) => element("kbd", KEY_NAMES[code] ?? code.replace(/^(Key|Digit)/, ""));

/** Rebuilds an element only when its data has changed, so that a click, a drag or a selection is not cut off. */
function fill(parent, data, build) {
  const text = JSON.stringify(data);
  if (built.get(parent) !== text) parent.replaceChildren(...build(data));
  built.set(parent, text);
}

const write = (id, text) => fill(byId(id), text ?? "", (words) => (words === "" ? [] : [words]));

function sliders(described) {
  const { name, count, ...range } = described ?? { count: 0 };
  const inputs = Array.from({ length: count }, () => Object.assign(element("input"), { type: "range", ...range }));
  return inputs.map((input, index) => {
    const shown = element("output");
    input.oninput = () => {
      shown.value = input.value;
      ask("latents", { z: inputs.map((each) => each.valueAsNumber) });
    };
    return element("label", count > 1 ? `${name}${index}` : name, input, shown);
  });
}

/** The program's z is the one that runs, so the sliders follow it unless it has yet to hear of a move. */
function showLatents() {
  if (pressed.at !== null) return;
  byId("sliders").querySelectorAll("input").forEach((input, index) => {
    const value = Number(status.z[index].toFixed(3));
    if (input.valueAsNumber !== value) input.value = value;
    input.nextSibling.value = input.value;
  });
}

function showButtons() {
  const offered = new Map(status.buttons);
  for (const button of document.querySelectorAll("[data-code]")) {
    const { code } = button.dataset;
    button.hidden = !offered.has(code);
    fill(button, offered.get(code) ?? "", (words) => (code === "Save" ? [words] : [`${words} `, keyCap(code)]));
  }
}

function showSpeed() {
  frameTimes = status.moving ? [...frameTimes.slice(-29), shownAt] : [];
  if (frameTimes.length > 9) {
    const rate = (1000 * (frameTimes.length - 1)) / (shownAt - frameTimes[0]);
    write("speed", `${rate.toFixed(0)} frames a second` + (delay ? `, and ${delay.toFixed(0)} ms from key to frame` : ""));
  }
}

function showLink() {
  const { state } = link;
  // What was sent on a link that broke will never be answered.
  if (state === "cut") pressed.at = null;
  const awaitedSince = pressed.at ?? (status?.moving ? shownAt : Infinity);
  const isLate = performance.now() - awaitedSince > STALL;
  const notices = { ...LINK_NOTICES, finished: `Finished: ${link.farewell}`, live: isLate ? "Waiting for the program…" : "" };
  write("link", notices[state]);
  document.body.classList.toggle("offline", state !== "live" || isLate);
  document.body.classList.toggle("finished", state === "finished");
  for (const control of document.querySelectorAll("main :is(button, input), #leave")) control.disabled = state !== "live";
  if (state === "finished") byId("asking").close();
}

function show() {
  document.title = `${status.task} · zpolicy play`;
  const next = status.file ? "Keep it or discard it." : "Enter starts the next.";
  const texts = {
    task: status.task,
    actor: status.actor,
    goal: status.goal ? `Goal: ${status.goal}` : "This task names no goal.",
    file: status.file ? `Recording to ${status.file}` : "Nothing is recorded. To keep episodes, start with --record FILE.hdf5.",
    episode: status.episode,
    steps: status.steps,
    reward: status.reward?.toFixed(2),
    return: status.return?.toFixed(1),
    success: status.success ? "yes" : "no",
    kept: status.kept ?? "–",
    ending: status.ending && `The episode has ended: ${status.ending}. ${next}`,
    failure: status.failure,
    message: status.message,
  };
  for (const [id, text] of Object.entries(texts)) write(id, text);
  fill(byId("legend"), status.legend, (lines) => lines.map(([codes, words]) => row(codes.map(keyCap), [words])));
  fill(byId("sliders"), status.sliders, sliders);
  fill(byId("observation"), status.observation, (groups) =>
    groups.map(([name, values]) => row([name], [values.map((value) => value?.toFixed(4)).join(" ")])));
  byId("skill").hidden = !status.sliders;
  byId("unsaved").hidden = !status.failure;

  if (pressed.at !== null && status.input >= pressed.number) {
    delay = shownAt - pressed.at;
    pressed.at = null;
  }
  document.body.classList.toggle("succeeds", status.success);
  document.body.classList.toggle("moving", status.moving);
  document.body.classList.toggle("waiting", pressed.at !== null);
  showButtons();
  showLatents();
  showSpeed();
  showLink();
}

async function draw(blob, now) {
  const picture = await createImageBitmap(blob);
  if (scene.width !== picture.width || scene.height !== picture.height) [scene.width, scene.height] = [picture.width, picture.height];
  scene.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
  status = now;
  shownAt = performance.now();
  show();
}

setInterval(showLink, 250);

// A button has the focus only between a Tab to it and the next thing done. If it kept the focus any longer, the
// Enter that was meant to keep an episode would press it.
const focusedButton = () => (document.activeElement?.matches("button, summary") ? document.activeElement : null);
addEventListener("mousedown", (event) => {
  if (event.target.closest?.("main :is(button, summary)")) event.preventDefault();
  if (!byId("asking").open) focusedButton()?.blur();
});
byId("asking").onclose = () => focusedButton()?.blur();
for (const button of document.querySelectorAll("[data-code]")) {
  button.onclick = () => {
    button.blur();
    press(button.dataset.code);
  };
}

function codeOf(event) {
  const isChord = event.ctrlKey || event.metaKey;
  if (isChord && !event.shiftKey && event.key.toLowerCase() === "z") return "Undo";
  if (isChord || event.altKey) return null;
  return event.code === "NumpadEnter" ? "Enter" : event.code;
}

addEventListener("keydown", (event) => {
  const code = codeOf(event);
  if (!status || !code || byId("asking").open) return;
  if (["Enter", "Space"].includes(code) && focusedButton() && !event.repeat) return;
  const isListed = [...status.legend.flatMap(([codes]) => codes), ...status.buttons.map(([each]) => each)].includes(code);
  if (!isListed && !/^(Digit|Shift)/.test(code)) return;
  event.preventDefault();
  if (event.repeat) return;
  // Shift and Tab go to the button before.
  if (!code.startsWith("Shift")) focusedButton()?.blur();
  press(code);
});
addEventListener("keyup", (event) => link.send("up", { code: event.code }));
addEventListener("blur", () => link.send("blurred"));

scene.onpointerdown = (event) => scene.setPointerCapture(event.pointerId);
scene.onpointermove = ({ buttons, movementX, movementY }) => {
  if (buttons) link.send("orbit", { right: -movementX * RADIANS_PER_PIXEL, up: movementY * RADIANS_PER_PIXEL, closer: 0 });
};
scene.addEventListener("wheel", (event) => {
  event.preventDefault();
  link.send("orbit", { right: 0, up: 0, closer: -event.deltaY * ZOOM_PER_PIXEL });
}, { passive: false });

byId("finish").onclick = () => {
  byId("finish").blur();
  if (!status) return;
  const { failure, undecided } = status;
  const subject = undecided.length > 1 ? `Episodes ${undecided.join(", ")} are` : `Episode ${undecided} is`;
  const doubts = [
    failure && `${failure}.`,
    undecided.length && `${subject} neither kept nor discarded. Finishing sets that aside in a separate file.`,
  ].filter(Boolean);
  if (!doubts.length) return ask("finish");
  write("question", doubts.join("\n\n"));
  link.send("blurred");
  byId("asking").showModal();
};
byId("stay").onclick = () => byId("asking").close();
byId("leave").onclick = () => {
  byId("asking").close();
  ask("finish");
};
