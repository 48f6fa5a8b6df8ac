// The pi extension. It forwards pi's hooks to the entrypoint and does what the answers say.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import loopFinish from "./loop-finish.json" with { type: "json" };
import { releaseBackgroundJobs } from "./background";
import { sendModelCallsToTheGateway } from "./gateway";
import { forwardModelCalls } from "./model-calls";
import { registerResume } from "./resume";
import { ask } from "./rpc";

interface TurnAnswer {
  stop: boolean;
  message: string | null;
}

function registerLoopFinish(pi: ExtensionAPI): void {
  pi.registerTool({
    name: loopFinish.name,
    label: "Finish",
    description: loopFinish.description,
    promptSnippet: "End the run with status done or blocked and a summary",
    parameters: loopFinish.inputSchema,
    async execute(_id, report, _signal, _onUpdate, ctx) {
      const objection = await ask<string | null>(ctx, "finish", report);
      if (objection !== null) throw new Error(objection);
      return { content: [{ type: "text", text: "Recorded." }], details: report, terminate: true };
    },
  });
}

function forwardHooks(pi: ExtensionAPI): void {
  let stopped = false;
  /** pi makes another request by itself if a tool of this turn did not ask to end the run. */
  let goesOn = false;

  // The instruction files go into the system prompt, and with it into the session.
  pi.on("before_agent_start", async ({ systemPromptOptions: options }, ctx) => {
    if (options.contextFiles.length > 0) options.contextFiles = await ask<typeof options.contextFiles>(ctx, "mask", options.contextFiles);
  });

  pi.on("tool_call", async ({ input }, ctx) => {
    await ask<null>(ctx, "tool_call", input);
  });

  pi.on("tool_result", async ({ content, details, structuredContent }, ctx) => {
    const result = { content, details, structuredContent };
    return (await ask<typeof result | null>(ctx, "tool_result", result)) ?? undefined;
  });

  pi.on("tool_execution_end", ({ result }) => {
    goesOn ||= (result as { terminate?: boolean }).terminate !== true;
  });

  pi.on("turn_end", async (event, ctx) => {
    // Being asked to continue costs pi a rebuild of its whole context.
    const mustAsk = !goesOn;
    goesOn = false;
    if (event.outcome !== "completed" || event.message.role !== "assistant") return undefined;
    const answer = await ask<TurnAnswer>(ctx, "turn_end", {
      ids: [event.messageEntryId, ...event.toolResultEntryIds],
      text: event.message.content.map((block) => (block.type === "text" ? block.text : "")).join(""),
      calls: event.toolResults.length,
      reports: event.toolResults.filter((it) => it.toolName === "loop_finish" && !it.isError).map((it) => it.details),
    });
    stopped = answer.stop;
    if (stopped) return undefined;
    const entries = [...event.entries];
    if (answer.message !== null) {
      entries.push({ type: "custom_message", customType: "hx-continue", content: answer.message, display: false });
    }
    return { entries, continue: mustAsk };
  });

  // After the last round pi may still want a summary or another response. Neither may be paid for.
  pi.on("session_before_compact", () => (stopped ? { cancel: true } : undefined));
  pi.on("turn_start", () => (stopped ? new Promise<void>(() => {}) : undefined));
}

export default function bridge(pi: ExtensionAPI): void {
  releaseBackgroundJobs();
  sendModelCallsToTheGateway();
  registerLoopFinish(pi);
  forwardHooks(pi);
  forwardModelCalls(pi);
  registerResume(pi);
}
