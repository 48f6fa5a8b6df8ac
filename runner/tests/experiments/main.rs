//! Treatments, blame, fix and cases in real containers. Their statistics are simulated in `runner/policy`.

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod fixing;
mod gate;
mod grading;
mod learning;
mod loading;
mod mining;
mod projects;
mod reach;
mod spending;
mod tasks;
mod treatments;
mod verdicts;
