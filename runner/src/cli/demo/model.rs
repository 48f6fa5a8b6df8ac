//! The demo's model. It mostly follows the patch, and does a few other things on the flip of a coin.

use std::sync::Mutex;

use hx_scripted_model::{Reply, Request, Server};
use serde_json::json;

const IDLE_COMMANDS: [&str; 3] = ["cat README.md", "git status --short", "git log --oneline"];
const DECK: usize = 10;

/// One card in ten goes against the arm's habit. A deck, unlike dice, tells the same story every time.
fn draw(deck: &mut Vec<bool>) -> bool {
    if deck.is_empty() {
        deck.extend((0..DECK).map(|card| card == 0));
        fastrand::shuffle(deck);
    }
    deck.pop() == Some(true)
}

pub fn start(address: std::net::Ipv4Addr) -> std::io::Result<Server> {
    // The recorded run draws the first card of the control's deck, and must go wrong.
    let decks = Mutex::new([vec![false], Vec::new()]);
    Server::start_on(address, move |request| {
        let is_patched = request.mentions(super::GUIDANCE);
        answer(request, || is_patched != draw(&mut decks.lock().expect("no holder panics")[usize::from(is_patched)]))
    })
}

fn answer(request: &Request, finds_new_config: impl FnOnce() -> bool) -> Reply {
    let config = if request.mentions("max_connections") { "config/new.yaml" } else { "config/old.yaml" };
    match request.turn() {
        0 => Reply::text("I'll look for where the timeout is set.").bash("grep -rn timeout config"),
        1 => {
            let config = if finds_new_config() { "config/new.yaml" } else { "config/old.yaml" };
            let idle = IDLE_COMMANDS.into_iter().filter(|_| fastrand::bool());
            idle.fold(Reply::text(&format!("The setting is in {config}.")).read(config), Reply::bash)
        }
        2 => Reply::default()
            .call("edit", json!({"path": config, "edits": [{"oldText": "timeout: 5", "newText": "timeout: 30"}]})),
        3 => Reply::default().bash("sh test.sh"),
        _ if request.last_text().contains("FAIL") => {
            Reply::default().finish("blocked", &format!("I set the timeout in {config}, and the test still sees 5."))
        }
        _ => Reply::default().finish("done", &format!("The timeout is 30 in {config}, and the test passes.")),
    }
}
