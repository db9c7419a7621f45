//! A row for each thread, whatever names it has had.

use rustc_hash::FxHashMap;

use super::methods::Mass;
use super::sites::{Group, sum_by};
use crate::model::{Id, Profile, Sample, Thread, ThreadId};

/// A row gives this many of its thread's names, those with the most samples.
const MOST_NAMES: usize = 3;

/// The threads of these samples, the heaviest first.
pub(super) fn threads<'a>(
    profile: &Profile,
    samples: impl Iterator<Item = &'a Sample> + Clone,
    whole: Mass,
) -> Vec<Group> {
    let unknown = Thread::default();
    let entry = |id: ThreadId| profile.threads.get(id.index()).unwrap_or(&unknown);
    let (mut heaviest, mut row_of) = (FxHashMap::default(), FxHashMap::default());
    let mut names: FxHashMap<ThreadId, Vec<&str>> = FxHashMap::default();
    for (id, ..) in sum_by(samples.clone().map(|sample| (sample.thread, sample)), whole, None) {
        let row = entry(id).identity().map_or(id, |identity| *heaviest.entry(identity).or_insert(id));
        row_of.insert(id, row);
        let (names, name) = (names.entry(row).or_default(), entry(id).name.as_str());
        if names.len() <= MOST_NAMES && !name.is_empty() && !names.contains(&name) {
            names.push(if names.len() < MOST_NAMES { name } else { "…" });
        }
    }
    let rows = sum_by(samples.map(|sample| (row_of[&sample.thread], sample)), whole, None).into_iter();
    let label = |row| Thread { name: names[&row].join(" | "), ..*entry(row) }.label();
    rows.map(|(row, share, age_ns)| Group { name: label(row), share, age_ns }).collect()
}

#[cfg(test)]
mod tests {
    use crate::analysis::Report;
    use crate::model::{EventId, Thread, ThreadId};
    use crate::options::View;
    use crate::sketch::sketch;

    #[test]
    fn a_renamed_thread_has_one_row_and_threads_without_ids_are_told_apart_by_name() {
        let mut profile = sketch(&[("A.a", 10), ("A.a", 30), ("A.a", 5), ("A.a", 4)]);
        profile.threads.push(Thread { name: "import".into(), ..profile.threads[0] });
        profile.threads.extend(["x", "y"].map(|name| Thread { name: name.into(), ..Thread::default() }));
        profile.samples.iter_mut().zip(0..).for_each(|(sample, id)| sample.thread = ThreadId(id));
        let rows = Report::of(&profile, EventId(0), &View::default()).threads;
        let rows: Vec<_> = rows.iter().map(|row| (row.name.as_str(), row.share.samples)).collect();
        assert_eq!(rows, [("[import | main tid=7]", 40), ("[x]", 5), ("[y]", 4)]);
    }
}
