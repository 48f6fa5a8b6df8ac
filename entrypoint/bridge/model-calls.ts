// Reports each call of the model to the entrypoint, which says how to go on after one that failed.
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { alternateRoles, giveCallsIds, signCalls } from "./quirks";
import { ask, tell } from "./rpc";

const GEMINI_APIS = new Set(["google-generative-ai", "google-vertex"]);

interface Remedy {
  /** pi decides by an error's words whether to retry, to compact or to give up. */
  errorMessage: string;
  alternateRoles: boolean;
}

/** Where Responses and Gemini name the model that answers. pi reads it only from the other protocols. */
interface NamingEvent {
  response?: { model?: string };
  modelVersion?: string;
}

async function waitOut(ctx: ExtensionContext): Promise<void> {
  await sleep(await ask<number>(ctx, "wait_ms", null));
}

/** pi has no hooks around its calls for a summary, so `fetch` is watched while it compacts. */
function forwardSummaryCalls(pi: ExtensionAPI): void {
  let plainFetch: typeof fetch | undefined;

  pi.on("session_before_compact", (_event, ctx) => {
    const send = (plainFetch ??= globalThis.fetch);
    globalThis.fetch = async (input, init) => {
      const response = await send(input, init);
      if (response.ok) return response;
      const { status, headers } = response;
      const message = await response.clone().text();
      const waits = { retryAfter: headers.get("retry-after"), retryAfterMs: headers.get("retry-after-ms") };
      const { errorMessage } = await ask<Remedy>(ctx, "failure", { message, status, ...waits });
      return errorMessage === message ? response : Response.json({ error: { message: errorMessage } }, { status });
    };
  });

  // This hook alone also runs for a summary.
  pi.on("before_provider_headers", (_event, ctx) => (plainFetch ? waitOut(ctx) : undefined));

  const stopWatching = (): void => {
    globalThis.fetch = plainFetch ?? globalThis.fetch;
    plainFetch = undefined;
  };
  pi.on("session_compact", stopWatching);
  pi.on("session_compact_failed", stopWatching);
}

export function forwardModelCalls(pi: ExtensionAPI): void {
  forwardSummaryCalls(pi);
  let http: { status: number; headers: Record<string, string> } | undefined;
  let answeringModel: string | undefined;
  let hasFailed = false;
  let mustAlternate = false;

  pi.on("before_provider_request", async ({ payload }, ctx) => {
    if (hasFailed) await waitOut(ctx);
    hasFailed = false;
    http = undefined;
    answeringModel = undefined;
    // The hash is taken first, so it does not depend on what this run has learnt about the server.
    tell(ctx, "request", payload);
    if (mustAlternate) alternateRoles(payload);
    if (GEMINI_APIS.has(ctx.model?.api ?? "")) signCalls(payload);
  });

  pi.on("after_provider_response", (event) => {
    http = event;
  });

  pi.on("provider_stream_event", ({ data }) => {
    const event = data as NamingEvent | null;
    answeringModel = event?.response?.model ?? event?.modelVersion ?? answeringModel;
  });

  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant") return undefined;
    if (answeringModel && answeringModel !== message.model) message.responseModel ??= answeringModel;
    giveCallsIds(message.content.filter((block) => block.type === "toolCall"));
    if (message.stopReason !== "error") return { message };
    const remedy = await ask<Remedy>(ctx, "failure", {
      message: message.errorMessage ?? "",
      stopReason: message.rawStopReason,
      status: http?.status,
      retryAfter: http?.headers["retry-after"],
      retryAfterMs: http?.headers["retry-after-ms"],
    });
    hasFailed = true;
    mustAlternate ||= remedy.alternateRoles;
    return { message: { ...message, errorMessage: remedy.errorMessage } };
  });
}
