//! Packs the image's build context into the binary, so that an installed hx can build its own image.

use std::error::Error;
use std::fs::File;
use std::path::Path;

/// The same files as `.dockerignore` lets through.
const CONTEXT: [&str; 7] =
    ["Cargo.toml", "Cargo.lock", "Containerfile", "entrypoint", "images/agent", "images/team-skills", "skills"];

/// Names a static entrypoint for Linux on this build's processor. `make dist` sets it.
const ENTRYPOINT: &str = "HX_SHIPPED_ENTRYPOINT";

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&std::env::var("CARGO_MANIFEST_DIR")?).join("..");
    let mut tar = tar::Builder::new(File::create(Path::new(&std::env::var("OUT_DIR")?).join("context.tar"))?);
    tar.mode(tar::HeaderMode::Deterministic);
    for name in CONTEXT {
        println!("cargo::rerun-if-changed=../{name}");
        let mut walk = ignore::WalkBuilder::new(root.join(name));
        walk.standard_filters(false).sort_by_file_path(Path::cmp);
        for entry in
            walk.filter_entry(|entry| entry.file_name() != "tests" && entry.file_name() != "node_modules").build()
        {
            let path = entry?.into_path();
            tar.append_path_with_name(&path, path.strip_prefix(&root)?)?;
        }
    }
    println!("cargo::rerun-if-env-changed={ENTRYPOINT}");
    if let Ok(program) = std::env::var(ENTRYPOINT) {
        println!("cargo::rerun-if-changed={program}");
        tar.append_path_with_name(program, "images/agent/shipped/hx-entrypoint")?;
    }
    Ok(tar.finish()?)
}
