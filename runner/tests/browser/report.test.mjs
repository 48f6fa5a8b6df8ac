// The HTML report in headless Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { storedTest } from "./stored-test.mjs";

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
  return show(reportOn(id, home), options);
}

function reportOn(subject, home = mkdtempSync(join(scratch, "home-"))) {
  execFileSync(hx, ["report", subject, "--out", join(home, "report.html")], { env: { HX_HOME: home } });
  return join(home, "report.html");
}

async function show(file, options = {}) {
  const page = await browser.newPage(options);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => request.isNavigationRequest() || problems.push(request.url()));
  await page.goto(pathToFileURL(file).href);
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

const CONTROL = { name: "control", kind: "control", costUsd: 0.21, seconds: 95 };
const namesOf = (count) => Array.from({ length: count }, (_, number) => `case-${number}`);

test("a test opens on the case that fell, with a sample that passed beside one that failed", async () => {
  const arms = [CONTROL, { ...CONTROL, name: "HEAD", kind: "change" }];
  const shape = { names: namesOf(8), arms, passes: (number, arm) => number !== 5 || arm === 0, blocks: (number) => (number === 5 ? 7 : 5) };
  const page = await show(reportOn(storedTest(scratch, shape)));
  assert.match(await page.locator(".account").innerText(), /^case-5 got worse[^]*do the task[^]*grep 30 new\.yaml[^]*No such file[^]*edited old\.yaml: 7 of 7/);
  assert.match(await page.locator(".named tbody").innerText(), /^case-5\sWorse[^]*Total\s+42\/42\s35\/42/);
  assert.match(await page.locator(".group[open] > summary").innerText(), /^case-5: Worse/);
  const [left, right] = await sides(page);
  assert.match(left, /case-5 control[^]*new\.yaml/);
  assert.match(right, /case-5 changed[^]*old\.yaml/);
});

test("200 cases by four arms: the plot, a grid that opens any sample, and no overflow in either theme", async () => {
  const arms = [
    CONTROL,
    { name: "cheap/model", kind: "model", costUsd: 0.04, seconds: 40 },
    { name: "a-provider/a-model-with-quite-a-long-name-2027", kind: "model", costUsd: 0.55, seconds: 210 },
    { name: MARKUP, kind: "model", costUsd: null, seconds: 120 },
  ];
  // The control fails every 20th case, which the third arm passes. The second arm fails one more.
  const isWon = (number) => number % 20 === 0;
  const passes = (number, arm) => (isWon(number) ? arm === 2 : number !== 7 || arm !== 1);
  const blocks = (number, arm) => ((isWon(number) && arm % 2 === 0) || (number === 7 && arm < 2) ? 12 : 5);
  const page = await show(reportOn(storedTest(scratch, { names: namesOf(200), arms, passes, blocks })), { bypassCSP: true });
  assert.match(await page.locator("h1").innerText(), /^Best: a-provider/);
  assert.deepEqual([await page.locator("#grid tbody tr").count(), await page.evaluate(() => window.ran)], [200, undefined]);

  for (const [width, colorScheme, number] of [[1280, "light", 199], [1280, "dark", 198], [375, "light", 197], [375, "dark", 196]]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    await page.locator("#grid tbody tr", { hasText: `case-${number}` }).locator("button").nth(2).click();
    await page.locator(".group[open] .sample").last().click();
    const [left, right] = await sides(page);
    assert.match(left, new RegExp(`^\\s*case-${number} control 1`));
    assert.match(right, new RegExp(`^\\s*case-${number} </pre>.* 5\\n`));

    const [control, cheap, best] = await Promise.all([0, 1, 2].map((nth) => page.locator(".mark circle").nth(nth).boundingBox()));
    assert.ok(cheap.x < control.x && control.x < best.x && best.y < control.y && best.x + best.width < width);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
});

test("a trim on 200 cases shows the file with each part marked, and no overflow in either theme", async () => {
  const rules = ["- Be brief.", "- The server loads `config/new.yaml`.", `- ${MARKUP}`, `- ${"long".repeat(60)}`];
  const tested = rules.map((text, place) => ({ path: "AGENTS.md", lines: { start: place + 1, end: place + 2 }, text }));
  const parts = { pages: [["AGENTS.md", ["# Rules", ...rules].join("\n")]], tested, kept: [], headings: [] };
  // The first case needs the second rule.
  const removals = [[], [0, 1, 2, 3], [0, 2, 3], [1, 2, 3], [2, 3], [3]];
  const passes = (number, arm) => number > 0 || !removals[arm].includes(1);
  const shape = {
    names: namesOf(200),
    arms: removals.map((_removed, arm) => (arm === 0 ? CONTROL : { ...CONTROL, name: `arm ${arm}`, kind: "change" })),
    passes,
    blocks: (number, arm) => (number === 0 ? 30 : arm < 3 ? 5 : 0),
    rounds: (number) => (number === 0 ? [0, 1, 2, 3, 6] : [0, 6]),
    kind: { kind: "trim", parts, removals, sampleBudget: 100_000, isApplied: false, expect: [] },
  };
  const file = reportOn(storedTest(scratch, shape));
  for (const [width, colorScheme] of [[1280, "light"], [1280, "dark"], [375, "light"], [375, "dark"]]) {
    const page = await show(file, { viewport: { width, height: 800 }, colorScheme, bypassCSP: true });
    assert.deepEqual(await page.evaluate(() => [document.documentElement.scrollWidth, window.ran]), [width, undefined]);
    assert.equal(await page.locator("h1").innerText(), "3 of 4 parts can be removed with no loss seen");
    assert.match(await page.locator(".passage.good").innerText(), /new\.yaml[^]*needed · 10 tokens\s+case-0/);
    assert.match(await page.locator(".passage.open").nth(1).innerText(), /<script>[^]*no effect seen/);
    assert.equal(await page.locator(".passage.open").count(), 3);
    await page.close();
  }
});
