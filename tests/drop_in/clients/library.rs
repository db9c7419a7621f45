//! The two libraries, and running one check with each.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::readers::Readers;
use crate::harness::{Process, agent_library, asprof_layout, maven};

/// Whose library a client gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    AsyncProfiler,
    Jprof,
}

impl Library {
    /// The file for a client that loads it from Java.
    pub fn path(self) -> PathBuf {
        match self {
            Library::AsyncProfiler => maven::async_profiler_library().unwrap(),
            Library::Jprof => agent_library().to_owned(),
        }
    }

    /// The file that takes async-profiler's agent options.
    pub fn agent(self) -> PathBuf {
        match self {
            Library::AsyncProfiler => self.path(),
            Library::Jprof => asprof_layout().join("lib/libasyncProfiler.so"),
        }
    }

    /// Puts a copy where a client looks for its own.
    pub fn copy_to(self, file: &Path) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::copy(self.agent(), file).unwrap();
    }

    /// Fails the test unless this one is recording in the JVM: most clients would fall back to a library of their own.
    #[track_caller]
    pub fn assert_records_in(self, jvm: &Process) {
        let tasks = fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().flatten();
        let names: Vec<_> = tasks.flat_map(|task| fs::read_to_string(task.path().join("comm"))).collect();
        let has_jprof = names.iter().any(|name| name.starts_with("jprof"));
        assert_eq!(has_jprof, self == Library::Jprof, "{self:?} with the threads {names:?}: {jvm}");
    }
}

/// Each command with its reply.
pub type Transcript = Vec<(String, String)>;

/// Runs a client with each library. The replies must be the same but for their numbers, and the files must pass.
#[track_caller]
pub fn with_both(client: impl Fn(Library, &mut Readers) -> Transcript) {
    if maven::async_profiler_library().is_none() {
        return;
    }
    let mut readers = Readers::new();
    let [theirs, ours] = [Library::AsyncProfiler, Library::Jprof].map(|library| {
        eprintln!("with {library:?}");
        readers.group(&format!("{library:?}"));
        client(library, &mut readers)
    });
    assert_eq!(theirs.len(), ours.len());
    let mut faults = BTreeSet::new();
    for (step, ((command, theirs), (_, ours))) in theirs.iter().zip(&ours).enumerate() {
        eprintln!("{step:2} {command} -> {theirs:?}");
        if without_numbers(theirs) != without_numbers(ours) {
            faults.insert(format!("{step:2} {command}\n   async-profiler: {theirs:?}\n   jprof: {ours:?}"));
        }
    }
    faults.extend(readers.judge().faults);
    assert!(faults.is_empty(), "\n{}", Vec::from_iter(faults).join("\n"));
}

fn without_numbers(text: &str) -> String {
    let mut characters: Vec<char> =
        text.chars().map(|it| if it.is_ascii_digit() { '0' } else { it }).collect();
    characters.dedup_by(|next, last| (*next, *last) == ('0', '0'));
    characters.into_iter().collect()
}
