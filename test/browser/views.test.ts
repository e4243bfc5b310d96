// What each view shows about the sandbox's workloads.

import { expect } from "@playwright/test";

import { ARC_CARD, getPanel, getStat, getTitle, openPage, test } from "./support/fixtures.ts";
import { runKubectl, runPlugin } from "./support/programs.ts";

test("the sandbox says how to open the page", () => {
  expect(process.env["BERTH_SANDBOX_OUTPUT"]).toContain("kubectl berth ui");
});

test("the fleet shows every card, the unavailable card and the waiting pods", async ({ page, server }) => {
  await openPage(page, server);

  await expect(page.getByRole("main")).toContainText("27 cards on 8 nodes");
  await expect(page.getByRole("link", { name: `${ARC_CARD}: 8Gi of 11.9Gi granted, 6Gi used` })).toBeVisible();
  await expect(getPanel(page, "Cards").locator(".cell")).toHaveCount(27);
  await expect(getPanel(page, "Health")).toContainText(/hgx-4-0000-1b-00-0\s+cordoned/);
  await expect(getPanel(page, "Waiting pods").getByRole("link")).toHaveText(["image-generator", "large-model"]);
  // The shipped role allows every watch that the page opens.
  await expect(page.getByRole("alert").getByRole("paragraph")).toHaveCount(0);
});

test("a count in the heat map selects its cards", async ({ page, server }) => {
  await openPage(page, server);

  await page.getByRole("link", { name: /cards: 76-100% granted and 1-25% used/ }).click();

  await expect(page).toHaveURL(/granted=76-100&used=1-25/);
  await expect(getPanel(page, "Cards").getByRole("link", { name: /granted, 3Gi used/ })).toHaveCount(3);
  await expect(page.getByRole("link", { name: ARC_CARD })).toHaveCount(0);
});

test("a shared card shows its tenants", async ({ page, server }) => {
  await openPage(page, server);

  await page.getByRole("link", { name: ARC_CARD }).click();

  await expect(getTitle(page)).toHaveText(ARC_CARD);
  await expect(getPanel(page, "Tenants").getByRole("row", { name: /transcoder/ }).getByRole("cell")).toHaveText(["", "8Gi", "6Gi"]);
});

test("a MIG card shows its slices", async ({ page, server }) => {
  await openPage(page, server, "/?q=evaluation");

  await page.locator(".cell").first().click();

  await expect(getPanel(page, "MIG slices").getByRole("listitem").filter({ hasText: "evaluation-" }).first()).toContainText(/slices (0-3|4-7)/);
});

test("a card shows how it is connected to the others of its node", async ({ page, server }) => {
  await openPage(page, server, "/cards/hgx-0-0000-18-00-0");

  await expect(getPanel(page, "Topology").getByRole("listitem")).toHaveText(["This card", "NVLink", "Same node", "Same node"]);
});

test("a card shows its power and clock", async ({ page, server }) => {
  await openPage(page, server, "/cards/dgx-0-0000-18-00-0");

  await expect(getStat(page, "Power")).toHaveText("70 W");
  await expect(getStat(page, "Clock")).toHaveText(/^\d+ MHz$/);
});

test("namespaces and workloads are in the order of the CLI, by waste", async ({ page, server }) => {
  await openPage(page, server, "/usage");
  const names = page.getByRole("rowheader").getByRole("link");
  const namespaces = runPlugin(["usage", "--all-namespaces", "--by=namespace", "--output=jsonpath={.items[*].namespace}"]);
  await expect(names).toHaveText(namespaces.trim().split(" "));
  await expect(names.first()).toHaveText("notebooks");

  await page.getByRole("link", { name: "inference" }).click();

  await expect(names).toHaveText(["deployment/embeddings", "deployment/chat", "deployment/reranker"]);
  await expect(page.getByRole("row", { name: /embeddings/ }).getByRole("cell")).toContainText(["180Gi", "55Gi", "125Gi"]);
});

test("a workload shows its history, and a change that can be copied and applied", async ({ page, server }) => {
  await openPage(page, server, "/workloads/inference/deployment/embeddings");
  const dailyChart = page.getByRole("figure", { name: "Daily peak" });
  await expect(dailyChart.locator("rect.used")).toHaveCount(21);
  await expect(dailyChart.getByRole("listitem")).toHaveText(["Budget 36Gi", /^Recommended 1\d/]);

  await page.getByRole("button", { name: "Copy", exact: true }).click();

  await expect(page.getByRole("status")).toHaveText("Copied.");
  const command = await page.evaluate(() => navigator.clipboard.readText());
  expect(runPlugin(["recommend", "--namespace=inference", "embeddings"])).toContain(command);
  const args = command.replaceAll("'", "").split(" ").slice(1);
  expect(runKubectl([...args, "--dry-run=server"])).toContain("deployment.apps/embeddings patched");
});

test("a waiting pod shows its cause and what would help", async ({ page, server }) => {
  await openPage(page, server, "/pods");

  await page.getByRole("link", { name: "image-generator" }).click();

  const message = runPlugin(["explain", "image-generator", "--namespace=media", "--output=jsonpath={.message}"]).trim();
  expect(message).not.toBe("");
  await expect(page.locator(".cause")).toContainText(message);
  await expect(page.getByRole("main")).toContainText("lower berth.sh/vram to 3.5Gi");
  await expect(page.getByRole("link", { name: ARC_CARD })).toBeVisible();
});
