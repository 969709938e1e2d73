// Reads the server's OpenAPI schema from stdin, and prints src/schema.ts.
import { stdin, stdout } from "node:process";
import { json } from "node:stream/consumers";

import openapiTS, { astToString } from "openapi-typescript";

const { openapi, info, paths, components } = await json(stdin);

// The types of whole routes would be five times as long, so only their queries are kept.
const schemas = Object.fromEntries(
  Object.entries(components.schemas).filter(([name]) => !name.endsWith("Page")),
);
for (const { operationId, parameters = [] } of Object.values(paths).flatMap(Object.values)) {
  const asked = parameters.filter(
    (one) => one.in === "query" && !["cursor", "limit"].includes(one.name),
  );
  if (asked.length) {
    const property = ({ name, description, schema }) => [
      name,
      { ...schema, description, default: undefined },
    ];
    schemas[`${operationId}_query`] = {
      type: "object",
      properties: Object.fromEntries(asked.map(property)),
      required: asked.filter((one) => one.required).map((one) => one.name),
    };
  }
}

const types = astToString(await openapiTS({ openapi, info, components: { schemas } }));
stdout.write(`// \`make types\` generates this file from the server's OpenAPI schema.\n${types}`);
