const S = "https://a.example.test", out = {};
const told = async (reply) => {
  const { method, target, body, headers } = await reply.json();
  const kept = headers.filter(([name]) => /^(x-|auth|cookie|content-type)/.test(name));
  return [method, target, body, kept, reply.url, reply.redirected];
};
const shown = async (reply) => [reply.status, reply.ok, reply.statusText, await reply.text()];
const to = (status, url) => `${S}/redirect/${status}?to=${url}`;
const mine = { headers: { "Authorization": "a", "X-A": "é" } };
const cases = {
  get: () => fetch(new URL("/a b/é?q=é#f", S), mine).then(told),
  text: () => fetch(S, { method: "post", body: "é" }).then(told),
  bytes: () => fetch(new Request(S, { method: "PUT", body: new Uint8Array(3e6) })).then(told),
  params: () => fetch(S, { method: "POST", body: new URLSearchParams({ a: "b c" }) }).then(told),
  stream: () => fetch(S, { method: "POST", body: new Blob(["ab"]).stream(), duplex: "half" }).then(told),
  async form() {
    const body = new FormData();
    body.set("f", new Blob(["inside"]), "f.txt");
    return /filename="f.txt"[^]*inside/.test((await (await fetch(S, { method: "POST", body })).json()).body);
  },
  missing: () => fetch(`${S}/status/404`).then(shown),
  empty: () => fetch(`${S}/status/204`).then(shown),
  head: () => fetch(`${S}/gzip`, { method: "HEAD" }).then(shown),
  gzip: () => fetch(`${S}/gzip`).then(shown),
  large: async () => (await (await fetch(`${S}/bytes/20`)).arrayBuffer()).byteLength,
  clone: async () => told((await fetch(S)).clone()),
  found: () => fetch(to(302, "/x"), { ...mine, method: "POST", body: "b" }).then(told),
  kept: () => fetch(to(308, "//b.example.test"), { ...mine, method: "POST", body: "b" }).then(told),
  manual: async () => (await fetch(to(302, "/x"), { redirect: "manual" })).headers.get("location"),
  unwanted: () => fetch(to(302, "/x"), { redirect: "error" }),
  loop: () => fetch(`${S}/loop`),
  file: () => fetch(to(302, "file:///etc/passwd")),
  data: () => fetch("data:text/plain,hello").then(shown),
  relative: () => fetch("/x"),
  unresolved: () => fetch("https://missing.example.test"),
  cut: () => fetch(`${S}/cut`).then(shown),
  timeout: () => fetch(`${S}/silence`, { signal: AbortSignal.timeout(100) }),
  async abort() {
    const control = new AbortController(), reply = await fetch(`${S}/endless`, control);
    setTimeout(() => control.abort(), 50);
    return reply.text();
  },
  async first() {
    for await (const piece of (await fetch(`${S}/endless`)).body) return [...piece.subarray(0, 4)];
  },
  many: async () => (await Promise.all(Array.from({ length: 100 }, () => fetch(S)))).every((r) => r.ok),
};
for (const [name, run] of Object.entries(cases)) out[name] = await run().catch((error) => error.name);
console.log(JSON.stringify(out));
