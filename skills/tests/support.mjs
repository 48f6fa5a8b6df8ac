import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export const skillsDir = fileURLToPath(new URL("..", import.meta.url));

/** A git repository in a home of its own, with none of the developer's settings or tokens. */
export function sandbox(t) {
  const home = mkdtempSync(join(tmpdir(), "hx-skills-"));
  t.after(() => rmSync(home, { recursive: true }));
  const repo = join(home, "repo");
  mkdirSync(repo);
  const env = { PATH: process.env.PATH, HOME: home, GIT_CONFIG_NOSYSTEM: "1", GIT_ALLOW_PROTOCOL: "http" };
  writeFileSync(join(home, ".gitconfig"), "[user]\nname = test\nemail = test@example.invalid\n");
  const git = (...args) => execFileSync("git", args, { cwd: repo, env, encoding: "utf8", stdio: "pipe" }).trimEnd();
  git("init", "-b", "main");

  function write(path, content, mode) {
    mkdirSync(dirname(join(repo, path)), { recursive: true });
    writeFileSync(join(repo, path), content, { mode });
  }

  function commit(files) {
    for (const [path, content] of Object.entries(files)) write(path, content);
    git("add", "-A");
    git("commit", "-m", "Add files");
  }

  async function run(script, args, { vars, input, cwd = "." } = {}) {
    const child = spawn(join(skillsDir, script), args, { cwd: join(repo, cwd), env: { ...env, ...vars } });
    child.stdin.end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return { code, stdout, stderr };
  }

  /** Wraps programs so that their command lines are logged, and returns the log's path. */
  function logCommands(...programs) {
    const log = join(home, "commands");
    for (const name of programs) {
      write(`../bin/${name}`, `#!/bin/sh\necho ${name} "$@" >>'${log}'\nPATH='${process.env.PATH}' exec ${name} "$@"\n`, 0o755);
    }
    env.PATH = `${join(home, "bin")}:${env.PATH}`;
    return log;
  }

  return { home, repo, env, git, write, commit, run, logCommands };
}

/** A loopback server that records requests. `handle` returns `[status, body, headers]`, or nothing to hang up. */
export async function serve(t, handle) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const { pathname: path, searchParams: query } = new URL(incoming.url, "http://127.0.0.1");
    const request = { method: incoming.method, headers: incoming.headers, path, query, body: await buffer(incoming) };
    requests.push(request);
    const reply = handle(request);
    if (!reply) return response.destroy();
    const [status, body = {}, headers] = reply;
    response.writeHead(status, headers).end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

/** Answers a request with git's own HTTP server, for the repository `remote.git` in the sandbox's home. */
export function gitBackend(box, request, path) {
  const output = execFileSync("git", ["http-backend"], {
    input: request.body,
    env: {
      ...box.env,
      GIT_PROJECT_ROOT: box.home,
      GIT_HTTP_EXPORT_ALL: "1",
      REMOTE_USER: "test",
      PATH_INFO: `/remote.git${path}`,
      REQUEST_METHOD: request.method,
      QUERY_STRING: request.query.toString(),
      CONTENT_TYPE: request.headers["content-type"] ?? "",
    },
  });
  const end = output.indexOf("\r\n\r\n");
  const lines = output.subarray(0, end).toString().split("\r\n");
  const headers = Object.fromEntries(lines.map((line) => line.split(": ")));
  return [parseInt(headers.Status ?? "200"), output.subarray(end + 4), headers];
}
