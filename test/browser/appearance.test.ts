// Checks each view in both themes and at the width of a phone, and saves its screenshot in test-results/.

import { AxeBuilder } from "@axe-core/playwright";
import { expect } from "@playwright/test";

import { ARC_CARD, getTitle, openPage, test } from "./support/fixtures.ts";

const VIEWS = [
  { name: "fleet", path: "/", text: "Granted against used" },
  { name: "shared-card", path: `/cards/${ARC_CARD}`, text: "transcoder" },
  { name: "mig-card", path: "/cards/dgx-0-0000-18-00-0", text: "MIG slices" },
  { name: "usage", path: "/usage?by=workload", text: "deployment/jupyter" },
  { name: "workload", path: "/workloads/inference/deployment/embeddings", text: "kubectl -n inference patch" },
  { name: "pending-pods", path: "/pods", text: "large-model" },
  { name: "pending-pod", path: "/pods/media/image-generator", text: "What would help" },
  { name: "search", path: "/search?q=e", text: "Workloads" },
  { name: "not-found", path: "/cards/missing", text: "does not exist" },
];

const DISPLAYS = [
  { name: "light", colorScheme: "light", viewport: { width: 1280, height: 900 } },
  { name: "dark", colorScheme: "dark", viewport: { width: 1280, height: 900 } },
  { name: "phone", colorScheme: "light", viewport: { width: 360, height: 740 } },
] as const;

for (const { name: displayName, colorScheme, viewport } of DISPLAYS) {
  test.describe(() => {
    test.use({ colorScheme, viewport });

    test(`every view is accessible and fits the display: ${displayName}`, async ({ page, server }, testInfo) => {
      for (const view of VIEWS) {
        await openPage(page, server, view.path);
        await expect(page.getByRole("main")).toContainText(view.text);
        await page.screenshot({ path: `${testInfo.project.outputDir}/screenshots/${view.name}-${displayName}.png`, fullPage: true });

        const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
        const problems = violations.flatMap((violation) => violation.nodes.map((node) => `${violation.id}: ${node.html}`));
        expect.soft(problems, `the accessibility problems of ${view.name}`).toEqual([]);
        const contentWidth = await page.evaluate(() => document.documentElement.scrollWidth);
        expect.soft(contentWidth, `the width of ${view.name}`).toBeLessThanOrEqual(viewport.width);
      }
    });
  });
}

test("the theme follows the system until it is switched, and the choice survives a reload", async ({ page, server }) => {
  const [lightBackground, darkBackground] = ["rgb(245, 246, 249)", "rgb(13, 16, 23)"];
  await page.emulateMedia({ colorScheme: "dark" });
  await openPage(page, server);
  await expect(page.locator("body")).toHaveCSS("background-color", darkBackground);

  await page.getByRole("button", { name: "Switch between light and dark" }).click();
  await page.reload();

  await expect(getTitle(page)).toHaveText("Fleet");
  await expect(page.locator("body")).toHaveCSS("background-color", lightBackground);
});
