//! The windows that wait for one server, and the thread that sends them in order.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;

use super::endpoint::{Answer, Endpoint, REQUEST_TIMEOUT};
use crate::console;

const MAX_BYTES: usize = 64 << 20;
const MAX_WINDOWS: usize = 3600;
const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// How long the end of a recording waits for a server that takes nothing: one timeout, and a retry.
const DRAIN_TIMEOUT: Duration = REQUEST_TIMEOUT.saturating_add(Duration::from_secs(5));

/// A window's request bodies.
type Window = Vec<Vec<u8>>;

/// What became of the windows.
#[derive(Clone, Default)]
pub struct Tally {
    pub sent: u64,
    pub dropped: u64,
    /// Why the last attempt that failed did.
    pub last_failure: String,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Window>,
    /// Whether the sender has a window that is no longer among those waiting.
    is_sending: bool,
    /// When the recording ended, or after that when the server last took a request.
    draining_since: Option<Instant>,
    tally: Tally,
}

impl State {
    /// Adds a window, and drops the oldest until the rest fit. Says how many that was.
    fn add(&mut self, window: Window) -> u64 {
        let size = |window: &Window| window.iter().map(Vec::len).sum::<usize>();
        self.waiting.push_back(window);
        let (mut bytes, mut dropped) = (self.waiting.iter().map(size).sum::<usize>(), 0);
        while self.waiting.len() > MAX_WINDOWS || bytes > MAX_BYTES && self.waiting.len() > 1 {
            bytes -= self.waiting.pop_front().as_ref().map_or(0, size);
            dropped += 1;
        }
        self.tally.dropped += dropped;
        dropped
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    fn wait(&self, limit: Duration, until: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let result = self.changed.wait_timeout_while(self.lock(), limit, |state| !until(state));
        result.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// A bounded queue in front of a server.
pub struct Queue {
    /// The server's name, for messages.
    pub server: String,
    shared: Arc<Shared>,
}

impl Queue {
    /// Starts the thread that sends. It ends with the process, since a request cannot be interrupted.
    pub fn start(endpoint: Endpoint) -> anyhow::Result<Queue> {
        let queue = Queue { server: endpoint.name.clone(), shared: Arc::default() };
        let sender = Sender { endpoint, shared: queue.shared.clone(), last_warning: None };
        std::thread::Builder::new()
            .spawn(|| sender.run())
            .context("cannot start a thread to send windows")?;
        Ok(queue)
    }

    /// Queues a window, or counts one that could not be encoded. It never waits for the server.
    pub fn push(&self, window: io::Result<Window>) {
        let (now, all) = self.shared.change(|state| match window {
            Ok(window) if window.is_empty() => (0, 0),
            Ok(window) => (state.add(window), state.tally.dropped),
            Err(error) => {
                state.tally = Tally {
                    dropped: state.tally.dropped + 1,
                    last_failure: error.to_string(),
                    ..state.tally
                };
                (0, 0)
            }
        });
        if now > 0 && (all == now || all.is_power_of_two()) {
            console::warn(format_args!(
                "the queue for {} is full; {all} windows dropped so far",
                self.server
            ));
        }
    }

    /// Says that the recording has ended, which cuts a long backoff short.
    pub fn close(&self) {
        self.shared.change(|state| state.draining_since = Some(Instant::now()));
    }

    /// Waits until the queue is empty or the server has taken nothing for a while.
    pub fn drain(self) -> Tally {
        let is_empty = |state: &State| state.waiting.is_empty() && !state.is_sending;
        let time_left = |state: &State| {
            DRAIN_TIMEOUT.saturating_sub(state.draining_since.map_or(DRAIN_TIMEOUT, |since| since.elapsed()))
        };
        loop {
            let left = time_left(&self.shared.lock());
            let state = self.shared.wait(left, is_empty);
            if is_empty(&state) || time_left(&state).is_zero() {
                let unsent = state.waiting.len() as u64 + u64::from(state.is_sending);
                return Tally { dropped: state.tally.dropped + unsent, ..state.tally.clone() };
            }
        }
    }
}

struct Sender {
    endpoint: Endpoint,
    shared: Arc<Shared>,
    /// The kind of failure that the user was last told of, until a request works again.
    last_warning: Option<&'static str>,
}

impl Sender {
    fn run(mut self) {
        loop {
            let mut state = self.shared.wait(MAX_BACKOFF, |state| !state.waiting.is_empty());
            let Some(window) = state.waiting.pop_front() else { continue };
            state.is_sending = true;
            drop(state);
            let rejected = window.iter().filter(|body| !self.deliver(body)).count();
            self.shared.change(|state| {
                state.is_sending = false;
                *if rejected == 0 { &mut state.tally.sent } else { &mut state.tally.dropped } += 1;
            });
        }
    }

    /// Sends a request until the server takes or rejects it, and says whether it was taken.
    fn deliver(&mut self, body: &[u8]) -> bool {
        let mut backoff = INITIAL_BACKOFF;
        loop {
            match self.endpoint.post(body) {
                Answer::Accepted => break,
                Answer::Rejected(reason) => {
                    self.warn_once(reason, "windows that it rejects are dropped");
                    return false;
                }
                Answer::Retry(reason, retry_after) => {
                    self.warn_once(reason, "windows are queued until it takes them");
                    self.back_off(backoff, retry_after.unwrap_or_default().min(MAX_RETRY_AFTER));
                    backoff = (backoff * 2).min(MAX_BACKOFF);
                }
            }
        }
        if self.last_warning.take().is_some() {
            console::note(format_args!("{} takes windows again", self.endpoint.name));
        }
        self.shared.change(|state| state.draining_since = state.draining_since.map(|_| Instant::now()));
        true
    }

    /// Waits as long as the server asked, and at least a random half to whole of the backoff, so that a
    /// fleet does not come back in step.
    fn back_off(&self, backoff: Duration, asked: Duration) {
        let random = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        let least = asked.max(INITIAL_BACKOFF / 2);
        std::thread::sleep(least);
        let rest = backoff.mul_f64(0.5 + random / 2.0).saturating_sub(least);
        let is_closed =
            self.shared.wait(rest, |state| state.draining_since.is_some()).draining_since.is_some();
        if is_closed {
            std::thread::sleep(rest.min(2 * INITIAL_BACKOFF));
        }
    }

    fn warn_once(&mut self, reason: String, consequence: &'static str) {
        if self.last_warning.replace(consequence) != Some(consequence) {
            console::warn(format_args!("cannot send to {}: {reason}; {consequence}", self.endpoint.name));
        }
        self.shared.lock().tally.last_failure = reason;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_and_counts_its_oldest_windows() {
        let mut state = State::default();
        for number in 0..6 {
            state.add(vec![vec![number], vec![0; MAX_BYTES / 4 - 1]]);
        }
        assert_eq!(state.waiting.iter().map(|window| window[0][0]).collect::<Vec<_>>(), [2, 3, 4, 5]);
        assert_eq!(state.tally.dropped, 2);
    }
}
