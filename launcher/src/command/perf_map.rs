//! `jprof perf-map`: write the map from which Linux `perf` names a JVM's generated code.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use clap::Args;
use jprof_profile::analysis::figure;
use jprof_profile::wire::{Record, Verb};
use rustix::fs::{Mode, OFlags};

use crate::attach::{self, Site, unique_name};
use crate::exit::Exit;
use crate::flags::AgentFlags;
use crate::target::Jvm;
use crate::{console, session};

/// Several times what the largest code cache needs.
const LONGEST_MAP: usize = 1 << 30;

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
            ensure!(map.len() <= LONGEST_MAP, "the JVM's map is over the limit of {LONGEST_MAP} bytes");
            Ok(())
        })?;
        let name = format!("perf-{}.map", jvm.process.inner_pid);
        let root = if jvm.process.shares_files() {
            String::new()
        } else {
            format!("/proc/{}/root", jvm.process.pid)
        };
        let path = format!("{root}/tmp/{name}");
        write(&jvm, &name, &(lines_of_others(&jvm, &name, &map) + &map))
            .with_context(|| format!("cannot write {path}"))?;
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

/// The lines already in the file for code outside the JVM's code cache, such as another JIT's.
fn lines_of_others(jvm: &Jvm, name: &str, own: &str) -> String {
    let start = |line: &str| u64::from_str_radix(line.split(' ').next()?.trim_start_matches("0x"), 16).ok();
    let starts = || own.lines().filter_map(start);
    let code_cache = starts().min().unwrap_or(0)..=starts().max().unwrap_or(0);
    let mut old = Vec::new();
    if let Ok(root) = jvm.root() {
        // With the JVM's user's rights, since a link could lead to a file that only root may read.
        let _ = jvm
            .process
            .user
            .act(|| root.open_file(format!("/tmp/{name}"))?.take(LONGEST_MAP as u64).read_to_end(&mut old));
    }
    let is_kept =
        |line: &&str| line.ends_with('\n') && start(line).is_some_and(|start| !code_cache.contains(&start));
    String::from_utf8_lossy(&old).split_inclusive('\n').filter(is_kept).collect()
}

/// Replaces the map in one step, with the JVM's user's rights, and never through a link.
fn write(jvm: &Jvm, name: &str, map: &str) -> io::Result<()> {
    let tmp = Site::of(&jvm.process)?.any_directory(Path::new("/tmp"))?;
    let draft = unique_name();
    let result = jvm.process.user.act(|| {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        File::from(rustix::fs::openat(&tmp.handle, &draft, flags, Mode::from_raw_mode(0o644))?)
            .write_all(map.as_bytes())?;
        Ok(rustix::fs::renameat(&tmp.handle, &draft, &tmp.handle, name)?)
    });
    result.inspect_err(|_| tmp.remove(&draft))
}
