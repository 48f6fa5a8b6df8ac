import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { sandbox, serve } from "./support.mjs";

const update = (box, vars, args = ["run", "running", "Editing"]) => box.run("task-updater/scripts/update.sh", args, { vars });
const silent = { code: 0, stdout: "", stderr: "" };

test("posts the event, with the token and URL off the command line", async (t) => {
  const box = sandbox(t);
  const log = box.logCommands("curl");
  const tracker = await serve(t, () => [200]);
  const vars = { HX_TRACKER_URL: `${tracker.url}/secret-hook`, HX_TRACKER_TOKEN: 'secret"\\1', HX_RUN_ID: "r1" };
  const [message, url] = ['完成 "it"\nall', `${tracker.url}/request/1`];
  assert.deepEqual(await update(box, vars, ["mr", "done", message, url]), silent);

  const [{ method, path, headers, body }] = tracker.requests;
  assert.deepEqual([method, path, headers["content-type"]], ["POST", "/secret-hook", "application/json"]);
  assert.equal(headers.authorization, `Bearer ${vars.HX_TRACKER_TOKEN}`);
  const { ts, ...event } = JSON.parse(body);
  assert.deepEqual(event, { runId: "r1", stage: "mr", status: "done", message, url });
  assert.ok(Math.abs(Date.now() - Date.parse(ts)) < 60_000);
  assert.doesNotMatch(readFileSync(log, "utf8"), /secret/);
});

test("needs no token, run id or link", async (t) => {
  const tracker = await serve(t, () => [202]);
  assert.deepEqual(await update(sandbox(t), { HX_TRACKER_URL: tracker.url }), silent);
  const [{ headers, body }] = tracker.requests;
  const { runId, url } = JSON.parse(body);
  assert.deepEqual([headers.authorization, runId, url], [undefined, null, null]);
});

test("does nothing without a tracker", async (t) => {
  for (const vars of [{}, { HX_TRACKER_URL: "" }]) assert.deepEqual(await update(sandbox(t), vars), silent);
});

test("warns and exits 0 whatever goes wrong", async (t) => {
  const tracker = await serve(t, ({ path }) => (path === "/hang-up" ? undefined : [500]));
  for (const [HX_TRACKER_URL, args, warning] of [
    [tracker.url, undefined, /HTTP 500/],
    [`${tracker.url}/hang-up`, undefined, /did not answer/],
    [tracker.url.replace("http://", ""), undefined, /not an http/],
    [tracker.url, [], /usage/],
    [tracker.url, ["run", "fine", "Editing"], /usage/],
  ]) {
    const result = await update(sandbox(t), { HX_TRACKER_URL }, args);
    assert.equal(result.code, 0);
    assert.match(result.stderr, warning);
  }
});
