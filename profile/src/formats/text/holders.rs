//! The holders of `-e holder` as a table, and deadlocks with their stacks.

use std::io;

use super::sheet::{Cell, Emphasis, Sheet};
use super::tables::{Tables, on_pool, part, without_package};
use crate::analysis::figure::counted;
use crate::analysis::{Activity, Deadlock, Holder, Waiter};

/// A holder's further activities and waiters get a line from this percentage of its weight, up to so many of each.
const NOTABLE: f64 = 20.0;
const MAX_DETAILS: usize = 2;
/// The most deadlocks, threads of each, and frames of each thread that the text has. JSON has more.
const MAX_DEADLOCKS: usize = 3;
const MAX_THREADS: usize = 8;
const MAX_FRAMES: usize = 16;

/// A holder's method and its pool.
pub fn describe_holder(holder: &Holder) -> String {
    holder.method.clone() + &on_pool(&holder.pool)
}

/// What a holder did meanwhile, and then who waited for it, a phrase each.
pub fn describe_holding(holder: &Holder) -> Vec<String> {
    let is_shown = |position, percent| position == 0 || (position < MAX_DETAILS && percent >= NOTABLE);
    let activities = holder.activities.iter().enumerate().filter(|(at, it)| is_shown(*at, it.percent));
    let waiters = holder.waiters.iter().enumerate().filter(|(at, it)| is_shown(*at, it.percent));
    let object = holder.waited_for.as_ref().map(|class| format!(" for {}", without_package(class)));
    let waiting = |Waiter { method, percent }: &Waiter| {
        format!(
            "keeps {} waiting{}{}",
            without_package(method),
            object.as_deref().unwrap_or(""),
            part(*percent)
        )
    };
    let activities = activities.map(|(_, activity)| describe_activity(&holder.method, activity));
    activities.chain(waiters.map(|(_, waiter)| waiting(waiter))).collect()
}

/// `sleeps in remoteCall → pause → LockSupport.parkNanos`. A method of its caller's class goes by its own name.
fn describe_activity(holder: &str, Activity { state, calls, percent }: &Activity) -> String {
    let verb = state.verb();
    let callers = std::iter::once(holder).chain(calls.iter().map(String::as_str));
    let names: Vec<&str> = (callers.zip(calls))
        .map(|(caller, call)| match (caller.rsplit_once('.'), call.rsplit_once('.')) {
            (Some((outer, _)), Some((class, method))) if outer == class => method,
            _ => without_package(call),
        })
        .collect();
    let place = if names.is_empty() { "its own code".to_owned() } else { names.join(" → ") };
    format!("{verb} in {place}{}", part(*percent))
}

impl Tables<'_, '_> {
    /// The heaviest holders, each with lines on what it does and who waits.
    pub fn holders(&mut self, limit: usize) -> io::Result<()> {
        let figures = self.figures;
        let columns = figures.share_columns("HOLDER, WHAT IT DOES MEANWHILE, AND WHO WAITS");
        let beneath = |text: String| {
            let mut row = vec![Cell::from(""); columns.len() - 1];
            row.push(format!("  {text}").into());
            row
        };
        let rows = self.report.holders.iter().take(limit).flat_map(|holder| {
            let first = figures.share_row(holder.share, None, "", describe_holder(holder));
            std::iter::once(first).chain(describe_holding(holder).into_iter().map(beneath))
        });
        self.sheet.table(&columns, rows)
    }
}

impl Sheet<'_> {
    /// Each cycle, with its threads' stacks, leaf first.
    pub(super) fn deadlocks(&mut self, deadlocks: &[Deadlock]) -> io::Result<()> {
        for deadlock in deadlocks.iter().take(MAX_DEADLOCKS) {
            self.blank()?;
            self.sentence("DEADLOCK: ", &deadlock.describe(), Emphasis::Bad)?;
            for thread in deadlock.threads.iter().take(MAX_THREADS) {
                let lock = thread
                    .class
                    .as_ref()
                    .map(|class| format!("the {} held by ", without_package(class)))
                    .unwrap_or_default();
                let other = thread.waits_for.as_deref().unwrap_or("another thread");
                self.line(&format!("  {} waits for {lock}{other}", thread.thread), Emphasis::Strong)?;
                let mut frames = thread.lines.iter().rev().take(MAX_FRAMES);
                frames.try_for_each(|frame| self.line(&format!("      at {frame}"), Emphasis::Plain))?;
                self.more("      ", thread.lines.len(), MAX_FRAMES, "more frame")?;
            }
            self.more("  ", deadlock.threads.len(), MAX_THREADS, "more thread")?;
        }
        self.more("", deadlocks.len(), MAX_DEADLOCKS, "more deadlock")?;
        if deadlocks.is_empty() { Ok(()) } else { self.blank() }
    }

    fn more(&mut self, indent: &str, all: usize, shown: usize, noun: &str) -> io::Result<()> {
        if all <= shown {
            return Ok(());
        }
        let rest = counted((all - shown) as u64, noun);
        self.line(&format!("{indent}… and {rest}, in `jprof report --json`"), Emphasis::Faint)
    }
}
