//! Adds up what samplers say of their own work.

use crate::model::{Coverage, Nanos, Pauses};

/// The most notes on an event. Those with a figure in them differ from window to window.
const MAX_NOTES: usize = 32;
const MORE_NOTES: &str = "Further notes of the merged recordings are left out.";

/// Adds the coverage of another part of the same event.
pub(crate) fn merge_coverage(into: &mut Coverage, from: Coverage) {
    let Coverage {
        engine,
        walker,
        used_cpu,
        agent_cpu,
        dropped,
        kernel_frames,
        inexact_known,
        pauses,
        notes,
        recorded,
        resolution,
        unselected,
    } = from;
    merge_words(&mut into.engine, &engine);
    merge_words(&mut into.walker, &walker);
    // CPU time known for only one part cannot be held against the samples of both.
    into.used_cpu = into.used_cpu.zip(used_cpu).map(|(first, second)| first.saturating_add(second));
    into.agent_cpu = into.agent_cpu.into_iter().chain(agent_cpu).reduce(Nanos::saturating_add);
    into.recorded = into.recorded.zip(recorded).map(|(first, second)| first.saturating_add(second));
    into.resolution = into.resolution.max(resolution);
    into.dropped = into.dropped.saturating_add(dropped);
    into.kernel_frames = into.kernel_frames.into_iter().chain(kernel_frames).min();
    into.inexact_known &= inexact_known;
    into.pauses = into.pauses.into_iter().chain(pauses).reduce(|first, second| Pauses {
        count: first.count.saturating_add(second.count),
        total: first.total.saturating_add(second.total),
        longest: first.longest.max(second.longest),
    });
    into.unselected.add(&unselected);
    for note in notes {
        let note =
            if into.notes.len() < MAX_NOTES || into.notes.contains(&note) { note } else { MORE_NOTES.into() };
        if !into.notes.contains(&note) {
            into.notes.push(note);
        }
    }
}

fn merge_words(into: &mut String, from: &str) {
    for word in from.split('+').filter(|word| !word.is_empty()) {
        if into.is_empty() {
            *into = word.to_owned();
        } else if !into.split('+').any(|known| known == word) {
            *into += &format!("+{word}");
        }
    }
}
