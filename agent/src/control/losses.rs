//! What the last recording lost, kept after it has gone for the `status` or `stop` of whoever began it.

use std::sync::Mutex;

use crate::console::complain;
use crate::sync::lock;

static LAST: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Replaces what is kept.
pub fn remember(losses: Vec<String>) {
    *lock(&LAST) = losses;
}

/// Says why a recording that no launcher waits for is lost, now and when asked.
pub fn tell(cause: String) {
    complain(&format!("{cause}; the application runs on without a profile"));
    remember(vec![cause]);
}

/// What is kept, a sentence each.
pub fn last() -> Vec<String> {
    lock(&LAST).clone()
}
