// The browser's part of BenchmarkWebPage in test/benchmark, which runs it with KUBECONFIG set. Its argument is the URL of
// the API server, and it prints its measurements as JSON.

import { readFileSync } from "node:fs";

import { chromium, type Page } from "@playwright/test";

import { getLaunchOptions } from "./support/chromium.ts";
import { runKubectl, startPageServer } from "./support/programs.ts";

const SAMPLE_COUNT = 9;
const TIMEOUT_MS = 600_000;

/** Resolves at the first frame in which the selector's presence is as expected. */
async function waitForFrame(page: Page, selector: string, isExpected = true): Promise<void> {
  await page.waitForFunction((query) => (document.querySelector(query.selector) !== null) === query.isExpected, { selector, isExpected });
}

/** Returns the user and system time of a process, which /proc counts in hundredths of a second. */
function readCPUSeconds(pid: number | undefined): number {
  const [userTicks, systemTicks] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15);
  return (Number(userTicks) + Number(systemTicks)) / 100;
}

/** Returns the median duration of step, in seconds. prepare is not timed. */
async function measureMedian(step: (index: number) => Promise<void>, prepare?: (index: number) => unknown): Promise<number> {
  const durations: number[] = [];
  for (let index = 0; index < SAMPLE_COUNT; index++) {
    await prepare?.(index);
    const startTime = performance.now();
    await step(index);
    durations.push((performance.now() - startTime) / 1000);
  }
  return durations.toSorted((first, second) => first - second)[Math.floor(SAMPLE_COUNT / 2)] ?? NaN;
}

await using browser = await chromium.launch(getLaunchOptions());
const page = await browser.newPage();
page.setDefaultTimeout(TIMEOUT_MS);

const startedAt = new Date();
await using server = await startPageServer([`--server=${process.argv[2]}`]);
await page.goto(server.url.href);
await waitForFrame(page, ".cell");
const firstViewAt = new Date();
const firstViewCPUSeconds = readCPUSeconds(server.pid);

const changedCard = "n-0-0000-18-00-0";
const changeSeconds = await measureMedian(
  (index) => waitForFrame(page, `.cell.unavailable[data-key="${changedCard}"]`, index % 2 === 0),
  (index) => runKubectl(["patch", "gpucard", changedCard, "--type=merge", `--patch={"spec":{"unschedulable":${index % 2 === 0}}}`]),
);

const filterSeconds = await measureMedian(async (index) => {
  await page.locator(".filters input[type=search]").fill(`n-${400 + index}`);
  await waitForFrame(page, `.node[data-key="n-${400 + index}"]`);
});

const cardSeconds = await measureMedian(
  async () => {
    await page.locator(".cell").first().dispatchEvent("click");
    await waitForFrame(page, "#tenants-heading");
  },
  async (index) => {
    if (index > 0) {
      await page.goBack();
      await waitForFrame(page, ".nodes");
    }
  },
);

console.log(JSON.stringify({ startedAt, firstViewAt, firstViewCPUSeconds, changeSeconds, filterSeconds, cardSeconds }));
