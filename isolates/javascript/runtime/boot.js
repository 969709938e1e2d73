// This is the main module. It reads the rest of the runtime from the host, as the first frame on stdin.
import { registerHooks } from "node:module";

function read(size) {
  const bytes = new Uint8Array(size);
  for (let at = 0; at < size;) at += Deno.stdin.readSync(bytes.subarray(at)) ?? Deno.exit(1);
  return bytes;
}

const sources = JSON.parse(new TextDecoder().decode(read(new DataView(read(8).buffer).getUint32(0))));
const hooks = registerHooks({
  resolve: (specifier, context, next) =>
    specifier.startsWith("node:") ? next(specifier, context) : { url: `deskhand:/${specifier.split("/").pop()}`, shortCircuit: true },
  load: (url, context, next) =>
    url.startsWith("node:") ? next(url, context) : { format: "module", source: sources[url.split("/").pop()], shortCircuit: true },
});
const entry = "deskhand:/main.js"; // Deno would try to load a literal specifier before the hooks exist.
const { main } = await import(entry);
hooks.deregister();
setTimeout(main);
