// Keeps a terminal attached. After a dropped connection it goes on where it stopped.

import { open, say, screen } from "./screen.js";
import { FitAddon } from "./xterm/addon-fit.mjs";

const PIECE_BYTES = 1 << 16;
const BACKLOG_BYTES = 4 << 20;
const terminal = open({ cursorBlink: true });
const fit = new FitAddon();
terminal.loadAddon(fit);

let socket, attached, position, isLive, isOver;
let failures = 0;
let backlog = 0;
const unsent = []; // Ctrl-C must get through a flood, during which the page detaches.

function send(message) {
  if (!attached.may_type || isOver) return;
  if (socket?.readyState === WebSocket.OPEN) socket.send(message);
  else unsent.push(message);
}

// Old output may hold questions to the terminal, which must not be answered again.
function type(bytes) {
  for (let at = 0; isLive && at < bytes.length; at += PIECE_BYTES) {
    send(bytes.subarray(at, at + PIECE_BYTES));
  }
}

function resize() {
  if (!isLive || !attached.may_type) return;
  fit.fit();
  send(JSON.stringify({ type: "resize", cols: terminal.cols, rows: terminal.rows }));
}

const bytesOf = (text) => Uint8Array.from(text, (character) => character.charCodeAt(0));
const afterOutput = (work) => terminal.write("", work);

const handlers = {
  attached(message) {
    attached = message;
    failures = 0;
    say(attached.may_type ? "" : "You are watching. Only whoever opened it can type.");
  },
  stdout({ data }) {
    backlog += data.length;
    // A browser cannot slow a WebSocket down, so it lets go until it has drawn what it has.
    if (backlog > BACKLOG_BYTES) detach();
    terminal.write(attached.encoding === "base64" ? bytesOf(atob(data)) : data, () => {
      backlog -= data.length;
      if (!backlog && !socket) attach();
    });
  },
  resize({ cols, rows }) {
    afterOutput(() => (isLive && attached.may_type) || terminal.resize(cols, rows));
  },
  live() {
    afterOutput(() => {
      isLive = true;
      resize();
      screen.dataset.live = "";
    });
  },
  exit({ execution }) {
    isOver = true;
    const code = execution.exit_code === null ? "" : `, with exit code ${execution.exit_code}`;
    say(execution.error?.message ?? `The terminal has ended${code}.`);
  },
};

function detach() {
  socket.onmessage = socket.onclose = null;
  socket.close();
  socket = null;
}

function attach() {
  const address = new URL(screen.dataset.attach, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  if (position !== undefined) address.searchParams.set("after", position);
  socket = new WebSocket(address);
  socket.onopen = () => unsent.splice(0).forEach(send);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    position = message.position ?? position;
    handlers[message.type]?.(message);
  };
  socket.onclose = ({ code, reason }) => {
    delete screen.dataset.live;
    if (failures > 2) unsent.length = 0; // What was typed long ago would come as a surprise.
    if (isOver) return;
    if (code >= 4000 && code < 4500) return say(reason);
    say(failures < 5 ? "Reconnecting…" : "Still reconnecting. Load the page again to see why.");
    setTimeout(attach, Math.min(250 * 2 ** failures++, 10_000));
  };
}

terminal.onData((text) => type(new TextEncoder().encode(text)));
terminal.onBinary((text) => type(bytesOf(text)));
new ResizeObserver(resize).observe(screen);
terminal.focus();
attach();
