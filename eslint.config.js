import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { files: ["crates/**"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**", "crates/verify/**"], languageOptions: { globals: globals.node } },
];
