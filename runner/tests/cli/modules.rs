use std::path::Path;

use crate::support::*;

#[test]
fn modules_depend_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let index = read(source.join("lib.rs"));
    let order = Vec::from_iter(index.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')));
    assert_eq!(order.last(), Some(&"cli"));
    for (place, module) in order.iter().enumerate() {
        let later = order[place + 1..].join("|");
        // Tests may reach across, for their helpers.
        let files = format!("$(find {module} {module}.rs -name '*.rs' ! -name tests.rs 2>/dev/null)");
        let uses = format!(
            r"for file in {files}; do sed '/^#.cfg(test)/,$d' $file | grep -E 'crate::(\{{[^}}]*)?\b({later})(::|[,;}}])' | sed s,^,$file:,; done"
        );
        assert_eq!(if later.is_empty() { String::new() } else { sh(&source, &uses) }, "");
    }
}
