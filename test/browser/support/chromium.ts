import { execFileSync } from "node:child_process";

import type { LaunchOptions } from "@playwright/test";

/** Returns the options for the browser that BERTH_CHROMIUM names, by default the chromium in PATH. */
export function getLaunchOptions(): LaunchOptions {
  const executablePath = process.env["BERTH_CHROMIUM"] ?? execFileSync("sh", ["-c", "command -v chromium || true"], { encoding: "utf8" }).trim();
  if (executablePath === "") {
    throw new Error("chromium is not in PATH: install it, or set BERTH_CHROMIUM to the path of a Chromium");
  }
  return { executablePath, args: ["--disable-gpu", "--disable-quic"] };
}
