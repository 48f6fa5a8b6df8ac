// What a shell command leaves running in the background shares its output pipes. pi would wait for as long as
// that keeps printing, and then close the pipes, so that a server dies of its next log line.
import { ChildProcess, spawn } from "node:child_process";
import { readdirSync, readlinkSync } from "node:fs";
import type { Readable } from "node:stream";

/** How long output still counts as the command's once its shell has exited. */
const LATE_OUTPUT_MS = 2000;
/** The subshell is orphaned at once, so it is not ended along with pi. */
const DRAIN = "/opt/hx/bin/hx-entrypoint --drain <&0 &";

interface SpawnOptions {
  args: string[];
  detached?: boolean;
}
type Spawn = (this: ChildProcess, options: SpawnOptions) => unknown;

/** Each open socket's name and descriptor. Bun pipes through sockets, and does not say which. */
function sockets(): Map<string, number> {
  const found = new Map<string, number>();
  for (const descriptor of readdirSync("/proc/self/fd")) {
    try {
      const name = readlinkSync(`/proc/self/fd/${descriptor}`);
      if (name.startsWith("socket:")) found.set(name, Number(descriptor));
    } catch {
      // That was the listing's own descriptor.
    }
  }
  return found;
}

function letGoAfterExit(shell: ChildProcess, pipes: Set<string>): void {
  const streams = [shell.stdout, shell.stderr].filter((stream) => stream !== null);
  let isHandedOver = false;
  const handOver = (): void => {
    isHandedOver = true;
    for (const [name, descriptor] of sockets()) {
      if (!pipes.has(name)) continue;
      spawn("/bin/bash", ["--norc", "-c", DRAIN], { stdio: [descriptor, "ignore", "ignore"] }).on("error", () => {});
    }
  };
  for (const stream of streams) {
    const destroy = stream.destroy.bind(stream);
    stream.destroy = (error?: Error): Readable => {
      if (!isHandedOver && !stream.readableEnded) handOver();
      return destroy(error);
    };
  }
  // pi stops waiting once it hears nothing more.
  const deafen = (): void => streams.forEach((stream) => stream.removeAllListeners("data"));
  shell.once("exit", () => setTimeout(deafen, LATE_OUTPUT_MS).unref());
}

export function releaseBackgroundJobs(): void {
  const prototype = ChildProcess.prototype as unknown as { spawn: Spawn };
  const original = prototype.spawn;
  prototype.spawn = function (options) {
    const isShellCommand = options.detached === true && options.args[1] === "-c";
    if (!isShellCommand) return original.call(this, options);
    const before = sockets();
    const result = original.call(this, options);
    letGoAfterExit(this, new Set([...sockets().keys()].filter((name) => !before.has(name))));
    return result;
  };
}
