// Live updates, search, filters, links and the keyboard.

import { expect } from "@playwright/test";

import { ARC_CARD, getPanel, getStat, getTitle, openPage, test } from "./support/fixtures.ts";
import { applyObjects, runKubectl } from "./support/programs.ts";
import { newPod } from "./support/workloads.ts";

const SPARE_CARD = "arc-0-0000-04-00-0";
const SPARE_POD = { namespace: "default", name: "spare", model: "arc-pro-b60", limits: { vram: "10Gi" }, usedVRAM: "2Gi" };

test.afterEach(() => {
  runKubectl(["delete", "pods", "--all", "--namespace=default"]);
});

test("a change appears without moving the focus, the input or the scroll position", async ({ page, server }) => {
  await page.setViewportSize({ width: 1280, height: 500 });
  await openPage(page, server);
  const filter = page.getByRole("searchbox", { name: "Filter cards" });
  await filter.pressSequentially("arc-");
  await expect(page.locator(".cell")).toHaveCount(2);
  const scrollPosition = await page.evaluate(() => window.scrollY);
  expect(scrollPosition).toBeGreaterThan(0);

  applyObjects([newPod(SPARE_POD)]);

  await expect(page.getByRole("link", { name: new RegExp(`${SPARE_CARD}: 10Gi of .* granted, 2Gi used`) })).toBeVisible();
  await expect(filter).toBeFocused();
  await expect(filter).toHaveValue("arc-");
  expect(await page.evaluate(() => window.scrollY)).toBe(scrollPosition);
});

test("a card follows its tenant's usage and warnings", async ({ page, server }) => {
  await openPage(page, server, `/cards/${SPARE_CARD}`);
  await expect(getPanel(page, "Tenants")).toContainText("No pod has a grant on this card.");

  applyObjects([newPod(SPARE_POD)]);
  await expect(getStat(page, "Used")).toHaveText("2Gi");
  runKubectl(["annotate", "gpucard", SPARE_CARD, "sandbox.berth.sh/lost-vram=invalid"]);

  await expect(getPanel(page, "Recent events")).toContainText("InvalidAnnotation");
  runKubectl(["annotate", "gpucard", SPARE_CARD, "sandbox.berth.sh/lost-vram-"]);
});

test("a focused row keeps the focus when another row passes it", async ({ page, server }) => {
  applyObjects([newPod(SPARE_POD), newPod({ ...SPARE_POD, name: "second", usedVRAM: "6Gi" })]);
  await openPage(page, server, "/usage?namespace=default");
  const names = page.getByRole("rowheader").getByRole("link");
  await expect(page.getByRole("cell", { name: "6Gi" })).toBeVisible();
  await expect(names).toHaveText(["pod/spare", "pod/second"]);
  await names.last().focus();

  runKubectl(["annotate", "--overwrite", "pod", "spare", "sandbox.berth.sh/vram-used=9Gi"]);

  await expect(names).toHaveText(["pod/second", "pod/spare"]);
  await expect(names.first()).toBeFocused();
});

test("a pod's explanation follows it from waiting to bound to deleted", async ({ page, server }) => {
  applyObjects([newPod({ ...SPARE_POD, limits: { vram: "20Gi" } })]);
  runKubectl(["wait", "--for=condition=PodScheduled", "pod/spare", "--timeout=2m"]);
  applyObjects([newPod({ ...SPARE_POD, name: "second" })]);
  await openPage(page, server, "/pods/default/second");
  await expect(page.getByRole("main")).toContainText("delete pod default/spare");

  runKubectl(["delete", "pod", "spare"]);
  await expect(getPanel(page, "Grants").getByRole("link")).toHaveText(SPARE_CARD);

  runKubectl(["delete", "pod", "second"]);
  await expect(page.getByRole("main")).toContainText("The pod default/second does not exist.");
});

test("names from the cluster stay text", async ({ page, server }) => {
  const name = `<img src=x onerror="document.title='run'">&amp;`;
  const owner = { apiVersion: "example.com/v1", kind: "Trainer", name, uid: "0", controller: true };
  applyObjects([newPod(SPARE_POD, { ownerReferences: [owner] })]);
  await openPage(page, server, "/usage?namespace=default");

  await page.getByRole("link", { name: `trainer/${name}` }).click();

  await expect(getTitle(page)).toHaveText(`trainer/${name}`);
  await expect(page.getByRole("main").locator("img")).toHaveCount(0);
});

test("a copied link has the filters and no token, and opens in another tab", async ({ context, page, server }) => {
  await openPage(page, server);
  await page.getByRole("combobox", { name: "Model" }).selectOption("a100-80gb");
  await page.getByRole("combobox", { name: "State" }).selectOption("Unavailable");
  await expect(page.locator(".cell")).toHaveCount(1);

  await page.getByRole("button", { name: "Copy a link to this view" }).click();

  await expect(page.getByRole("status")).toContainText("Link copied.");
  const link = await page.evaluate(() => navigator.clipboard.readText());
  expect(link).toBe(`${server.url.origin}/?model=a100-80gb&state=unavailable`);
  const otherTab = await context.newPage();
  await otherTab.goto(link);
  await expect(otherTab.locator(".cell")).toHaveCount(1);
  await expect(otherTab.getByRole("combobox", { name: "State" })).toHaveValue("unavailable");
});

test("the browser's Back button restores the filters and the scroll position", async ({ page, server }) => {
  await page.setViewportSize({ width: 1280, height: 500 });
  await openPage(page, server, "/?q=arc-");
  const card = page.getByRole("link", { name: ARC_CARD });
  await card.scrollIntoViewIfNeeded();
  const scrollPosition = await page.evaluate(() => window.scrollY);
  await card.click();
  await expect(getTitle(page)).toHaveText(ARC_CARD);

  await page.goBack();

  await expect(page.getByRole("searchbox", { name: "Filter cards" })).toHaveValue("arc-");
  expect(await page.evaluate(() => window.scrollY)).toBe(scrollPosition);
});

test("the keyboard alone reaches a workload through search", async ({ page, server }) => {
  await openPage(page, server);
  await expect(getTitle(page)).toHaveText("Fleet");

  await page.keyboard.type("/deployment jupyter");
  await expect(page.getByRole("main").getByRole("link")).toHaveText(["deployment/jupyter"]);
  // The two buttons of the header come before the content.
  for (const key of ["Tab", "Tab", "Tab", "Enter"]) {
    await page.keyboard.press(key);
  }

  await expect(getTitle(page)).toHaveText("deployment/jupyter");
  await expect(page.getByRole("main")).toBeFocused();
});

test("the arrow keys move among cards and nodes", async ({ page, server }) => {
  await openPage(page, server);
  await page.getByRole("link", { name: ARC_CARD }).focus();

  await page.keyboard.press("ArrowRight");
  await expect(page.getByRole("link", { name: SPARE_CARD })).toBeFocused();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");

  await expect(getTitle(page)).toHaveText("dgx-0-0000-18-00-0");
});
