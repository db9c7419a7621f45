//! What `jprof diff` and `jprof compare` print.

use std::io;

use super::sheet::{Cell, Emphasis, Sheet, figures, words};
use super::tables;
use crate::analysis::figure::{amount, count, counted, percent, time};
use crate::analysis::{Change, Difference, Presence, Samplers, Shift, Side};
use crate::model::{Nanos, Unit};

/// When nothing is significant, this many of the largest moves show how large the noise is.
const NOISE_ROWS: usize = 4;
/// Below this many points, a move within noise is not worth a row.
const MIN_MOVE: f64 = 0.05;

fn change_cell(shift: Shift) -> Cell {
    let tone = match shift.significant {
        true if shift.change > 0.0 => Emphasis::Bad,
        true => Emphasis::Good,
        false => Emphasis::Faint,
    };
    Cell(format!("{:+.1}", shift.change), tone)
}

fn error_cell(error: f64) -> Cell {
    Cell(format!("±{error:.1}"), Emphasis::Faint)
}

fn per_second(side: &Side) -> Option<f64> {
    (side.duration_ns > Nanos(0)).then(|| side.weight as f64 / side.duration_ns.0 as f64 * 1e9)
}

fn describe_side(side: &Side, unit: Unit) -> String {
    let mut text = counted(side.samples, "sample");
    if side.runs > 1 {
        text += &format!(" of {} runs", side.runs);
    }
    if side.duration_ns > Nanos(0) {
        text += &format!(" in {}", time(side.duration_ns));
    }
    if side.weight != side.samples {
        text += &format!(", {}", amount(side.weight, unit));
        text.extend(per_second(side).map(|rate| format!(" ({} per second)", amount(rate as u64, unit))));
    }
    format!("{text} · {}", side.label)
}

impl Sheet<'_> {
    /// The significant changes, at most `limit` of self and of total.
    pub fn difference(&mut self, difference: &Difference, limit: usize) -> io::Result<()> {
        let Difference { base, new, unit, methods, .. } = difference;
        self.line(&format!("base: {}", describe_side(base, *unit)), Emphasis::Plain)?;
        self.line(&format!("new:  {}", describe_side(new, *unit)), Emphasis::Plain)?;
        let growth = |base: f64, new: f64| format!("{:+.1}%", 100.0 * (new / base - 1.0));
        let mut totals = format!(
            "{}: the total changed by {}",
            difference.event,
            growth(base.weight as f64, new.weight as f64)
        );
        totals.extend(
            per_second(base)
                .zip(per_second(new))
                .map(|(base, new)| format!(" ({} per second)", growth(base, new))),
        );
        self.line(&(totals + "; below are shares of it, and changes in points"), Emphasis::Strong)?;

        let sorted = |pick: fn(&Change) -> Shift, keep: &dyn Fn(&Change) -> bool| {
            let mut rows: Vec<_> =
                methods.iter().filter(|method| keep(method)).map(|method| (method, pick(method))).collect();
            rows.sort_by(|a, b| b.1.change.abs().total_cmp(&a.1.change.abs()));
            rows
        };
        let own = sorted(|method| method.own, &|method| method.own.significant);
        // A method whose total moved only because its self did is in the first table already.
        let is_own_doing =
            |method: &Change| method.own.significant && method.own.change / method.total.change > 0.75;
        let total = sorted(|method| method.total, &|method| {
            method.total.significant && method.through.is_none() && !is_own_doing(method)
        });
        self.changes("METHOD, BY SELF", &own, limit)?;
        self.changes("METHOD, BY TOTAL", &total, limit)?;
        let marked = methods.iter().filter(|method| method.growth().is_some()).count();
        self.blank()?;
        if marked == 0 {
            self.line(
                &format!("No change beyond noise among {}.", counted(methods.len() as u64, "method")),
                Emphasis::Strong,
            )?;
            let own = sorted(|method| method.own, &|method| method.own.change.abs() >= MIN_MOVE);
            let mut total = sorted(|method| method.total, &|method| {
                (method.total.change - method.own.change).abs() >= MIN_MOVE
            });
            // Frames that always occur together move together.
            total.dedup_by(|a, b| a.1.change == b.1.change);
            for (kind, moves) in [("SELF", own), ("TOTAL", total)] {
                let heading = format!("LARGEST MOVES OF {kind}, ALL WITHIN NOISE");
                self.changes(&heading, &moves[..moves.len().min(NOISE_ROWS)], limit)?;
            }
        } else {
            let summary = format!(
                "{} of {} changed beyond noise.",
                count(marked as u64),
                counted(methods.len() as u64, "method")
            );
            let callers =
                methods.iter().filter(|method| method.through.is_some() && !method.own.significant).count();
            let rest = format!(" Not listed: callers that only pass a change on ({callers}).");
            self.sentence("", &(summary + if callers > 0 { &rest } else { "" }), Emphasis::Strong)?;
        }
        difference.warnings.iter().try_for_each(|warning| self.sentence("warning: ", warning, Emphasis::Warm))
    }

    fn changes(&mut self, heading: &str, rows: &[(&Change, Shift)], limit: usize) -> io::Result<()> {
        let row = |&(method, shift): &(&Change, Shift)| {
            let presence = match method.presence {
                Presence::Appeared if shift.significant => "appeared",
                Presence::Vanished if shift.significant => "vanished",
                _ => "",
            };
            let (base, new) = (percent(shift.base).into(), percent(shift.new).into());
            vec![
                change_cell(shift),
                error_cell(shift.error),
                base,
                new,
                presence.into(),
                method.name.as_str().into(),
            ]
        };
        let columns =
            [figures("CHANGE"), words(""), figures("BASE"), figures("NEW"), words(""), words(heading)];
        self.table(&columns, rows.iter().take(limit).map(row))?;
        match rows.len().checked_sub(limit) {
            Some(more @ 1..) => {
                self.line(&format!("  … and {more} more; --limit shows them"), Emphasis::Faint)
            }
            _ => Ok(()),
        }
    }

    /// The `limit` largest misattributions, the disagreement, and what the safepoint sampler cost.
    pub fn samplers(&mut self, samplers: &Samplers, limit: usize) -> io::Result<()> {
        let Samplers { difference, left_out: [cpu, safepoint], .. } = samplers;
        let (unbiased, biased) = (count(difference.base.samples), count(difference.new.samples));
        let length = time(difference.base.duration_ns);
        self.line(
            &format!(
                "self time in Java code: {unbiased} cpu and {biased} safepoint samples of the same {length}"
            ),
            Emphasis::Strong,
        )?;
        let row = |own: &Shift, name: &String| {
            let verdict = match own.significant {
                true if own.change > 0.0 => "blamed",
                true => "missed",
                false => "",
            };
            let (base, new) = (percent(own.base).into(), percent(own.new).into());
            let errors = (error_cell(own.base_error), error_cell(own.new_error));
            vec![base, errors.0, new, errors.1, change_cell(*own), verdict.into(), name.as_str().into()]
        };
        let sampled = || difference.methods.iter().filter(|method| method.own.base + method.own.new > 0.0);
        let columns = |heading| {
            [
                figures("CPU"),
                words(""),
                figures("SAFEPOINT"),
                words(""),
                figures("OFF BY"),
                words(""),
                words(heading),
            ]
        };
        // The roots of `--by` are the only frames that are no Java methods and have no samples of their own.
        let is_root = |it: &&Change| it.name.starts_with('[') && it.own.base + it.own.new == 0.0;
        let roots = difference.methods.iter().filter(is_root).take(limit);
        self.table(&columns("LABEL"), roots.map(|it| row(&it.total, &it.name)))?;
        self.table(&columns("METHOD"), sampled().take(limit).map(|it| row(&it.own, &it.name)))?;
        self.blank()?;

        let (found, expected) = (percent(difference.disagreement), percent(samplers.expected_disagreement));
        let text = format!(
            "{found} of the time goes to a different method; noise alone would give about {expected}."
        );
        self.sentence("disagreement: ", &text, Emphasis::Strong)?;
        let first =
            |sign: f64| sampled().find(|method| method.own.significant && method.own.change * sign > 0.0);
        let verdict = match (first(1.0), first(-1.0)) {
            (Some(blamed), Some(missed)) => {
                format!("The safepoint sampler blames {} and misses {}.", blamed.name, missed.name)
            }
            (Some(blamed), None) => format!("The safepoint sampler blames {}.", blamed.name),
            (None, Some(missed)) => format!("The safepoint sampler misses {}.", missed.name),
            (None, None) => "No method differs beyond sampling noise.".to_owned(),
        };
        self.sentence("verdict: ", &verdict, Emphasis::Strong)?;
        if let Some(pauses) = samplers.pauses {
            let (times, total, longest) =
                (counted(pauses.count, "time"), time(pauses.total), time(pauses.longest));
            let text = format!(
                "The safepoint sampler stopped the JVM {times}, for {total} in all; the longest took {longest}."
            );
            self.sentence("pauses: ", &text, Emphasis::Plain)?;
        }
        let text = format!(
            "{} of cpu has no Java frame (GC, JIT). {} of cpu and {} of safepoint are in native methods, where a \
             blocked thread still counts as runnable.",
            percent(cpu.outside_java),
            percent(cpu.in_native_methods),
            percent(safepoint.in_native_methods)
        );
        self.sentence("left out: ", &text, Emphasis::Plain)?;
        tables::trust(self, "cpu trust: ", &samplers.trust[0])?;
        samplers.trust[1].notes.iter().try_for_each(|note| self.sentence("note: ", note, Emphasis::Plain))?;
        difference.warnings.iter().try_for_each(|warning| self.sentence("warning: ", warning, Emphasis::Warm))
    }
}
