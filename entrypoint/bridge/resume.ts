// Goes on from the end of a fork's session.
import type { ContextWithSystemEvent, ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { tell } from "./rpc";

type Message = ContextWithSystemEvent["messages"][number];
type SystemMessage = Extract<Message, { role: "system" }>;

const RESUME_MARKER = "hx-resume";

/** The sections of the system prompt that the session ends with. */
function recordedSections(ctx: ExtensionContext): Record<string, string | null> {
  const sections: Record<string, string | null> = {};
  for (const entry of ctx.sessionManager.getBranch()) {
    if (entry.type === "message" && entry.message.role === "system") Object.assign(sections, entry.message.sections);
  }
  return sections;
}

/** pi rebuilds the prompt from files that the agent may have edited before the anchor. */
function keepRecordedPrompt(pi: ExtensionAPI): void {
  pi.on("before_agent_start", ({ systemPromptOptions: options }, ctx) => {
    const recorded = recordedSections(ctx);
    options.contextFiles = [];
    options.skills = [];
    for (const name of ["addendum", "project_context", "skills"]) {
      const section = recorded[name];
      if (section) options.sections[name] = section.slice(`<${name}>\n`.length, -`\n</${name}>`.length);
    }
  });
}

/** pi adds a changed prompt at the end, where it would follow the patch and leave the old text standing. */
function withOneSystemPrompt(messages: Message[]): Message[] {
  const sections = new Map<string, string>();
  const tools = new Map<string, NonNullable<SystemMessage["toolsAdded"]>[number]>();
  const texts: string[] = [];
  for (const message of messages) {
    if (message.role !== "system") continue;
    const { content } = message;
    texts.push(...(typeof content === "string" ? [content] : content.map((block) => block.text)));
    for (const [name, text] of Object.entries(message.sections ?? {})) {
      if (text === null) sections.delete(name);
      else sections.set(name, text);
    }
    for (const tool of message.toolsRemoved ?? []) tools.delete(tool.name);
    for (const tool of message.toolsAdded ?? []) tools.set(tool.name, tool);
  }
  const prompt: SystemMessage = {
    role: "system",
    content: texts.filter(Boolean).join("\n\n"),
    sections: Object.fromEntries(sections),
    toolsAdded: [...tools.values()],
    timestamp: 0,
  };
  return [prompt, ...messages.filter((message) => message.role !== "system")];
}

/** pi leaves out another model's thinking, with the signatures and ids that each provider ties to it. */
function withoutThinking(message: Message, recordedAt: Set<number>): Message {
  const isRecorded = message.role === "assistant" && recordedAt.has(message.timestamp);
  return isRecorded ? { ...message, provider: "hx", model: "hx" } : message;
}

/** What was said, in a form that is the same for every provider. */
function outline(messages: Message[]): unknown[] {
  const said = messages.filter((message) => message.role !== "system");
  return said.map((message) => {
    if (message.role !== "assistant") {
      return { role: message.role, said: "content" in message ? message.content : "summary" in message && message.summary };
    }
    const words = message.content.filter((block) => block.type !== "thinking");
    return {
      role: message.role,
      said: words.map((block) => (block.type === "text" ? block.text : [block.name, block.arguments])),
      thought: words.length < message.content.length,
    };
  });
}

/** pi starts a turn only for a new message, so one is sent and then kept out of every request. */
export function registerResume(pi: ExtensionAPI): void {
  pi.registerCommand(RESUME_MARKER, {
    description: "Go on from the end of the session",
    handler: (args) => {
      const keepsPrompt = args.includes("keep-prompt");
      const dropsThinking = args.includes("drop-thinking");
      let recordedAt: Set<number> | undefined;
      if (keepsPrompt) keepRecordedPrompt(pi);
      pi.on("context_with_system", (event, ctx) => {
        let messages = event.messages.filter((it) => it.role !== "custom" || it.customType !== RESUME_MARKER);
        if (!recordedAt) tell(ctx, "history", outline(messages));
        const recorded = (recordedAt ??= new Set(messages.map((message) => message.timestamp)));
        if (dropsThinking) messages = messages.map((message) => withoutThinking(message, recorded));
        const isPromptInPlace = keepsPrompt && !dropsThinking && messages[0]?.role === "system";
        return { messages: isPromptInPlace ? messages : withOneSystemPrompt(messages) };
      });
      pi.sendMessage({ customType: RESUME_MARKER, content: "", display: false }, { triggerTurn: true });
      return Promise.resolve();
    },
  });
}
