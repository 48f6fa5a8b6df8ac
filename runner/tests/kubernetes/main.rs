//! What only a cluster can do to a run. `make test-k8s` runs these one at a time, since they share an API server.

#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::sandbox::*;
use support::scripts::*;
use support::*;

const SECRET: &str = "made-up-secret-for-a-test";

fn get(kind: &str, sandbox: &Sandbox) -> Value {
    let list = engine(&format!("get {kind} --output json --selector {}", sandbox.selector()));
    serde_json::from_str::<Value>(&list).unwrap()["items"][0].take()
}

#[test]
fn a_run_outlasts_a_restart_of_the_api_server() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    let hx = sandbox.start("agent run --prompt 'do the task' --json");
    sandbox.wait_for_a_round();
    succeed(&mut Command::new(std::env::var("HX_TEST_RESTART_API_SERVER").unwrap()));
    gate.open();
    let result = hx.ends_with(0).json();
    assert_whole_trace(&sandbox.run_dir(&result));
    assert_eq!(result["data"]["rounds"], sandbox.model.take_requests().len());
    sandbox.assert_clean();
}

#[test]
fn only_what_changed_comes_back_from_a_pod() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    sandbox.sh("git init -q; mkdir web; head -c 3MB /dev/urandom > web/blob; git add .; git commit -qm first");
    let hx = sandbox.start("agent run --prompt 'do the task' --cwd web");
    let run = sandbox.home.join("runs").join(sandbox.wait_for_a_round());
    assert_contains(&sandbox.hx("run diff last", 0).stdout, "b/web/progress.txt");
    assert!(megabytes(&run.join("checkpoints")) < 0.5);
    gate.open();
    hx.ends_with(0);
    assert_eq!(stored_files(&run), "web/blob\nweb/progress.txt\n");

    let replay = sandbox.json("replay last --anchor turn:1 --samples 1 --out ../replay", 0);
    assert_eq!(replay["fidelity"]["tree"]["matches"], true);
    assert!(megabytes(&sample_dirs(&replay, "control")[0]) < 0.5);
    sandbox.assert_clean();
}

#[test]
fn a_deleted_sample_is_retried_by_hx_and_not_by_the_cluster() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model_for_a_replay());
    sandbox.record("");
    let hx = sandbox.start(&format!("replay last {PATCH} --samples 1 --json"));
    wait_until("only the patched sample is left", || {
        sandbox.model.take_requests().iter().any(|request| request.turn() > 1)
            && sandbox.containers().lines().count() == 3
    });
    engine(&format!("delete pods --selector {}", sandbox.selector()));
    gate.open();
    let arms = &hx.ends_with(0).json()["arms"];
    let counts = ["control", "patched"]
        .map(|arm| json!([arms[arm]["retried"], arms[arm]["lost"], arms[arm]["samples"][0]["err"]]));
    assert_eq!(counts, [json!([0, 0, 0]), json!([1, 0, 0])]);
    sandbox.assert_clean();
}

#[test]
fn the_default_pod_is_restricted_and_its_job_owns_its_secret() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    let settings = json!({
        "nodeSelector": {"pool": "none"}, "serviceAccount": "agents", "imagePullSecrets": ["login"],
        "tolerations": [{"key": "spot", "operator": "Exists"}], "startTimeoutSec": 6,
        "annotations": {"karpenter.sh/do-not-disrupt": "true"},
    });
    sandbox.environment("picky", json!({"network": "bridge", "kubernetes": settings}));
    let hx = sandbox.start(&format!("agent run --prompt 'do the task' --environment picky --env GH_TOKEN={SECRET}"));
    wait_until("the Secret exists", || sandbox.containers().contains("secret/"));
    let (job, secret) = (get("jobs", &sandbox), get("secrets", &sandbox));
    hx.ends_with(10).complains("didn't match Pod's node affinity/selector");

    assert!(!job.to_string().contains(SECRET) && !job.to_string().contains("hostPath"));
    assert!(secret["data"]["GH_TOKEN"].is_string());
    assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], job["metadata"]["uid"]);
    let (spec, pod) = (&job["spec"], &job["spec"]["template"]["spec"]);
    assert!(spec["activeDeadlineSeconds"].is_number() && spec["ttlSecondsAfterFinished"].is_number());
    assert_eq!(
        json!([
            spec["backoffLimit"],
            pod["restartPolicy"],
            pod["automountServiceAccountToken"],
            pod["securityContext"]["runAsUser"]
        ]),
        json!([0, "Never", false, 1000])
    );
    assert_eq!(
        json!([
            pod["serviceAccountName"],
            pod["imagePullSecrets"],
            pod["tolerations"],
            pod["containers"][0]["resources"]["limits"]
        ]),
        json!(["agents", [{"name": "login"}], settings["tolerations"], {"cpu": "2", "memory": "1Gi"}])
    );
    assert_eq!(spec["template"]["metadata"]["annotations"], settings["annotations"]);
    assert_eq!(pod["containers"][0]["imagePullPolicy"], "Never", "from the default environment");
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "default-pod"}, "spec": pod});
    std::fs::write(sandbox.path("pod.json"), pod.to_string()).unwrap();
    let dry_run =
        format!("create --namespace hx-restricted --dry-run=server --filename {}", sandbox.path("pod.json").display());
    assert_contains(&engine(&dry_run), "created (server dry run)");
    sandbox.assert_clean();
}

#[test]
fn a_refusal_comes_in_the_clusters_own_words() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    let refused = |namespace: &str| {
        sandbox.environment("other", json!({"kubernetes": {"namespace": namespace, "startTimeoutSec": 4}}));
        sandbox.hx("agent run --prompt 'do the task' --environment other", 10)
    };
    refused("default").complains("cannot list resource \"jobs\"").complains("role.yaml");
    // The host's network is beyond the restricted level, which also shows that the namespace enforces it.
    refused("hx-restricted").complains("violates PodSecurity");

    engine("create quota none --hard pods=0");
    let full = json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}});
    engine(&format!("patch quota none --subresource status --type merge --patch '{full}'"));
    let printed = refused("hx-test");
    engine("delete quota none");
    printed.complains("exceeded quota");
    assert_eq!(engine("get jobs --all-namespaces --output name"), "");
    sandbox.assert_clean();
}

#[test]
fn a_pod_that_still_waits_can_be_cancelled_or_deleted() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    sandbox.environment("picky", json!({"kubernetes": {"nodeSelector": {"pool": "none"}}}));
    let waiting = || {
        let hx = sandbox.start("agent run --prompt 'do the task' --environment picky");
        wait_until("hx has seen the pod", || hx.stderr().contains("waiting for the cluster"));
        hx
    };
    let hx = waiting();
    engine(&format!("delete pods --selector {}", sandbox.selector()));
    hx.ends_with(10).complains("the pod was deleted");

    let hx = waiting();
    assert_eq!(sandbox.json("run cancel last", 0)["err"], 4);
    hx.ends_with(10).complains("cancelled before the container started");
    sandbox.assert_clean();
}

#[test]
fn a_proxy_is_left_out_where_it_should_be_and_a_failed_pull_is_waited_for() {
    let sandbox = Sandbox::new(by_turn(vec![done()])).var("HTTPS_PROXY", "http://127.0.0.1:1");
    sandbox.environment("pulling", json!({"kubernetes": {"imagePullPolicy": "IfNotPresent"}}));
    let hx = sandbox.start("agent run --prompt task --environment pulling --image 127.0.0.1:1/late");
    wait_until("the pull has failed", || hx.stderr().contains("waiting for the cluster: ImagePullBackOff"));
    let pod = get("pods", &sandbox)["metadata"]["name"].as_str().unwrap().to_owned();
    // A pod's pull policy cannot be changed, and its image can.
    engine(&format!("set image pod/{pod} *={}", image()));
    hx.ends_with(0);
    sandbox.assert_clean();
}

#[test]
fn the_restricted_network_is_refused_with_its_reason() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    sandbox.hx("agent run --prompt task --network restricted", 2).complains("cannot prove that the cluster enforces");
    sandbox.assert_clean();
}
