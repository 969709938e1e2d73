// Calls to the host travel as frames on stdin and stdout, which agent code never gets hold of.
import { Buffer } from "node:buffer";

export const PIECE_BYTES = 1 << 20;
const NOTHING = Buffer.alloc(0);
const FLOOD_WRITES = 500; // This many writes within one turn of the event loop count as a flood.
const FLOOD_BYTES = 1 << 15;
const { stdin, stdout, exit: quit } = Deno;
const { parse, stringify } = JSON;

function read(size) {
  const bytes = Buffer.alloc(size);
  for (let at = 0; at < size;) at += stdin.readSync(bytes.subarray(at)) ?? quit(1);
  return bytes;
}

export function send(message, data = NOTHING) {
  const header = Buffer.from(stringify(message));
  const frame = Buffer.concat([Buffer.alloc(8), header, data]);
  frame.writeUInt32BE(header.length, 0);
  frame.writeUInt32BE(data.length, 4);
  for (let at = 0; at < frame.length;) at += stdout.writeSync(frame.subarray(at));
}

export function receive() {
  const lengths = read(8);
  const split = lengths.readUInt32BE(0);
  const body = read(split + lengths.readUInt32BE(4));
  return { ...parse(body.toString("utf8", 0, split)), data: body.subarray(split) };
}

let only = null;

/** This only gives a clear message. The host answers no other call either way. */
export function refuseAllBut(calls, message) {
  only = { calls, message };
}

/** Returns `value` and `data`, or on failure `code` and `message`. */
export function ask(call, args, data) {
  if (only && !only.calls.includes(call)) throw new Error(only.message);
  flush();
  send({ call, args }, data);
  return receive();
}

let held = [], heldStream = 0, heldBytes = 0, writes = 0;

function flush() {
  const data = held.length === 1 ? held[0] : Buffer.concat(held);
  [held, heldBytes] = [[], 0];
  for (let at = 0; at < data.length; at += PIECE_BYTES) {
    send({ call: "output", args: [heldStream] }, data.subarray(at, at + PIECE_BYTES));
  }
}

/** Output is sent at once, so that it survives an endless loop. Only a flood is sent in batches. */
export function output(stream, data) {
  if (stream !== heldStream) flush();
  heldStream = stream;
  held.push(data);
  heldBytes += data.length;
  if (!writes++) queueMicrotask(() => (writes = 0, flush()));
  if (writes < FLOOD_WRITES || heldBytes >= FLOOD_BYTES) flush();
}

export function exit(status, { code = "", message = "", value = NOTHING } = {}) {
  flush();
  send({ call: "exit", args: [status, code, message] }, value);
  read(1); // The host kills this process.
  quit(1);
}
