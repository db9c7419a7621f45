//! `--last` and `--when`: a recording that keeps only its recent past, for the launcher and the agent alike.
//!
//! The agent cuts the recording into short windows, called slices. Each has its own tables and coverage, but all count
//! their times from the recording's start. A [`Ring`] keeps the newest, and [`Recent`] joins them into one window.

mod limiter;
mod notes;
mod recent;
mod ring;
#[cfg(test)]
mod tests;

pub use limiter::Limiter;
pub(crate) use notes::wording;
pub use recent::{Recent, SHORTFALL};
pub use ring::Ring;

use crate::analysis::figure;
use crate::model::Nanos;
use crate::options::Rolling;
use crate::wire::Firings;

/// What a rolling recording does, as `keeping the last 5 min, to be written when span>500ms`.
pub fn describe_plan(rolling: &Rolling) -> String {
    let keeping = format!("keeping the last {}", figure::time(rolling.last.into()));
    match rolling.conditions.is_empty() {
        true => keeping,
        false => format!("{keeping}, to be written when {}", rolling.describe_conditions()),
    }
}

/// How often the conditions have held; `None` if there are none.
pub fn describe_firings(rolling: &Rolling, firings: &Firings) -> Option<String> {
    let conditions = Some(rolling.describe_conditions()).filter(|text| !text.is_empty())?;
    let fired = format!("{conditions} fired {}", figure::counted(firings.fired, "time"));
    Some(match (firings.fired, firings.suppressed) {
        (0, _) => format!("{conditions} never fired"),
        (_, 0) => fired,
        (_, more) => format!("{fired}; the rate limit suppressed {} more", figure::count(more)),
    })
}

/// The local time of a moment since the Unix epoch, to the millisecond.
pub fn local_time(moment: Nanos) -> String {
    let instant = jiff::Timestamp::from_nanosecond(moment.0.into()).unwrap_or_default();
    instant.to_zoned(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S%.3f").to_string()
}
