import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    files: ["**/*.js", "**/*.mjs"],
    languageOptions: { ecmaVersion: 2022, sourceType: "script" },
    rules: {
      // tsc knows the browser's globals and checks them.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names come from profiled programs, so they must never be parsed as markup.",
        })),
      ],
    },
  },
  { files: ["profiler-user/profiles/src/formats/html/**/*.js", "**/*.mjs"], languageOptions: { sourceType: "module" } },
];
