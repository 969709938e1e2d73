import assert from "node:assert/strict";
import { test } from "node:test";

import { generateText, stepCountIs } from "ai";
import * as mocks from "ai/test";

import { deskhandTools } from "../src/ai.js";
import { Deskhand } from "../src/index.js";
import { client, eventually, newWorkspace, unique } from "./server.js";

const workspace = await newWorkspace();
const tools = await deskhandTools(workspace);

// With version 7 of `ai` installed, the same tests run on its own kind of model.
const NewerMock = Reflect.get(mocks, "MockLanguageModelV4") as
  typeof mocks.MockLanguageModelV3 | undefined;

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** The model makes these calls, one a step, and then says that it is done. */
function scripted(...calls: [string, object][]) {
  return new (NewerMock ?? mocks.MockLanguageModelV3)({
    doGenerate: () => {
      const [toolName, input] = calls.shift() ?? [];
      const toolCallId = unique("call");
      return Promise.resolve({
        content: toolName
          ? [{ type: "tool-call", toolCallId, toolName, input: JSON.stringify(input) }]
          : [{ type: "text", text: "Done." }],
        finishReason: { unified: toolName ? "tool-calls" : "stop", raw: undefined },
        usage,
        warnings: [],
      });
    },
  });
}

/** Returns what the model was told of each call. */
function told(model: mocks.MockLanguageModelV3) {
  return (model.doGenerateCalls.at(-1)?.prompt ?? [])
    .flatMap((message) => (message.role === "tool" ? message.content : []))
    .flatMap((part) => (part.type === "tool-result" ? [part.output] : []));
}

const loop = { prompt: "Go.", tools, stopWhen: stepCountIs(10) };

test("the SDK's loop fixes a failing test", async () => {
  await workspace.files.write("calc.py", "def add(a, b):\n    return a - b\n");
  await workspace.files.write("test_calc.py", "from calc import add\nassert add(2, 3) == 5\n");
  const command = "python3 -B test_calc.py";
  const model = scripted(
    ["exec", { command }],
    ["read", { file_path: "calc.py" }],
    ["edit", { path: "calc.py", edits: [{ old_text: "a - b", new_text: "a + b" }] }],
    ["exec", { command }],
  );
  const { text, steps } = await generateText({ model, ...loop });

  const results = steps.flatMap((step) => step.staticToolResults.map(({ output }) => output));
  assert.deepEqual([results[0]?.data.exit_code, results[3]?.data.exit_code, text], [1, 0, "Done."]);
  assert.deepEqual(
    told(model),
    results.map((result) => ({ type: "text", value: result.text })),
  );
  assert.match(results[0]?.text ?? "", /AssertionError/);
  assert.match(await workspace.files.readText("calc.py"), /a \+ b/);

  const offered = model.doGenerateCalls[0]?.tools?.filter((tool) => tool.type === "function");
  assert.deepEqual(
    offered?.map((tool) => [tool.name, tool.description, tool.inputSchema]),
    (await workspace.tools()).map((tool) => [tool.name, tool.description, tool.input_schema]),
  );
});

test("the model sees images, refusals and commands that could not end", async () => {
  await workspace.files.write("red.png", Buffer.from(PIXEL, "base64"));
  const model = scripted(
    ["read", { path: "red.png" }],
    ["read", { path: "red.pgn" }],
    ["exec", { command: "sleep 99", timeout_ms: 1 }],
  );
  await generateText({ model, ...loop });

  const [image, refused, timedOut] = told(model);
  assert.ok(image?.type === "content" && refused?.type === "error-text");
  assert.equal(image.value[0]?.type, "text");
  assert.equal(image.value[1]?.type, NewerMock ? "file" : "image-data");
  assert.match(JSON.stringify(image.value[1]), /(?=.*"image\/png")(?=.*"data":"iVBORw0KGgo)/);
  assert.match(refused.value, /red\.png/);
  assert.equal(timedOut?.type, "error-text");
});

test("aborting the loop kills its command", async () => {
  const [controller, command] = [new AbortController(), "echo up; sleep 99"];
  const model = scripted(["exec", { command }]);
  const ended = generateText({ model, ...loop, abortSignal: controller.signal }).catch(() => null);
  const { id } = await eventually(async () => {
    const [newest] = await workspace.executions({ limit: 1 }).toArray();
    return newest?.source === command && newest;
  });
  controller.abort();
  await ended;
  assert.equal((await workspace.execution(id).wait()).status, "cancelled");
  await workspace.container.reset();
});

test("the tools are those of the token, or Code Mode's one", async () => {
  const { token } = await client.tokens.create(unique("reader"), { scopes: ["read"] });
  const few = await deskhandTools(new Deskhand({ token }).workspaces.get(workspace.name));
  assert.deepEqual(["read" in few, "exec" in few], [true, false]);
  assert.deepEqual(Object.keys(await deskhandTools(workspace, { code_mode: true })), ["code"]);
});
