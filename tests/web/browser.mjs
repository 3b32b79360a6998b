// Runs the tests' scripts in Chromium. Each line in is a JSON-RPC request, and each line out its reply.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { chromium, expect } from "@playwright/test";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");
// Only keeps a broken test from hanging.
const PATIENCE = 20_000;
const SHOTS = process.env.SPINE_SCREENSHOTS;

const [executablePath, baseURL] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const context = await browser.newContext({ baseURL, timezoneId: "UTC", viewport: { width: 1440, height: 900 } });
context.setDefaultTimeout(PATIENCE);
const page = await context.newPage();

// What no page may ever do.
const faults = [];
page.on("pageerror", (error) => faults.push(`threw ${error}`));
page.on("dialog", (dialog) => faults.push("opened a dialog") && dialog.dismiss());
page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
await context.route(
  (url) => !/^(127\.0\.0\.1|(.*\.)?localhost)$/.test(url.hostname),
  (route) => faults.push(`asked for ${route.request().url()}`) && route.abort(),
);

// A page shows before its script has run, and a key or a click in between would be lost. So each waits for the script.
function afterScript(owner, names, ready) {
  for (const name of names) {
    const act = owner[name];
    owner[name] = async function (...args) {
      await ready(this);
      return act.apply(this, args);
    };
  }
}
afterScript(page.keyboard, ["press", "type"], () => page.waitForLoadState());
afterScript(Object.getPrototypeOf(page.locator("body")), ["click", "dblclick", "fill", "press"], async (target) => {
  // Once the target is there, the page that is loading is the one that it is on.
  await target.waitFor({ state: "attached" });
  await target.page().waitForLoadState();
});

let shots = 0;
async function screenshot(width) {
  const name = new URL(page.url()).pathname.replace(/\w{20,}/, "ID").replaceAll("/", "_");
  const fullPage = await page.evaluate("document.body.scrollHeight < 2600");
  await page.screenshot({ fullPage, path: `${SHOTS}/${name}-${process.pid}-${++shots}-${width}.png` });
}

// The serious violations on the page as it stands, light and dark, wide and narrow. It must never scroll sideways.
async function axe() {
  const [found, size] = [[], page.viewportSize()];
  await page.evaluate(AXE);
  for (const [colorScheme, width] of [["dark", 390], ["light", 1440]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    if (SHOTS) await screenshot(width);
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    found.push(...serious.map(({ id, nodes }) => `${page.url()} ${width}: ${id} at ${nodes[0].html.slice(0, 200)}`));
    if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) found.push(`${page.url()} is wider than ${width}`);
  }
  await page.setViewportSize(size);
  return found;
}

const connected = () => page.waitForSelector("body[data-connected]");
const scope = { page, context, browser, axe, connected, expect: expect.configure({ timeout: PATIENCE }) };
const AsyncFunction = axe.constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const { id, params } = JSON.parse(line);
  try {
    const result = await new AsyncFunction(...Object.keys(scope), "given", params.script)(...Object.values(scope), params.given);
    console.log(JSON.stringify(faults.length ? { id, error: faults } : { id, result: result ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ id, error: `${error}\n${await page.innerText("body").catch(() => "")}` }));
  }
}
await browser.close();
