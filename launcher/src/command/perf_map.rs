//! `jprof perf-map`: write the map from which Linux `perf` names a JVM's generated code.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, ensure};
use clap::Args;
use jprof_profile::analysis::figure;
use jprof_profile::wire::{Record, Verb};
use rustix::fs::{Mode, OFlags};

use crate::attach::{self, TargetFs, write_atomically};
use crate::exit::Exit;
use crate::flags::AgentFlags;
use crate::target::{Jvm, path_of};
use crate::{console, session};

/// Several times what the largest code cache needs.
const MAX_MAP_BYTES: usize = 1 << 30;

/// Write the JVM's /tmp/perf-<pid>.map, for Linux perf
#[derive(Args)]
#[command(after_help = "Example:\n  perf record -p 4121 -- sleep 10; jprof perf-map 4121; perf report")]
pub struct PerfMap {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    #[command(flatten)]
    agent: AgentFlags,
}

impl PerfMap {
    /// Writes the map, and prints its path.
    pub fn run(self) -> anyhow::Result<Exit> {
        let jvm = attach::find(&self.target)?;
        let mut map = String::new();
        session::ask(&jvm, self.agent.agent_dir.as_deref(), Verb::PerfMap, Vec::new(), |record| {
            if let Record::PerfMap(lines) = record {
                map += &lines;
            }
            ensure!(map.len() <= MAX_MAP_BYTES, "the JVM's map is over the limit of {MAX_MAP_BYTES} bytes");
            Ok(())
        })?;
        let name = format!("perf-{}.map", jvm.inner_pid());
        let root = if jvm.process.shares_files() {
            String::new()
        } else {
            format!("/proc/{}/root", jvm.process.pid)
        };
        let path = format!("{root}/tmp/{name}");
        write(&jvm, &name, &map).with_context(|| format!("cannot write {path}"))?;
        console::note(format_args!(
            "named {} of generated code",
            figure::counted(map.lines().count() as u64, "range")
        ));
        if !jvm.process.user.is_own() {
            console::note("the map belongs to the JVM's user, so `perf report` may want --force");
        }
        console::print(format_args!("{path}\n"))?;
        Ok(Exit::DONE)
    }
}

/// Writes with the JVM's user's rights, since a link could lead to a file that only root may touch.
fn write(jvm: &Jvm, name: &str, own: &str) -> io::Result<()> {
    let (tmp, root) = (TargetFs::of(&jvm.process)?.any_directory(Path::new("/tmp"))?, jvm.root()?);
    jvm.process.user.run_as(|| {
        let mut old = Vec::new();
        let _ = root
            .open_file(format!("/tmp/{name}"))
            .and_then(|file| file.take(MAX_MAP_BYTES as u64).read_to_end(&mut old));
        let old = String::from_utf8_lossy(&old);
        let others = lines_of_others(&old, own);
        // Another JIT holds the file open, and would go on writing to one that had been replaced.
        if !others.is_empty()
            && let Some(mut file) = open_to_append(&tmp.handle, name, jvm.process.user.uid)
        {
            let known: HashSet<&str> = old.split_inclusive('\n').collect();
            let break_line = (!old.ends_with('\n')).then_some("\n");
            let new = own.split_inclusive('\n').filter(|line| !known.contains(line));
            return file.write_all(break_line.into_iter().chain(new).collect::<String>().as_bytes());
        }
        write_atomically(&tmp.handle, name, (others + own).as_bytes(), Mode::from_raw_mode(0o644))
    })
}

/// The old lines for code outside the JVM's code cache, such as another JIT's.
fn lines_of_others(old: &str, own: &str) -> String {
    let start = |line: &str| u64::from_str_radix(line.split(' ').next()?.trim_start_matches("0x"), 16).ok();
    let starts = || own.lines().filter_map(start);
    let code_cache = starts().min().unwrap_or(0)..=starts().max().unwrap_or(0);
    let is_kept =
        |line: &&str| line.ends_with('\n') && start(line).is_some_and(|start| !code_cache.contains(&start));
    old.split_inclusive('\n').filter(is_kept).collect()
}

/// The map, if it is a regular file of this user's and no kind of link.
fn open_to_append(directory: &OwnedFd, name: &str, uid: u32) -> Option<File> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let found = File::from(rustix::fs::openat(directory, name, flags, Mode::empty()).ok()?);
    found.metadata().ok().filter(|it| it.is_file() && it.uid() == uid && it.nlink() == 1)?;
    File::options().append(true).open(path_of(&found)).ok()
}
