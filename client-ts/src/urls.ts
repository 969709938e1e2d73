/** Names, paths and queries as parts of a URL. */

import { error } from "./errors.js";

export type Query = Record<string, string | number | boolean | Date | string[] | null | undefined>;

/** A name's byte that is not UTF-8, such as 0xFF, is "\udcff" in JSON and %FF in a URL. */
function quote(text: string): string {
  return text.replace(/\P{Surrogate}+|(\p{Surrogate})/gu, (part, half?: string) => {
    if (!half) return encodeURIComponent(part);
    const byte = half.charCodeAt(0) - 0xdc00;
    if (byte >= 0x80 && byte <= 0xff) return `%${byte.toString(16).toUpperCase()}`;
    throw error("EINVAL", `${JSON.stringify(text)} holds half of a surrogate pair.`);
  });
}

/** Quotes a name as one segment of a route, so that it can never lead to another route. */
export function segment(name: string | number): string {
  if (!["string", "number"].includes(typeof name)) {
    throw error("EINVAL", `A name or id must be a string or a number, not ${typeof name}.`);
  }
  const text = String(name);
  if (["", ".", ".."].includes(text)) throw error("EINVAL", `A name or id cannot be "${text}".`);
  if (text.includes("/")) throw error("EINVAL", `A name or id cannot hold a slash: ${text}`);
  return quote(text);
}

export function stepsOf(path: string): string[] {
  if (typeof path !== "string") throw error("EINVAL", `A path is a string, not ${typeof path}.`);
  return path.split("/").filter((step) => step !== "" && step !== ".");
}

/**
 * Quotes a file's path as the end of a route. `fetch` resolves a segment of dots however it is
 * quoted, and would reach another route. So a path that has one travels as a single segment.
 */
export function pathInUrl(steps: string[]): string {
  if (steps.length && !steps.includes("..")) return steps.map(quote).join("/");
  return quote([".", ...(steps.length ? steps : ["."])].join("/"));
}

export function queryString(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => {
      return `${quote(name)}=${quote(one instanceof Date ? one.toISOString() : String(one))}`;
    }),
  );
  return pairs.join("&");
}
