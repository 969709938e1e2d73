/** A workspace's tools, for Vercel's AI SDK. */

import * as ai from "ai";

import type { Options, Schemas, ToolResult } from "./types.js";
import type { Workspace } from "./workspace.js";

export type DeskhandTool = ai.Tool<Record<string, unknown>, ToolResult>;

type ModelOutput = Awaited<ReturnType<NonNullable<DeskhandTool["toModelOutput"]>>>;
type Part = Extract<ModelOutput, { type: "content" }>["value"][number];

// Version 7, which added `uploadFile`, has one kind of part for all media and warns of the others.
const HAS_FILE_PARTS = "uploadFile" in ai;

function part({ media_type: mediaType, data }: Schemas["MediaReply"]): Part {
  if (HAS_FILE_PARTS) {
    return { type: "file", mediaType, data: { type: "data", data } } as unknown as Part;
  }
  return { type: mediaType.startsWith("image/") ? "image-data" : "file-data", mediaType, data };
}

function forModel({ text, media, is_error }: ToolResult): ModelOutput {
  if (!media.length) return { type: is_error ? "error-text" : "text", value: text };
  // Some providers refuse a part with no text.
  const words: Part[] = text ? [{ type: "text", text }] : [];
  return { type: "content", value: [...words, ...media.map(part)] };
}

/**
 * Returns the tools that the token may call, to pass as `tools`. The model gets each result's text,
 * images and PDFs, and your program the whole result. A refusal reaches the model as a tool error.
 */
export async function deskhandTools(
  workspace: Workspace,
  options?: Options<"tool_list_for_workspace_query">,
): Promise<Record<string, DeskhandTool>> {
  const tools: Record<string, DeskhandTool> = {};
  for (const { name, description, input_schema } of await workspace.tools(options)) {
    tools[name] = {
      description,
      // Only the server checks the input, since it forgives the habits of other tools.
      inputSchema: ai.jsonSchema(input_schema),
      execute: (input, { abortSignal }) => workspace.callTool(name, input, { signal: abortSignal }),
      toModelOutput: ({ output }) => forModel(output),
    };
  }
  return tools;
}
