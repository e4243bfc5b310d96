import { test as base, expect, type Locator, type Page } from "@playwright/test";

import { type PageServer, startPageServer } from "./programs.ts";

/** The shared card with the tenant media/transcoder. */
export const ARC_CARD = "arc-0-0000-03-00-0";

export const test = base.extend<{ pageChecks: undefined }, { server: PageServer }>({
  // The server has only the rights of the shipped ClusterRole berth-viewer.
  server: [
    async ({}, use) => {
      await using server = await startPageServer(["--as=viewer"]);
      await use(server);
    },
    { scope: "worker" },
  ],
  // Every test fails on an uncaught exception, a violation of the Content-Security-Policy, or a request to another host.
  pageChecks: [
    async ({ context }, use) => {
      const problems: string[] = [];
      context.on("weberror", (error) => problems.push(error.error().message));
      context.on("console", (message) => {
        if (message.text().includes("Content Security Policy")) {
          problems.push(message.text());
        }
      });
      context.on("request", (request) => {
        if (new URL(request.url()).hostname !== "127.0.0.1") {
          problems.push(`request to ${request.url()}`);
        }
      });
      await use(undefined);
      expect(problems).toEqual([]);
    },
    { auto: true },
  ],
});

/** Opens a path of server with its token. */
export async function openPage(page: Page, server: PageServer, path = "/"): Promise<void> {
  const url = new URL(path, server.url);
  url.searchParams.set("token", server.url.searchParams.get("token") ?? "");
  await page.goto(url.href);
  await expect(getTitle(page)).not.toHaveText("Reading the cluster");
}

export function getTitle(page: Page): Locator {
  return page.getByRole("heading", { level: 1 });
}

export function getPanel(page: Page, name: string): Locator {
  return page.getByRole("region", { name, exact: true });
}

/** Returns the large figure of a summary tile. */
export function getStat(page: Page, name: string): Locator {
  return page.locator(`.stats dt:text-is("${name}") + dd`);
}
