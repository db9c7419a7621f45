//! Joins the notes of slices, which mostly repeat each other with other figures.

use indexmap::IndexMap;

use crate::analysis::figure;
use crate::model::Nanos;

/// Words up to this long may be units.
const LONGEST_UNIT: usize = 3;

/// One of each note of slices that come with their lengths, the oldest first.
///
/// Where the figures differ, it is that of the newest slice that is not brief, and says so.
pub(super) fn join<'a>(slices: impl Iterator<Item = (Nanos, &'a [String])>) -> Vec<String> {
    let mut alike = IndexMap::<Vec<&str>, Vec<(Nanos, &String)>>::new();
    for (length, notes) in slices {
        notes.iter().for_each(|note| alike.entry(wording(note)).or_default().push((length, note)));
    }
    let choose = |notes: Vec<(Nanos, &String)>| {
        let longest = notes.iter().map(|(length, _)| length.0).max()?;
        let &(length, chosen) = notes.iter().rfind(|(length, _)| length.0 >= longest / 2)?;
        Some(match notes.iter().all(|&(_, note)| note == chosen) {
            true => chosen.clone(),
            false => format!("{chosen} That is for {} of this profile.", figure::time(length)),
        })
    };
    alike.into_values().filter_map(choose).collect()
}

/// A note's words without its figures, their units and their plurals.
pub(crate) fn wording(note: &str) -> Vec<&str> {
    let words = note.split(' ').filter(|word| !word.starts_with(|c: char| c.is_ascii_digit() || c == '<'));
    words
        .map(|word| word.trim_end_matches(['.', ',', 's']))
        .filter(|word| word.len() > LONGEST_UNIT)
        .collect()
}
