//! The bytes in the launcher and in the agent that say whose grammar they take, and changing them in a copy.
//!
//! Clients rename, link and copy async-profiler's files, so a name says nothing. Each file holds its mark in a private
//! static, which no other copy in the process can interpose. It reads that with a volatile load, which no optimiser folds.

use memchr::memmem;

/// A text that occurs once in its file, and ends in the letter of the dialect.
pub type Mark = [u8; 32];

/// The agent's mark, as built.
pub const AGENT: Mark = *b"\x7f6e1c jprof's agent  dialect = J";
/// The launcher's, as built. Only its static may name this, or the text would occur twice.
pub const LAUNCHER: Mark = *b"\x7f93b4 jprof's launcher dialect=J";

const LETTER: usize = size_of::<Mark>() - 1;
const ASYNC_PROFILERS: u8 = b'A';

/// Whether a file that has this mark follows async-profiler.
pub fn is_async_profilers(mark: &Mark) -> bool {
    mark[LETTER] == ASYNC_PROFILERS
}

/// Makes a file follow async-profiler; `None` unless it has the mark exactly once.
pub fn set(mut file: Vec<u8>, mark: &Mark) -> Option<Vec<u8>> {
    let [start] = memmem::find_iter(&file, &mark[..LETTER]).take(2).collect::<Vec<_>>()[..] else {
        return None;
    };
    *file.get_mut(start + LETTER)? = ASYNC_PROFILERS;
    Some(file)
}

/// Whether a file is jprof's agent, or a launcher with the agent in it, of either dialect.
pub fn is_jprofs(file: &[u8]) -> bool {
    memmem::find(file, &AGENT[..LETTER]).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_byte_changes_and_only_where_the_mark_is_certain() {
        let marked = set([&LAUNCHER[..], &AGENT, b"end"].concat(), &LAUNCHER).unwrap();
        assert!(is_async_profilers(marked.first_chunk().unwrap()) && !is_async_profilers(&LAUNCHER));
        assert_eq!(marked[32..], [&AGENT[..], b"end"].concat());
        for unsure in [&[][..], &AGENT[..LETTER], &[AGENT, AGENT].concat()] {
            assert_eq!(set(unsure.to_vec(), &AGENT), None);
        }
    }
}
