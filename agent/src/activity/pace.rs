//! How many markers and readings a recording gets, so that one of hours stays small and never runs out of room.

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;

/// The spacing is this fraction of the recording's age, within the bounds.
const MARKERS_PER_AGE: u64 = 600;
const LEAST_SPACING: u64 = 10 * MILLISECOND;
const USUAL_MOST_SPACING: u64 = 2 * SECOND;
/// Four times what a marker of every kind and a reading of every counter take. If that much is spent in each
/// spacing, scarce room shrinks with the fourth root of the age.
const BYTES_PER_SPACING: u64 = 8 << 10;

/// The nanoseconds from one marker of a kind to the next, on average, in a recording of this age.
pub fn spacing(age: u64, scarce_room: Option<usize>) -> u64 {
    let by_room = scarce_room.map_or(0, |room| age / (room as u64 / BYTES_PER_SPACING).max(1));
    (age / MARKERS_PER_AGE).clamp(LEAST_SPACING, USUAL_MOST_SPACING).max(by_room)
}

/// Says when something is due again.
#[derive(Default)]
pub struct Timer {
    last: Option<u64>,
}

impl Timer {
    /// A timer that was due at this time.
    pub fn since(time: u64) -> Timer {
        Timer { last: Some(time) }
    }

    /// Whether the interval has passed, or it is `forced`. If so, it begins again.
    pub fn is_due(&mut self, now: u64, interval: u64, forced: bool) -> bool {
        let is_due = forced || self.last.is_none_or(|last| now.saturating_sub(last) >= interval);
        if is_due {
            self.last = Some(now);
        }
        is_due
    }
}

/// Lets markers through at one for each spacing, and in bursts after a quiet time.
pub struct TokenBucket {
    tokens: f64,
    filled: u64,
}

impl TokenBucket {
    const BURST: f64 = 64.0;

    pub fn full(now: u64) -> TokenBucket {
        TokenBucket { tokens: Self::BURST, filled: now }
    }

    /// Adds the tokens of the time since the last call. Scarce room allows no burst.
    pub fn refill(&mut self, now: u64, spacing: u64) {
        let most = if spacing > USUAL_MOST_SPACING { 1.0 } else { Self::BURST };
        self.tokens = most.min(self.tokens + now.saturating_sub(self.filled) as f64 / spacing as f64);
        self.filled = now;
    }

    /// Pays for this many markers if it has any token. The debt is paid off first.
    pub fn take(&mut self, markers: usize) -> bool {
        let has_token = self.tokens >= 1.0;
        if has_token {
            self.tokens -= markers as f64;
        }
        has_token
    }
}
