//! Machines unlike the developer's: a virtual machine's network, a missing controller, a proxy with its own authority.

use serde_json::json;

use crate::support::sandbox::*;
use crate::support::*;

#[test]
fn a_default_limit_that_the_engine_cannot_set_is_a_warning_and_ones_own_an_error() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    // A runtime that answers as crun does where the cpu controller is not delegated.
    sandbox.sh(r#"real=$(podman info --format '{{.Host.OCIRuntime.Path}}'); cd ..; cat > runtime <<END
#!/bin/sh
for arg; do
  if [ "\$before" = --bundle ] && grep -q '"quota"' "\$arg/config.json"; then
    echo 'the requested cgroup controller \`cpu\` is not available' >&2; exit 1
  fi
  before=\$arg
done
exec $real "\$@"
END
        chmod +x runtime
        { cat "${CONTAINERS_CONF:-/dev/null}"; printf '[engine.runtimes]\n%s = ["%s"]\n' "${real##*/}" "$PWD/runtime"; } > containers.conf"#);
    let conf = sandbox.path("containers.conf");
    let sandbox = sandbox.var("CONTAINERS_CONF", conf.display());
    sandbox.hx("agent run --prompt task", 0).complains("warning: this engine cannot set limits.cpus");
    sandbox.environment("own", json!({"limits": {"cpus": "1"}}));
    sandbox.hx("agent run --prompt task --environment own", 10).complains("delegate that controller");
    sandbox.assert_clean();
}
