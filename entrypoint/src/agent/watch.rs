//! Where a run's time went while it waited for the model, and so whose doing a timeout is.

use std::time::Duration;

use hx_contract::envelope::{EndedBy, StopReason};
use tokio::time::Instant;

#[derive(Default)]
pub struct ProviderWatch {
    first_request: Option<Instant>,
    state: State,
    has_responded: bool,
    /// Spent on calls that failed, and on the waits after them.
    lost: Duration,
    /// Spent on calls that were answered.
    answering: Duration,
    longest_answer: Duration,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Idle,
    Asking {
        since: Instant,
        last_heard: Instant,
    },
    Failed {
        since: Instant,
    },
}

impl ProviderWatch {
    pub fn requested(&mut self, now: Instant) {
        self.first_request.get_or_insert(now);
        if let State::Failed { since } = self.state {
            self.lost += now - since;
        }
        self.state = State::Asking { since: now, last_heard: now };
    }

    /// A piece of a response has come. True for the run's first.
    pub fn heard(&mut self, now: Instant) -> bool {
        if let State::Asking { last_heard, .. } = &mut self.state {
            *last_heard = now;
        }
        !std::mem::replace(&mut self.has_responded, true)
    }

    pub fn answered(&mut self, now: Instant) {
        if let State::Asking { since, .. } = std::mem::take(&mut self.state) {
            self.answering += now - since;
            self.longest_answer = self.longest_answer.max(now - since);
        }
    }

    pub fn failed(&mut self) {
        if let State::Asking { since, .. } = self.state {
            self.state = State::Failed { since };
        }
    }

    /// The time that the provider's trouble cost, if it is over a third of the conversation's. A silence is
    /// trouble only once it is twice as long as any answer took, since a slow model is a working one.
    fn much_lost(&self, now: Instant) -> Option<Duration> {
        let open = match self.state {
            State::Failed { since } => now - since,
            State::Asking { last_heard, .. } if now - last_heard > self.longest_answer * 2 => now - last_heard,
            State::Asking { .. } | State::Idle => Duration::ZERO,
        };
        let lost = self.lost + open;
        (lost > (now - self.first_request?) / 3).then_some(lost)
    }

    /// What to add to the message of a timeout.
    pub fn explain_timeout(&self, now: Instant) -> Option<String> {
        if let Some(lost) = self.much_lost(now) {
            return Some(format!(
                "{:.0}s went on waiting for a model provider that stalled or failed",
                lost.as_secs_f64()
            ));
        }
        let answering = match self.state {
            State::Asking { since, .. } => self.answering + (now - since),
            State::Failed { .. } | State::Idle => self.answering,
        };
        let is_most = answering > (now - self.first_request?) / 2;
        is_most.then(|| format!("the model provider took {:.0}s over its answers", answering.as_secs_f64()))
    }

    /// Before its first response an agent has done nothing. After it, it could have caused any crash.
    pub fn ended_by(&self, reason: StopReason, now: Instant) -> Option<EndedBy> {
        match reason {
            StopReason::ProviderError => Some(EndedBy::Provider),
            StopReason::Timeout if self.much_lost(now).is_some() => Some(EndedBy::Provider),
            StopReason::Refused | StopReason::ContextOverflow => Some(EndedBy::Agent),
            StopReason::Timeout | StopReason::Oom | StopReason::SystemError => {
                self.has_responded.then_some(EndedBy::Agent)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter a second: a request goes out, a piece is heard, it is answered, it fails, or nothing happens.
    fn timeout_after(story: &str) -> Option<EndedBy> {
        let (mut watch, mut now) = (ProviderWatch::default(), Instant::now());
        for step in story.chars() {
            match step {
                'r' => watch.requested(now),
                'h' => drop(watch.heard(now)),
                'a' => watch.answered(now),
                'f' => watch.failed(),
                _ => {}
            }
            now += Duration::from_secs(1);
        }
        watch.ended_by(StopReason::Timeout, now)
    }

    #[test]
    fn a_timeout_is_the_providers_only_if_it_stalled_or_failed_for_long() {
        let (provider, agent) = (Some(EndedBy::Provider), Some(EndedBy::Agent));
        for (what, story, expected) in [
            ("the set-up hung", "..........", None),
            ("no answer ever came", "........r....", provider),
            ("a stall after a good turn", "rha.r.........", provider),
            ("a stall inside an answer", "rha.rh.........", provider),
            ("retries to the end", "rha.rf..rf....", provider),
            ("long retries, and then work", "rf......rha.rha...", provider),
            ("a short retry, and then a long tool", "rf.rha............", agent),
            ("a short stall at the end of a long run", "rha..................r......", agent),
            ("a slow model", "r.......ha.r..........", agent),
            ("one endless answer", "rh.h.h.h.h.h.h.", agent),
        ] {
            assert_eq!(timeout_after(story), expected, "{what}");
        }
    }
}
