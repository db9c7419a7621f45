//! A row for each thread, whatever names it has had.

use std::cmp::Reverse;
use std::io;

use super::sites::Sum;
use crate::bounded::{Combine, Entries};
use crate::model::Thread;

/// A row gives this many of its thread's names, those with the most samples.
const MAX_NAMES: usize = 3;

/// A thread's kernel id, Java id and name, so that the entries of one thread are neighbours.
pub(super) type ThreadKey = (u32, u64, String);

/// Calls `row` with each thread's label and samples.
pub(super) fn each_thread(
    entries: Entries<ThreadKey, Sum>,
    mut row: impl FnMut(String, Sum) -> io::Result<()>,
) -> io::Result<()> {
    let mut entries = entries.peekable();
    while let Some(entry) = entries.next() {
        let ((os_id, java_id, mut name), mut sum) = entry?;
        let thread = Thread { os_id, java_id, ..Thread::default() };
        let (mut total, mut names) = (Sum::default(), Vec::new());
        loop {
            total.combine(sum);
            names.extend((!name.is_empty()).then_some((Reverse(sum.mass.amount.weight), name)));
            names.sort();
            names.truncate(MAX_NAMES + 1);
            let is_same = |next: &io::Result<(ThreadKey, Sum)>| {
                next.as_ref().is_ok_and(|(key, _)| Some((key.0, key.1)) == thread.identity())
            };
            let Some(next) = entries.next_if(is_same) else { break };
            ((_, _, name), sum) = next?;
        }
        let mut names: Vec<&str> = names.iter().map(|(_, name)| name.as_str()).collect();
        names.get_mut(MAX_NAMES).into_iter().for_each(|name| *name = "…");
        row(Thread { name: names.join(" | "), ..thread }.label(), total)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::analysis::Report;
    use crate::fixture::profile_of;
    use crate::model::{EventId, Thread, ThreadId};
    use crate::options::View;

    #[test]
    fn a_renamed_thread_has_one_row_and_threads_without_ids_are_told_apart_by_name() {
        let mut profile = profile_of(&[("A.a", 10), ("A.a", 30), ("A.a", 5), ("A.a", 4)]);
        profile.threads.push(Thread { name: "import".into(), ..profile.threads[0] });
        profile.threads.extend(["x", "y"].map(|name| Thread { name: name.into(), ..Thread::default() }));
        profile.samples.iter_mut().zip(0..).for_each(|(sample, id)| sample.thread = ThreadId(id));
        let rows = Report::of(&profile, EventId(0), &View::default()).threads;
        let rows: Vec<_> = rows.iter().map(|row| (row.name.as_str(), row.share.samples)).collect();
        assert_eq!(rows, [("[import | main tid=7]", 40), ("[x]", 5), ("[y]", 4)]);
    }
}
