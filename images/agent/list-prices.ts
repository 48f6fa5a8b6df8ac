// Prints the built-in prices as {"provider/id": cost}. Runs in the image's build.
// They are pi's catalogue, and more-prices.json for the models that only the pinned Claude Code prices.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

interface Model {
  id: string;
  provider: string;
  type?: string;
  cost?: unknown;
}

const folder = "node_modules/@earendil-works/pi-ai/dist/providers/data";
const prices = JSON.parse(readFileSync("more-prices.json", "utf8")) as Record<string, unknown>;
for (const file of readdirSync(folder).filter((name) => /^[^.].*\.json$/.test(name))) {
  const byApi = JSON.parse(readFileSync(join(folder, file), "utf8")) as Record<string, Record<string, Model>>;
  for (const model of Object.values(byApi).flatMap((models) => Object.values(models))) {
    if ((model.type ?? "chat") === "chat") prices[`${model.provider}/${model.id}`] = model.cost;
  }
}
console.log(JSON.stringify(prices));
