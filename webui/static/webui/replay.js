// Plays a terminal's recording, which is an asciicast.

import { open, say, screen } from "./screen.js";

const LONGEST_PAUSE = 2;
const AT_ONCE = 1 << 20;
const [play, position, speed] = ["play", "position", "speed"].map((id) => document.getElementById(id));

const response = await fetch(screen.dataset.recording);
const lines = response.ok ? (await response.text()).split("\n").filter(Boolean) : [];
const [header, ...events] = lines.map((line) => JSON.parse(line));

let length = 0;
const times = events.map(([at], n) => (length += Math.min(at - (events[n - 1]?.[0] ?? 0), LONGEST_PAUSE)));
position.max = length;

const terminal = open({ cols: header?.width ?? 80, rows: header?.height ?? 24, disableStdin: true });
const drawn = (text) => new Promise((done) => terminal.write(text, done));
let next = 0;
let isPlaying = true;

async function showUpTo(time) {
  if (next && times[next - 1] > time) {
    next = 0;
    terminal.reset();
    terminal.resize(header.width, header.height);
  }
  let text = "";
  for (; next < events.length && times[next] <= time; next++) {
    const [, kind, data] = events[next];
    if (kind === "o") text += data;
    if (kind === "r" || text.length > AT_ONCE) {
      await drawn(text);
      text = "";
    }
    if (kind === "r") terminal.resize(...data.split("x").map(Number));
  }
  await drawn(text);
}

play.onclick = () => {
  if (next === events.length) position.value = 0;
  isPlaying = !isPlaying;
};

if (!header) say("Nothing was recorded.");
for (let last = performance.now(); header; ) {
  const now = await new Promise(requestAnimationFrame);
  const step = isPlaying ? (Math.min(Math.max(now - last, 0), 200) / 1000) * speed.value : 0;
  const time = position.valueAsNumber + step;
  if (step) position.value = time;
  last = now;
  await showUpTo(time > length - 0.001 ? length : time);
  isPlaying &&= next < events.length;
  play.textContent = isPlaying ? "Pause" : "Play";
  const at = new Date((header.timestamp + (events[next - 1]?.[0] ?? 0)) * 1000);
  say(`${at.toISOString().slice(11, 19)} UTC`);
}
