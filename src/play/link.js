// The socket to the program, and whether it can be trusted to be live.

// The program speaks twice a second, so this many milliseconds of silence are a stall.
export const STALL = 2500;
const RETRY = 1000;

export class Link {
  #socket;
  #heard = 0;
  // This is the program's last word, which it sends once all is on disk.
  farewell = null;

  /** `onFrame` takes a picture and its status, and may be asynchronous. `onChange` follows each event. */
  constructor(onFrame, onChange) {
    this.#connect(onFrame, onChange);
  }

  #connect(onFrame, onChange) {
    const socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
    let status = null;
    let drawing = Promise.resolve();
    socket.onopen = () => (this.#heard = performance.now());
    // Each frame comes as its status and then its picture.
    socket.onmessage = ({ data }) => {
      this.#heard = performance.now();
      if (typeof data === "string") {
        const said = JSON.parse(data);
        status = said.status ?? status;
        this.farewell = said.farewell ?? null;
        if (this.farewell) socket.close();
      } else {
        const now = status;
        drawing = drawing.then(() => onFrame(data, now)).catch(reportError).then(() => this.send("shown"));
      }
      onChange();
    };
    socket.onclose = () => {
      if (!this.farewell) setTimeout(() => this.#connect(onFrame, onChange), RETRY);
      onChange();
    };
    this.#socket = socket;
  }

  get state() {
    if (this.farewell) return "finished";
    if (this.#socket.readyState !== WebSocket.OPEN) return this.#heard ? "cut" : "connecting";
    return performance.now() - this.#heard > STALL ? "stalled" : "live";
  }

  send(kind, fields = {}) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ kind, ...fields }));
  }
}
