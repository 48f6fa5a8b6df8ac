//! Rows on what a verdict costs in tokens, against a model that keeps a prompt cache as Anthropic's does.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use hx_scripted_model::{Reply, Request};

use crate::measure::*;
use crate::support::sandbox::Sandbox;
use crate::support::scripts::GUIDANCE;
use crate::support::*;

const TURNS: usize = 50;
const ANCHOR: usize = 40;
const WHOLE_RERUNS: f64 = 40.0;
const EXPERIMENTS: usize = 5;
/// USD for a million tokens of input, output, cache reads and cache writes.
const PRICES: &str = "3,15,0.3,3.75";
const BYTES_A_TOKEN: usize = 4;

/// The hash of each start of a conversation that has been sent.
#[derive(Clone, Default)]
struct Cache(Arc<Mutex<HashSet<u64>>>);

impl Cache {
    fn bill(&self, request: &Request, reply: Reply) -> Reply {
        let (mut known, mut prefix) = (self.0.lock().unwrap(), DefaultHasher::new());
        let (mut read, mut written) = (0, 0);
        let messages = request.body["messages"].as_array().unwrap();
        for part in [&request.body["tools"]].into_iter().chain(messages).map(ToString::to_string) {
            part.hash(&mut prefix);
            let is_new = known.insert(prefix.finish());
            *(if is_new { &mut written } else { &mut read }) += part.len() / BYTES_A_TOKEN;
        }
        reply.using_input_tokens(0).using_cache(read, written)
    }
}

/// Each turn reads about 1,000 tokens. The turn after the anchor decides the check.
fn act(request: &Request, random: &Mutex<fastrand::Rng>) -> Reply {
    let pass_rate = if request.mentions(GUIDANCE) { 0.9 } else { 0.1 };
    match request.turn() {
        ANCHOR if random.lock().unwrap().f64() < pass_rate => bash("touch passed; seq 1000"),
        turn if turn + 1 < TURNS => bash("seq 1000"),
        _ => done(),
    }
}

pub fn rows() {
    let (cache, random) = (Cache::default(), Mutex::new(fastrand::Rng::with_seed(1)));
    let models_cache = cache.clone();
    let sandbox = Sandbox::new(serve(move |request| models_cache.bill(request, act(request, &random))));
    let record = || read_json(sandbox.record(&format!("--env HX_MODEL_PRICE={PRICES}")).join("result.json"));
    // A rerun finds its system prompt and its task in the cache.
    record();
    sandbox.sh("rm -f passed");
    let rerun = record()["data"]["costUsd"].as_f64().unwrap();

    let flags = "--max-samples 20 --check 'test -f passed' --expect check-improves";
    let replay = || {
        // The recording's own entries have expired by then.
        cache.0.lock().unwrap().clear();
        let replay = sandbox.json(&format!("replay last --anchor turn:{ANCHOR} --message '{GUIDANCE}' {flags}"), 0);
        sandbox.model.take_requests();
        replay["spent"]["costUsd"].as_f64().unwrap()
    };
    let mean = (0..EXPERIMENTS).map(|_| replay()).sum::<f64>() / EXPERIMENTS as f64;
    let measure = format!("Tokens to a verdict on 10% → 90% at turn {ANCHOR} of {TURNS}, priced with a cache");
    ratio_row(&measure, "20 + 20 whole reruns", [mean, WHOLE_RERUNS * rerun], "USD", 0.2);
}
