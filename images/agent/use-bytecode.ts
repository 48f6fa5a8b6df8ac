// Runs before pi. Bun keeps compiled bytecode in a folder named after the uid, so the image's copy is linked into it.
import { readdirSync, symlinkSync } from "node:fs";
import { enableCompileCache, getCompileCacheDir } from "node:module";

const WARM = "/opt/hx/cache/bytecode";

enableCompileCache("/tmp/hx-bytecode");
try {
  const own = getCompileCacheDir();
  if (own) for (const name of readdirSync(WARM)) symlinkSync(`${WARM}/${name}`, `${own}/${name}`);
} catch {
  // An earlier start made the links, or the image is still being built. pi works without them.
}
