import { defineConfig } from "@playwright/test";

import { getLaunchOptions } from "./support/chromium.ts";

export default defineConfig({
  testMatch: "*.test.ts",
  // All tests share one sandbox.
  globalSetup: "./support/setup.ts",
  workers: 1,
  // The timeouts are far longer than any step needs. The benchmark measures speed.
  timeout: 300_000,
  expect: { timeout: 60_000 },
  reporter: "list",
  use: {
    launchOptions: getLaunchOptions(),
    actionTimeout: 60_000,
    viewport: { width: 1280, height: 900 },
    permissions: ["clipboard-read", "clipboard-write"],
    screenshot: "only-on-failure",
  },
});
