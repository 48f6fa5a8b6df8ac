// Runs before pi. Bun keeps compiled bytecode in a folder named after the uid, and follows no link there, so the image's is copied in.
import { constants, copyFileSync, readdirSync } from "node:fs";
import { enableCompileCache, getCompileCacheDir } from "node:module";

const WARM = "/opt/hx/cache/bytecode";

enableCompileCache("/tmp/hx-bytecode");
try {
  const own = getCompileCacheDir();
  if (own) for (const name of readdirSync(WARM)) copyFileSync(`${WARM}/${name}`, `${own}/${name}`, constants.COPYFILE_EXCL);
} catch {
  // An earlier start made the copies, or the image is still being built. pi works without them.
}
