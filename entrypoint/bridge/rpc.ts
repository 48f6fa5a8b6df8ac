// The two ways to reach the entrypoint.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";

/** A dialog holds pi until the RPC client answers, which makes it a synchronous call. */
export async function ask<Answer>(ctx: ExtensionContext, hook: string, payload: unknown): Promise<Answer> {
  const answer = await ctx.ui.input(`hx:${hook}`, JSON.stringify(payload));
  return JSON.parse(answer ?? "null") as Answer;
}

export function tell(ctx: ExtensionContext, hook: string, payload: unknown): void {
  ctx.ui.notify(`hx:${hook}:${JSON.stringify(payload)}`);
}
