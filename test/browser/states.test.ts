// The page without a token, without permissions, without data and without a connection.

import { expect } from "@playwright/test";

import { ARC_CARD, getPanel, getStat, getTitle, openPage, test } from "./support/fixtures.ts";
import { runPlugin, startPageServer } from "./support/programs.ts";
import { APIServerProxy } from "./support/proxy.ts";

const SCREENSHOT_DIRECTORY = "test-results/screenshots";

test("a link shows nothing until the printed URL has been opened", async ({ context, page, server }) => {
  const response = await page.goto(`${server.url.origin}/cards/${ARC_CARD}`);
  expect(response?.status()).toBe(401);
  await expect(getTitle(page)).toHaveText("This page needs its token");

  await openPage(await context.newPage(), server);

  await expect(getTitle(page)).toHaveText(ARC_CARD);
  expect(await context.cookies()).toEqual([]);
});

test("a user with rights in one namespace sees its usage and advice, and nothing else", async ({ page }) => {
  await using server = await startPageServer(["--as=tenant", "--namespace=media"]);
  await openPage(page, server);

  await expect(getTitle(page)).toHaveText("media");
  await expect(getStat(page, "Used")).toHaveText("6Gi");
  await expect(getPanel(page, "Waiting pods").getByRole("link")).toHaveText(["image-generator"]);
  await expect(page.getByRole("navigation", { name: "Views" }).getByRole("link")).toHaveText(["Usage", /Waiting\s+1/]);
  await page.screenshot({ path: `${SCREENSHOT_DIRECTORY}/tenant.png` });

  await page.getByRole("link", { name: "deployment/transcoder" }).click();
  await expect(page.getByRole("figure", { name: "Daily peak" })).toContainText("Budget 8Gi");

  await openPage(page, server, "/pods/media/image-generator");
  await expect(page.getByRole("main")).toContainText("is 2.4Gi short");
  await page.screenshot({ path: `${SCREENSHOT_DIRECTORY}/tenant-pod.png` });

  await openPage(page, server, "/search?q=research");
  await expect(page.getByRole("main")).toContainText("Nothing matches.");

  for (const path of [`/cards/${ARC_CARD}`, "/usage?namespace=research", "/pods/research/large-model", "/workloads/inference/deployment/chat"]) {
    await openPage(page, server, path);
    await expect(getTitle(page)).toHaveText("You do not have access to this view");
  }
});

test("a user without rights is told which role to ask for", async ({ page }) => {
  await using server = await startPageServer(["--as=nobody"]);

  await openPage(page, server);

  await expect(getTitle(page)).toHaveText("You do not have access to this view");
  await expect(page.getByRole("main")).toContainText("berth-viewer");
  await page.screenshot({ path: `${SCREENSHOT_DIRECTORY}/forbidden.png` });
});

test("empty results say so", async ({ page, server }) => {
  await openPage(page, server, "/usage?namespace=kube-public");
  await expect(page.getByRole("main")).toContainText("No pod has a grant");
  await expect(page.getByRole("main")).toContainText("No pod is waiting for a GPU.");
  await page.screenshot({ path: `${SCREENSHOT_DIRECTORY}/empty.png` });

  await openPage(page, server, "/?q=nothing");
  await expect(getPanel(page, "Cards")).toContainText("No card matches these filters.");
});

test("the page says when the API server is unreachable, and catches up afterwards", async ({ page }) => {
  using proxy = new APIServerProxy();
  await using server = await startPageServer([`--server=${await proxy.listen()}`]);
  await openPage(page, server);
  await expect(page.getByRole("banner")).toContainText("Live");
  await expect(page.locator(".cell")).toHaveCount(27);

  proxy.interrupt();
  await expect(page.getByRole("alert")).toContainText("Disconnected from the cluster");
  await expect(page.getByRole("banner")).not.toContainText("Live");
  await expect(page.locator(".cell")).toHaveCount(27);
  await page.screenshot({ path: `${SCREENSHOT_DIRECTORY}/disconnected.png` });

  runPlugin(["cordon", ARC_CARD]);
  try {
    await proxy.listen();
    await expect(getPanel(page, "Health")).toContainText(ARC_CARD);
    await expect(page.getByRole("banner")).toContainText("Live");
  } finally {
    runPlugin(["uncordon", ARC_CARD]);
  }
});

test("the page says when the command has stopped, and asks for the token of the next one", async ({ page }) => {
  await using server = await startPageServer();
  await openPage(page, server);
  await expect(getTitle(page)).toHaveText("Fleet");
  const notice = page.getByText("kubectl berth ui is not answering");
  await expect(notice).toBeHidden();

  expect(await server.stop()).toBe(0);
  await expect(notice).toBeVisible();
  await expect(page.getByText("Live", { exact: true })).toBeHidden();

  await using nextServer = await startPageServer([`--address=${server.url.host}`]);
  expect(nextServer.url.search).not.toBe(server.url.search);
  await expect(getTitle(page)).toHaveText("This page needs its token");
});
