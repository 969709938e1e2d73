/** A TCP relay to the server, which cuts connections when it is told to. */

import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";

import { client } from "./server.js";

export async function listening(server: Server, port = 0): Promise<string> {
  await once(server.listen(port, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export class Wire {
  /** It says, for each of the next replies in turn, how many of its bytes get through. */
  cuts: number[] = [];
  readonly #open = new Set<Socket>();
  readonly server = createServer((near) => this.#relay(near));

  #relay(near: Socket): void {
    const far = connect(Number(new URL(client.url).port), "127.0.0.1");
    let left = Infinity;
    this.#open.add(near);
    near.on("data", (data) => far.write(data));
    far.on("data", (data) => {
      if (data.subarray(0, 9).toString() === "HTTP/1.1 ") left = this.cuts.shift() ?? Infinity;
      if (left < 0) return;
      if (data.length <= left) near.write(data);
      else near.end(data.subarray(0, left));
      left -= data.length;
    });
    far.on("error", () => near.destroy()).on("end", () => near.end());
    near.on("error", () => far.destroy()).on("close", () => far.destroy());
  }

  drop(): void {
    for (const near of this.#open) near.destroy();
    this.#open.clear();
  }

  close(): void {
    this.drop();
    this.server.close();
  }
}
