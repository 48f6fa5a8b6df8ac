import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { gitBackend, sandbox, serve } from "./support.mjs";

const TOKEN = "test-token-0123456789";
const BRANCH = "feat/健康+check";

const github = {
  name: "github",
  hostVar: "GH_HOST",
  tokenVar: "GH_TOKEN",
  user: "x-access-token",
  project: "acme/app",
  api: "/api/v3/repos/acme/app",
  collection: "/pulls",
  conflict: [422, { message: "Validation Failed", errors: [{ message: "A pull request already exists" }] }],
  expected: (title, body, base, draft) => ({ title, body, head: BRANCH, base, draft }),
  record: (sent, url) => ({ html_url: url, head: { label: `acme:${sent.head}` }, base: { ref: sent.base } }),
  matches: (pull, query) => query.get("state") === "open" && query.get("head") === pull.head.label,
};

const gitlab = {
  name: "gitlab",
  hostVar: "GITLAB_HOST",
  tokenVar: "GITLAB_TOKEN",
  user: "oauth2",
  project: "acme/team/app",
  api: "/api/v4/projects/acme%2Fteam%2Fapp",
  collection: "/merge_requests",
  conflict: [409, { message: ["Another open merge request already exists for this source branch: !1"] }],
  expected(title, description, target_branch, draft) {
    return { title: draft ? `Draft: ${title}` : title, description, source_branch: BRANCH, target_branch };
  },
  record: (sent, web_url) => ({ ...sent, web_url, source_project_id: 1, target_project_id: 1 }),
  matches: (merge, query) => query.get("state") === "opened" && query.get("source_branch") === merge.source_branch,
};

/** A repository on a new branch, and a mock of the service that demands the token for its API and for git. */
async function setUp(t, forge, root = "") {
  const box = sandbox(t);
  box.commit({ "a.txt": "a\n" });
  box.git("switch", "-c", BRANCH);
  box.commit({ "b.txt": "b\n" });
  box.git("init", "--bare", "../remote.git");

  const mock = { open: [], sent: [], intercept() {} };
  mock.create = (request) => {
    mock.sent.push(JSON.parse(request.body));
    mock.open.push(forge.record(mock.sent.at(-1), `${server.url}/request/${mock.sent.length}`));
    return [201, mock.open.at(-1)];
  };
  const gitPath = `${root}/${forge.project}.git`;

  function route(request) {
    const login = request.headers.authorization;
    if (request.path.startsWith(gitPath)) {
      if (login !== `Basic ${btoa(`${forge.user}:${TOKEN}`)}`) return [401, {}, { "WWW-Authenticate": "Basic" }];
      return gitBackend(box, request, request.path.slice(gitPath.length));
    }
    if (login !== `Bearer ${TOKEN}`) return [401, { message: `Bad credentials: ${login}` }];
    const api = root + forge.api;
    const routes = {
      [`GET ${api}`]: () => [200, { default_branch: "main" }],
      [`GET ${api}/issues/12`]: () => [200, { title: "It crashes" }],
      [`GET ${api}${forge.collection}`]: () => [200, mock.open.filter((one) => forge.matches(one, request.query))],
      [`POST ${api}${forge.collection}`]: mock.create,
    };
    return routes[`${request.method} ${request.path}`]?.(request) ?? [404, { message: "Not Found" }];
  }

  const server = await serve(t, (request) => mock.intercept(request) ?? route(request));
  box.git("remote", "add", "origin", server.url + gitPath);
  const run = (args, vars, input) =>
    box.run(`${forge.name}/scripts/${forge.name}.sh`, args, {
      vars: { [forge.hostVar]: server.url + root, [forge.tokenVar]: TOKEN, ...vars },
      input,
    });
  const open = (vars) => run(["open", "--title", "Add b"], vars);
  const pushed = () => box.git("-C", "../remote.git", "for-each-ref", "--format=%(refname:short) %(objectname)");
  return { box, mock, server, run, open, pushed };
}

function output(result) {
  assert.equal(result.code, 0, result.stderr);
  return JSON.parse(result.stdout);
}

function assertFails(result, code, message) {
  assert.equal(result.code, code, result.stderr);
  assert.match(result.stderr, message);
  assert.equal(result.stdout, "");
}

for (const forge of [github, gitlab]) {
  describe(forge.name, { concurrency: 4 }, () => {
    const posting = (request) => request.method === "POST" && request.path.endsWith(forge.collection);

    it("pushes and opens a request, and reuses it the second time", async (t) => {
      const { box, mock, server, run, open, pushed } = await setUp(t, forge);
      const [title, body] = ['Add "b" 文件', "Why:\n\n`$HOME` \\ ü\n"];
      const first = output(await run(["open", "--title", title, "--body-file", "-"], {}, body));
      assert.deepEqual(first, { state: "created", url: `${server.url}/request/1`, branch: BRANCH });

      box.commit({ "c.txt": "c\n" });
      assert.deepEqual(output(await open()), { ...first, state: "existing" });
      assert.deepEqual(mock.sent, [forge.expected(title, body, "main", false)]);
      assert.equal(pushed(), `${BRANCH} ${box.git("rev-parse", "HEAD")}`);
      assert.equal(box.git("rev-parse", "@{upstream}"), box.git("rev-parse", "HEAD"));
    });

    it("follows pages, and only on its own server", async (t) => {
      const { mock, run } = await setUp(t, forge);
      const other = await serve(t, () => [200, []]);
      mock.intercept = ({ path, query }) => {
        const page = Number(query.get("page") ?? 1);
        const link = `<${other.url}/x?page=1>; rel="first", <${other.url}/x?page=${page + 1}>; rel="next"`;
        return [200, path.endsWith("/runs") ? { count: 3, runs: [page] } : [page], page < 3 ? { link } : {}];
      };
      assert.deepEqual(output(await run(["get", "issues?per_page=1"])), [1, 2, 3]);
      assert.deepEqual(output(await run(["get", "runs"])), { count: 3, runs: [1, 2, 3] });
      assert.deepEqual(output(await run(["get", "issues?page=2"])), [2]);
      assert.deepEqual(other.requests, []);
    });

    it("opens a draft against another base", async (t) => {
      const { box, mock, run } = await setUp(t, forge);
      box.write("../body.md", "Unfinished");
      output(await run(["open", "--title", "Add b", "--draft", "--base", "next", "--body-file", "../body.md"]));
      assert.deepEqual(mock.sent, [forge.expected("Add b", "Unfinished", "next", true)]);
    });

    it("keeps the token out of command lines, config, credential stores and output", async (t) => {
      const { box, open } = await setUp(t, forge);
      box.git("config", "credential.helper", "store");
      const log = box.logCommands("git", "curl", "jq");
      const result = await open();
      output(result);
      const commands = readFileSync(log, "utf8");
      assert.match(commands, /^curl .*^git .* push /ms);
      assert.ok(![commands, box.git("config", "--list"), result.stdout, result.stderr].join().includes(TOKEN));
      assert.ok(!existsSync(join(box.home, ".git-credentials")));
    });

    it("sends nothing when the remote is on another server", async (t) => {
      const { box, server, open } = await setUp(t, forge);
      const other = await serve(t, () => [200]);
      box.git("remote", "set-url", "origin", `${other.url.replace("//", "//ci:hunter2@")}/${forge.project}.git`);
      const result = await open();
      assertFails(result, 3, new RegExp(forge.hostVar));
      assert.doesNotMatch(result.stderr, /hunter2/);
      assert.deepEqual([...server.requests, ...other.requests], []);
    });

    it("finds a request that was opened in the meantime", async (t) => {
      const { mock, open } = await setUp(t, forge);
      mock.intercept = (request) => (posting(request) ? mock.create(request) && forge.conflict : undefined);
      assert.equal(output(await open()).state, "existing");
    });

    it("says that the branch is pushed when the request is refused", async (t) => {
      const { mock, open } = await setUp(t, forge);
      mock.intercept = (request) => (posting(request) ? [403, { message: "No such right" }] : undefined);
      assertFails(await open(), 1, new RegExp(`is pushed.*403 No such right.*must give ${forge.tokenVar}`, "s"));
    });

    it("explains a wrong token without repeating it", async (t) => {
      const { open, pushed } = await setUp(t, forge);
      assertFails(await open({ [forge.tokenVar]: "stale" }), 1, /401 Bad credentials: Bearer \*\*\*\n.*expired/);
      assert.equal(pushed(), "");
    });

    it("reads an issue", async (t) => {
      const { run } = await setUp(t, forge);
      assert.deepEqual(output(await run(["get", "issues/12"])), { title: "It crashes" });
      assertFails(await run(["get", "issues/13"]), 1, /404/);
    });
  });
}

describe("servers and remotes", { concurrency: 4 }, () => {
  it("takes the project from every form of remote, under a URL root", async (t) => {
    const { box, server, run } = await setUp(t, gitlab, "/code");
    for (const url of [
      "git@127.0.0.1:acme/team/app.git",
      "127.0.0.1:/acme/team/app",
      "ssh://git@127.0.0.1:2222/acme/team/app.git/",
      `${server.url.replace("//", "//ci:old@")}/code/acme/team/app`,
    ]) {
      box.git("remote", "set-url", "origin", url);
      assert.deepEqual(output(await run(["push"])), { state: "pushed", branch: BRANCH }, url);
      assert.equal(box.git("remote", "get-url", "origin"), url);
    }
  });

  it("accepts the other names of GitHub's variables", async (t) => {
    const { server, open } = await setUp(t, github);
    output(await open({ GH_HOST: "", GITHUB_SERVER_URL: `${server.url}/`, GH_TOKEN: "", GITHUB_TOKEN: `${TOKEN}\r\n` }));
    output(await open({ GH_TOKEN: "for-the-public-service", GH_ENTERPRISE_TOKEN: TOKEN }));
  });

  it("does not take a fork's merge request for its own", async (t) => {
    const { mock, open } = await setUp(t, gitlab);
    mock.open.push({ ...gitlab.record({ source_branch: BRANCH }, "fork"), source_project_id: 2 });
    assert.equal(output(await open()).state, "created");
  });

  it("replaces the login header of a CI checkout", async (t) => {
    const { box, server, open } = await setUp(t, github);
    box.git("config", `http.${server.url}/.extraheader`, `Authorization: Basic ${btoa("ci:old")}`);
    assert.equal(output(await open()).state, "created");
  });

  it("withholds the token from a server that git's config or a redirect points to", async (t) => {
    const { box, mock, server, open } = await setUp(t, github);
    const other = await serve(t, () => [401, {}, { "WWW-Authenticate": "Basic" }]);
    for (const moved of ["/api/", "/acme/"]) {
      mock.intercept = ({ path }) => (path.startsWith(moved) ? [301, {}, { Location: other.url + path }] : undefined);
      assertFails(await open(), 1, /301/);
    }
    assert.deepEqual(other.requests, []);

    box.git("remote", "set-url", "origin", "git@127.0.0.1:acme/app.git");
    box.git("config", `url.${other.url}/.insteadOf`, `${server.url}/`);
    assertFails(await open(), 1, /push failed/);
    assert.deepEqual(other.requests.map((request) => request.headers.authorization), [undefined]);
  });

  it("never overwrites the server's branch", async (t) => {
    const { box, run, pushed } = await setUp(t, github);
    output(await run(["push"]));
    const before = pushed();
    box.git("commit", "--amend", "-m", "Rewritten");
    assertFails(await run(["push"]), 1, /git branch -m/);
    assert.equal(pushed(), before);
  });

  it("pushes neither the default branch nor a detached HEAD", async (t) => {
    const { box, open, pushed } = await setUp(t, github);
    for (const target of ["main", "--detach"]) {
      box.git("switch", target);
      assertFails(await open(), 1, /git switch -c/);
    }
    assert.equal(pushed(), "");
  });

  it("recognises a server that is not the API", async (t) => {
    const { mock, open } = await setUp(t, gitlab);
    for (const page of ["<html>Sign in</html>", ""]) {
      mock.intercept = () => [200, Buffer.from(page)];
      assertFails(await open(), 1, /did not answer with JSON/);
    }
  });

  it("exits 3 with no token, a local remote or no remote", async (t) => {
    const { box, server, open } = await setUp(t, github);
    assertFails(await open({ GH_TOKEN: "" }), 3, /GH_TOKEN is not set/);
    box.git("remote", "set-url", "origin", "../remote.git");
    assertFails(await open(), 3, /not on a server/);
    box.git("remote", "remove", "origin");
    assertFails(await open(), 3, /no remote/);
    assert.deepEqual(server.requests, []);
  });

  it("exits 2 on wrong usage", async (t) => {
    const { server, run } = await setUp(t, github);
    const cases = ["merge", "open", "open --title", "open --title x --body-file none", "get ../x", "push --remote none"];
    for (const line of cases) assertFails(await run(line.split(" ")), 2, /Usage/);
    assert.deepEqual(server.requests, []);
  });
});
