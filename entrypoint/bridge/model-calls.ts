// Reports each call of the model to the entrypoint, which says how to go on after one that failed.
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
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

export function forwardModelCalls(pi: ExtensionAPI): void {
  let http: { status: number; headers: Record<string, string> } | undefined;
  let answeringModel: string | undefined;
  let hasFailed = false;
  let mustAlternate = false;

  pi.on("before_provider_request", async ({ payload }, ctx) => {
    if (hasFailed) await sleep(await ask<number>(ctx, "wait_ms", null));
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
