//! `make bench`: what hx adds to the work that has to be done anyway. `ROWS="start diff"` runs only those groups,
//! and `ROWS=power` prints the table on sample sizes instead.

#[path = "../../tests/support/mod.rs"]
mod support;

mod agents;
mod cases;
mod checkpoints;
mod containers;
mod gateway;
mod grading;
mod hook;
mod learning;
mod measure;
mod power;
mod sessions;
mod spending;
mod starts;
mod storage;
mod stored;
mod turns;
mod workspace;

const GROUPS: [(&str, fn()); 23] = [
    ("start", containers::start),
    ("agents", agents::start),
    ("turns", turns::rows),
    ("checkpoints", checkpoints::rows),
    ("hook", hook::rows),
    ("storage", storage::space),
    ("samples", starts::samples),
    ("init", starts::init),
    ("run", containers::agent_run),
    ("workspace", workspace::start),
    ("replay", containers::replay),
    ("grading", grading::rows),
    ("requests", containers::requests),
    ("tokens", spending::rows),
    ("gateway", gateway::rows),
    ("diff", stored::diff),
    ("memory", containers::memory),
    ("statistics", stored::statistics),
    ("list", stored::list),
    ("cases", cases::rows),
    ("suite", starts::suite),
    ("learn", learning::rows),
    ("image", containers::image_size),
];

fn main() {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    if chosen == ["power"] {
        return power::table();
    }
    assert!(
        chosen.iter().all(|name| GROUPS.iter().any(|it| it.0 == name)),
        "the groups are {:?}",
        GROUPS.map(|it| it.0)
    );
    println!("| Measure | hx | Against | Ratio | Target | Holds |\n| --- | --- | --- | --- | --- | --- |");
    for (name, rows) in GROUPS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name)) {
        eprintln!("The group `{name}` took {:.0} s.", measure::seconds(rows));
    }
}
