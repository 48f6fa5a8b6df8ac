// On the restricted network the model is reached through the gateway. pi shapes its requests by the model's
// address, so it keeps the true one, and only the sending is turned aside.

export function sendModelCallsToTheGateway(): void {
  const { HX_MODEL_ORIGIN: origin, HX_GATEWAY_URL: gateway } = process.env;
  if (!origin || !gateway) return;
  const [model, direct] = [new URL(origin).origin, globalThis.fetch];
  globalThis.fetch = (input, options) => {
    const url = URL.parse(input instanceof Request ? input.url : input.toString());
    if (url?.origin !== model) return direct(input, options);
    const turned = gateway + url.pathname + url.search;
    return direct(input instanceof Request ? new Request(turned, input) : turned, options);
  };
}
