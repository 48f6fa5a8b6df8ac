// What some servers need of a request, or leave out of a response. Each function changes its argument.

interface ChatMessage {
  role: string;
  content?: string | { type: string; text?: string }[] | null;
  tool_calls?: unknown[];
}

interface GeminiPayload {
  model: string;
  contents: { parts: { functionCall?: unknown; thoughtSignature?: string }[] }[];
}

/** The words that pi itself uses under `requiresAssistantAfterToolResult`. */
const AFTER_TOOL_RESULTS = "I have processed the tool results.";

function joined(first: ChatMessage["content"], second: ChatMessage["content"]): ChatMessage["content"] {
  if (!Array.isArray(first) && !Array.isArray(second)) return [first, second].filter(Boolean).join("\n\n");
  return [first, second].flatMap((content) => (Array.isArray(content) ? content : { type: "text", text: content ?? "" }));
}

/** Some chat templates want the user and the assistant to take turns, and count no tool call as a turn. */
export function alternateRoles(payload: unknown): void {
  const chat = payload as { messages?: ChatMessage[] };
  if (!chat.messages) return;
  const messages: ChatMessage[] = [];
  for (const message of chat.messages) {
    const last = messages.at(-1);
    if (last?.role === "tool" && message.role === "user") {
      messages.push({ role: "assistant", content: AFTER_TOOL_RESULTS }, message);
    } else if (last?.role === message.role && last.role !== "tool" && !last.tool_calls) {
      messages[messages.length - 1] = { ...message, content: joined(last.content, message.content) };
    } else {
      messages.push(message);
    }
  }
  chat.messages = messages;
}

/** From version 3 on, Gemini refuses a call that it has not signed, unless it bears this mark. */
export function signCalls(payload: unknown): void {
  const { model, contents } = payload as GeminiPayload;
  if (!/gemini-(?![12]\.)/.test(model)) return;
  for (const { parts } of contents) {
    const firstCall = parts.find((part) => part.functionCall);
    if (firstCall) firstCall.thoughtSignature ??= "skip_thought_signature_validator";
  }
}

/** Without ids of their own, parallel calls get each other's results. Mistral's templates want nine characters. */
export function giveCallsIds(calls: { id: string }[]): void {
  for (const call of calls) call.id ||= crypto.randomUUID().slice(-9);
}
