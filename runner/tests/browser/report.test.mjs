// The HTML report in headless Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const hx = process.env.HX_TEST_BIN ?? here("../../../target/debug/hx");
const MARKUP = `</pre></title></script><script>window.ran=1</script><img src=x onerror='window.ran=1'>"><!--`;
const scratch = mkdtempSync(join(tmpdir(), "hx-browser-"));
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--host-resolver-rules=MAP * ~NOTFOUND"],
});
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

/** Opens the report on a copy of the stored replay or run, with `planted` after each "new.yaml" in it. */
async function open({ kind = "replays", planted = "", ...options } = {}) {
  const home = mkdtempSync(join(scratch, "home-"));
  cpSync(here("../fixtures/format-1"), home, { recursive: true });
  for (const name of readdirSync(home, { recursive: true }).filter((it) => /\.(jsonl?|patch)$/.test(it))) {
    const escaped = name.endsWith(".patch") ? planted : JSON.stringify(planted).slice(1, -1);
    writeFileSync(join(home, name), readFileSync(join(home, name), "utf8").replaceAll(/(new|old)\.yaml/g, `$&${escaped}`));
  }
  const [id] = readdirSync(join(home, kind));
  execFileSync(hx, ["report", id, "--out", join(home, "report.html")], { env: { HX_HOME: home } });

  const page = await browser.newPage(options);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => request.isNavigationRequest() || problems.push(request.url()));
  await page.goto(pathToFileURL(join(home, "report.html")).href);
  assert.deepEqual(problems, []);
  return page;
}

const sides = (page) => page.locator("#pair .side").allTextContents();

test("it leads with the verdict and the patch, and plots both rates", async () => {
  const page = await open();
  assert.match(await page.locator(".lead").innerText(), /^Better[^]*Use new\.yaml\./);
  const row = page.locator("tr.significant", { hasText: "edited new.yaml" });
  assert.match(await row.innerText(), /0\/4 → 4\/4/);
  const [control, patched] = await Promise.all(["circle", "path"].map((mark) => row.locator(mark).boundingBox()));
  assert.ok(patched.x > control.x + 200);
  assert.equal(await page.locator(".sample").count(), 8);
});

test("the keyboard opens any pair, with its file changes", async () => {
  const page = await open();
  await page.locator(".sample").first().focus();
  for (const key of ["ArrowDown", "Enter", "Tab", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "Space"]) await page.keyboard.press(key);
  const [left, right] = await sides(page);
  assert.match(left, /control 2[^]*\+\+\+ b\/old\.yaml/);
  assert.match(right, /patched 3[^]*\+\+\+ b\/new\.yaml/);
  await page.getByLabel("Right sample").selectOption({ label: "control 1" });
  assert.match((await sides(page))[1], /control 1/);
});

test("the theme follows the system and can be switched", async () => {
  const page = await open({ colorScheme: "dark" });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), "rgb(20, 23, 28)");
  await page.getByRole("button", { name: "Switch theme" }).press("Enter");
  assert.equal(await background(), "rgb(255, 255, 255)");
});

test("markup in a transcript stays text, even with the page's policy off", async () => {
  for (const kind of ["replays", "runs"]) {
    const page = await open({ kind, planted: MARKUP, bypassCSP: true });
    assert.deepEqual(await page.evaluate(() => [window.ran, document.scripts.length, document.images.length]), [undefined, 1, 0]);
    assert.ok((await page.locator(".lead").innerText()).includes(MARKUP));
    assert.ok((await page.locator("#panels").textContent()).includes(MARKUP));
  }
});

test("nothing overflows a laptop or a phone", async () => {
  for (const width of [1280, 375]) {
    const page = await open({ viewport: { width, height: 800 }, planted: "long".repeat(30) });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
});
