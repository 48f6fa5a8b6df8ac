//! Rows on the restricted network's gateway.

use std::sync::{Arc, Barrier};
use std::time::Instant;

use hx_scripted_model::Reply;

use crate::measure::*;
use crate::support::sandbox::{Sandbox, engine};
use crate::support::*;

const STREAMS: usize = 200;
/// For Bun, in the agent's container. Each request holds 20 KB, and says what it is for.
const ASK: &str = r#"const url = (process.env.HX_GATEWAY_URL ? process.env.HX_GATEWAY_URL + "/v1" : process.env.HX_MODEL_BASE_URL) + "/chat/completions";
    const ask = (word) => fetch(url, {method: "POST", body: JSON.stringify({model: "m", stream: true, messages: [{role: "user", content: word + " ".repeat(20000)}]})});"#;
const FIRST_BYTES: &str = r#"const times = [];
    for (let n = 0; n < 501; n++) {
        const started = performance.now(), reader = (await ask("ping" + "ed")).body.getReader();
        await reader.read();
        times.push(performance.now() - started);
        while (!(await reader.read()).done);
    }
    console.log(times.sort((a, b) => a - b)[250]);"#;

pub fn rows() {
    start();
    first_byte();
    memory();
}

fn start() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    let to_first_request = |network: &str| {
        let started = Instant::now();
        sandbox.hx(&format!("agent run --prompt task --network {network}"), 0);
        (sandbox.model.take_requests()[0].arrived - started).as_secs_f64()
    };
    let times = medians(15, [&mut || to_first_request("restricted"), &mut || to_first_request("host")]);
    ratio_row("`hx agent run` to first request, restricted", "the host's network", times, "s", 1.3);
}

fn first_byte() {
    let sandbox = Sandbox::new(serve(|request| match request.turn() {
        0 if request.mentions("pinged") => Reply::text("pong"),
        0 => bash(&format!("bun -e '{ASK} {FIRST_BYTES}'")),
        _ => done(),
    }));
    let milliseconds = |network: &str| {
        sandbox.hx(&format!("agent run --prompt task --network {network}"), 0);
        sandbox.model.take_requests().last().unwrap().last_text().trim().parse::<f64>().unwrap()
    };
    let [through, direct] = medians(3, [&mut || milliseconds("restricted"), &mut || milliseconds("host")]);
    plain_row("What the gateway adds to a request's first byte", (through - direct) * 1000.0, "µs", Some(2000.0));
}

fn memory() {
    let all_have_come = Arc::new(Barrier::new(STREAMS));
    let has_streamed = Arc::new(Barrier::new(2));
    let measured = has_streamed.clone();
    let streams = format!(
        r#"await Promise.all(Array.from({{length: {STREAMS}}}, async () => (await ask("stream" + "ed")).text()))"#
    );
    let sandbox = Sandbox::new(serve(move |request| match request.turn() {
        0 if request.mentions("streamed") => {
            all_have_come.wait();
            Reply::text(&"word ".repeat(200)).in_deltas_of(5).paced(std::time::Duration::from_millis(20))
        }
        0 => bash(&format!("bun -e '{ASK} {streams}'")),
        _ => {
            has_streamed.wait();
            has_streamed.wait();
            done()
        }
    }));
    let hx = sandbox.start("agent run --prompt task --network restricted");
    measured.wait();
    let gateway = engine(&format!("ps --quiet --filter label={} --filter label=hx.gateway", sandbox.selector()));
    let status = engine(&format!("exec {} grep VmHWM /proc/1/status", gateway.trim()));
    measured.wait();
    hx.ends_with(0);
    assert_eq!(sandbox.model.take_requests().len(), STREAMS + 2);
    let kilobytes: f64 = status.split_whitespace().nth(1).unwrap().parse().unwrap();
    plain_row(&format!("The gateway's peak memory with {STREAMS} streams"), kilobytes * 1024.0 / 1e6, "MB", Some(50.0));
}
