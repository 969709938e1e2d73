// The rules that need types take five times as long, so only the thorough tests run them.
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

import usual from "./eslint.config.js";

export default defineConfig(
  usual,
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-floating-promises": [
        "error",
        { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] },
      ],
    },
  },
  // One member of a union in `ai` is deprecated, and the rule blames the others too.
  { files: ["src/ai.ts"], rules: { "@typescript-eslint/no-deprecated": "off" } },
);
