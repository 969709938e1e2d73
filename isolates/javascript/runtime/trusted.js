// Calls to the functions of ws:* modules are started and then polled, so that they overlap.
import { Buffer } from "node:buffer";
import * as link from "./link.js";

const MAX_CONCURRENT = 16;
const MAX_PAUSE_MILLISECONDS = 10;
const waiting = [], running = new Map();
let next = 0, pause = 0, timer = null;

function pump() {
  timer = null;
  for (let reply; running.size && (reply = link.ask("poll", [])).value !== null; pause = 0) {
    const { resolve, reject, error, label } = running.get(reply.value);
    const { value, code, message } = JSON.parse(reply.data);
    running.delete(reply.value);
    if (!code) resolve(value);
    else reject(Object.assign(error, { code, message: `${label}: ${message}` }));
  }
  while (waiting.length && running.size < MAX_CONCURRENT) {
    const call = waiting.shift();
    running.set(++next, call);
    link.ask("begin", [next, call.module, call.name], call.data);
  }
  if (running.size) timer = setTimeout(pump, pause = Math.min(pause + 1, MAX_PAUSE_MILLISECONDS));
}

export const openCalls = () => waiting.length + running.size;

export function trustedModule(module, names, valueBytes, scheme = "ws:") {
  const exported = (name) => (...args) =>
    new Promise((resolve, reject) => {
      const data = Buffer.from(JSON.stringify(args));
      if (data.length > valueBytes) link.exit(1, { code: "value_bytes" });
      // The error is made here, so that its stack has the caller's line.
      waiting.push({ module, name, data, resolve, reject, error: new Error(), label: `${scheme}${module}.${name}` });
      clearTimeout(timer);
      pump();
    });
  return Object.fromEntries(names.map((name) => [name, exported(name)]));
}
