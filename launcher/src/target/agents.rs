//! Which of a JVM's libraries are jprof's agent. Clients of async-profiler load it under names of their own.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::jvm::{AGENT_EXPORT, DELETED, Jvm, is_agents_name};

/// A library's exports are named within this many bytes.
const HEAD_BYTES: u64 = 32 << 10;
const CONTROL_THREAD: &str = "jprof";

impl Jvm {
    /// The copies of the agent that it has loaded, as it names them. One that was renamed and then deleted is missed.
    pub fn agent_files(&self) -> Vec<PathBuf> {
        let maps = self.process.read("maps").unwrap_or_default();
        let code =
            maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|rights| rights.contains('x')));
        let mut names: Vec<&str> = code.filter_map(|line| line.get(line.find('/')?..)).collect();
        names.dedup();
        let agent = |name: &str| {
            let path = self.process.inner_path(Path::new(name.trim_end_matches(DELETED)))?;
            let is_named_so = path.file_name()?.to_str().is_some_and(is_agents_name);
            (is_named_so || !name.ends_with(DELETED) && self.exports_agent(&path) == Some(true))
                .then_some(path)
        };
        names.into_iter().filter_map(agent).collect()
    }

    /// Whether an agent's thread runs, as one does throughout a recording.
    pub(super) fn has_agent_thread(&self) -> bool {
        self.process.thread_statuses().any(|thread| thread.field("Name") == CONTROL_THREAD)
    }

    /// Whether it has loaded a file of this name that has since been deleted or replaced.
    pub fn has_outlived(&self, name: &str) -> bool {
        let end = format!("/{name}{DELETED}");
        self.process.read("maps").is_ok_and(|maps| maps.lines().any(|line| line.ends_with(&end)))
    }

    /// With the JVM's user's rights, since the JVM chose the path.
    fn exports_agent(&self, path: &Path) -> Option<bool> {
        let (root, mut head) = (self.root().ok()?, Vec::new());
        self.process
            .user
            .run_as(|| root.open_file(path))
            .ok()?
            .take(HEAD_BYTES)
            .read_to_end(&mut head)
            .ok()?;
        Some(head.windows(AGENT_EXPORT.len()).any(|name| name == AGENT_EXPORT))
    }
}
