//! Decides which spans that no sample is in get a marker of their own: all while they are few, and else the slow ones.

use rustc_hash::FxHashMap;

use super::SECOND;
use crate::spans::TextId;
use crate::spans::record::SpanRecord;

/// The markers that are allowed at once, and in each second: for one name, and for all.
const PER_NAME: Allowance = Allowance { burst: 2000.0, per_second: 30.0 };
const IN_ALL: Allowance = Allowance { burst: 10_000.0, per_second: 100.0 };
/// The same for slow spans, on top.
const SLOW_PER_NAME: Allowance = Allowance { burst: 500.0, per_second: 20.0 };
const SLOW_IN_ALL: Allowance = Allowance { burst: 2000.0, per_second: 50.0 };
/// The rates fall in proportion to a window's age past this, so that its markers grow only with the logarithm of time.
const FULL_RATE_FOR: f64 = 60.0;
/// The share of a name's spans that are slow, and by how much one span moves the estimate of where that begins.
const SLOW_SHARE: f32 = 0.02;
const STEP: f32 = 0.1;
const MAX_NAMES: usize = 1 << 14;

#[derive(Clone, Copy)]
struct Allowance {
    burst: f64,
    per_second: f64,
}

/// A token bucket, as the paced time up to which its markers have been spent.
#[derive(Clone, Copy)]
struct Spent(f64);

impl Spent {
    const NOTHING: Spent = Spent(f64::MIN);

    /// What it is after one more marker, if that is allowed.
    fn after_one(self, allowance: Allowance, time: f64) -> Option<Spent> {
        let spent = self.0.max(time - allowance.burst / allowance.per_second) + 1.0 / allowance.per_second;
        (spent <= time).then_some(Spent(spent))
    }
}

struct OfName {
    /// For any span, and for a slow one.
    spent: [Spent; 2],
    slow_from: f32,
}

/// The allowances of a window.
pub struct Retention {
    names: FxHashMap<TextId, OfName>,
    spent: [Spent; 2],
    window_start: u64,
    /// The window's seconds, which pass ever more slowly.
    time: f64,
}

impl Retention {
    /// For a window that begins.
    pub fn new(now: u64) -> Retention {
        Retention { names: FxHashMap::default(), spent: [Spent::NOTHING; 2], window_start: now, time: 0.0 }
    }

    /// Lets time pass.
    pub fn advance(&mut self, now: u64) {
        let age = now.saturating_sub(self.window_start) as f64 / SECOND as f64;
        self.time =
            if age > FULL_RATE_FOR { FULL_RATE_FOR * (1.0 + libm::log(age / FULL_RATE_FOR)) } else { age };
        if self.names.len() > MAX_NAMES {
            self.names.clear();
        }
    }

    /// Whether a span is to have a marker. Unless there is `ample_room`, only a slow one can.
    pub fn keeps(&mut self, span: &SpanRecord, ample_room: bool) -> bool {
        let duration = (span.end.saturating_sub(span.start) + span.queued).max(1) as f32;
        let name =
            self.names.entry(span.name).or_insert(OfName { spent: [Spent::NOTHING; 2], slow_from: duration });
        let is_slow = duration > name.slow_from;
        name.slow_from *= 1.0 + STEP * (f32::from(u8::from(is_slow)) - SLOW_SHARE);
        let classes = [(ample_room, PER_NAME, IN_ALL), (is_slow, SLOW_PER_NAME, SLOW_IN_ALL)];
        classes.into_iter().enumerate().any(|(class, (applies, per_name, in_all))| {
            let own = applies.then(|| name.spent[class].after_one(per_name, self.time)).flatten();
            let both = own.and_then(|own| Some((own, self.spent[class].after_one(in_all, self.time)?)));
            both.map(|both| (name.spent[class], self.spent[class]) = both).is_some()
        })
    }
}
