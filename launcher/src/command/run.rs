//! `jprof run`: profile every JVM that a command starts.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::process::Stdio;

use clap::{Args, ValueHint};
use jprof_profile::model::{FrameKind, Id, JvmChunks, Profile};
use jprof_profile::options::Options;
use jprof_profile::transform::Merger;

use crate::console;
use crate::exit::Exit;
use crate::export::{ExportFlags, Exporter};
use crate::flags::{AgentFlags, OutputFlags, RecordingFlags, ViewFlags, WindowFlags};
use crate::session::WindowWriter;
use crate::session::children::{self, RunEvent};

/// Profile every JVM that a command starts, from before its first class; exits with the command's status
#[derive(Args)]
#[command(after_help = "Examples:\n  jprof run -f app.html -- java -jar app.jar\n  \
                        jprof run -f tests.html -- gradle --no-daemon test    one profile, with a frame per JVM\n  \
                        jprof run -f %p.jfr -- mvn verify                     a file per JVM")]
pub struct Run {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    recording: RecordingFlags,
    #[command(flatten)]
    window: WindowFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    agent: AgentFlags,
    #[command(flatten)]
    export: ExportFlags,
}

impl Run {
    /// Runs the command, whatever becomes of the profile.
    pub fn run(self) -> anyhow::Result<Exit> {
        let settings =
            [self.recording.settings(), self.window.settings(), self.output.settings(), self.view.settings()]
                .concat();
        let options = Options::from_settings(&settings)?;
        let exporter = Exporter::start(&self.export, &options)?;
        let mut router =
            (!exporter.is_only_output(&options)).then(|| WindowRouter::open(options)).transpose()?;
        let mut has_failed = false;
        let mut report = |result: anyhow::Result<()>| {
            has_failed |= result.map_err(|error| console::note(format_args!("{error:#}"))).is_err();
        };
        let status = children::record(
            &self.command,
            &settings,
            self.agent.agent_dir.as_deref(),
            Stdio::inherit(),
            Some(&exporter),
            |event| match event {
                RunEvent::Window(window) => {
                    if let Some(router) = &mut router {
                        router.add(*window, &mut report);
                    }
                }
                RunEvent::TimeUp => router.iter_mut().for_each(|router| report(router.write_so_far())),
            },
        )?;
        if let Some(router) = router {
            router.finish(&mut report);
        }
        report(exporter.finish());
        Ok(if has_failed && status == Exit::DONE { Exit::FAILED } else { status })
    }
}

/// Sends each JVM's windows to the files that have `%p`, and merges them for the other outputs.
struct WindowRouter {
    /// The options with only the files that have `%p`, if there are any.
    per_jvm: Option<Options>,
    writers: HashMap<u32, WindowWriter>,
    shared: Option<WindowWriter>,
    /// The options of `shared`, if it is written once and to files, which can be written early and replaced.
    early: Option<Options>,
    merged: Merger,
    /// What `--jfrsync` has recorded of the first JVM in `merged`, which is of use only while there is no other.
    jvm_chunks: JvmChunks,
    /// Whether the files already hold all of `merged`.
    is_written: bool,
    merged_pids: HashSet<u32>,
    /// The JVMs of the last merged window, for which the next one waits.
    awaited_pids: HashSet<u32>,
    is_looping: bool,
    /// Whether each window is an incident of `--when`, which waits for no other JVM.
    has_incidents: bool,
    /// Whether a shared output is JFR.
    shares_jfr: bool,
}

impl WindowRouter {
    fn open(options: Options) -> anyhow::Result<WindowRouter> {
        let (mut per_jvm, mut shared) = (options.clone(), options);
        let has_pid = |file: &String| file.replace("%%", "").contains("%p");
        (per_jvm.destination.files, shared.destination.files) =
            shared.destination.files.into_iter().partition(has_pid);
        let (is_looping, shares_jfr) = (shared.destination.looping, shared.destination.may_have_jfr());
        let has_incidents = is_looping && shared.sampling.rolling.is_some();
        let per_jvm = Some(per_jvm).filter(|per_jvm| !per_jvm.destination.files.is_empty());
        per_jvm.as_ref().map(|per_jvm| WindowWriter::open(per_jvm, std::process::id())).transpose()?;
        let shared = Some(shared).filter(|shared| per_jvm.is_none() || !shared.destination.files.is_empty());
        let writer =
            shared.as_ref().map(|shared| WindowWriter::open(shared, std::process::id())).transpose()?;
        let early =
            shared.filter(|_| !is_looping && writer.as_ref().is_some_and(WindowWriter::is_replaceable));
        Ok(WindowRouter {
            per_jvm,
            writers: HashMap::new(),
            shared: writer,
            early,
            is_written: false,
            merged: Merger::in_memory(),
            jvm_chunks: JvmChunks::default(),
            merged_pids: HashSet::new(),
            awaited_pids: HashSet::new(),
            is_looping,
            has_incidents,
            shares_jfr,
        })
    }

    fn add(&mut self, mut window: Profile, report: &mut impl FnMut(anyhow::Result<()>)) {
        let pid = window.origin.pid;
        if self.per_jvm.is_some() {
            report(self.write_per_jvm(window.clone()));
        }
        if self.shared.is_none() {
            return;
        }
        // The JVMs' windows do not line up, so a merged one holds at most one of each.
        if self.is_looping && self.merged_pids.contains(&pid) {
            report(self.write_merged());
        }
        let name = format!("[{} pid={pid}]", window.origin.main_name().unwrap_or("java"));
        add_root(&mut window, &name);
        let chunks = std::mem::take(&mut window.jvm_chunks);
        if self.merged_pids.is_empty() {
            self.jvm_chunks = chunks;
        } else if !std::mem::take(&mut self.jvm_chunks).is_empty() && self.shares_jfr {
            console::warn(
                "a file of several JVMs has none of the events of --jfrsync, since each has its own clock; put %p in its name",
            );
        }
        self.merged.add_profile(window);
        self.is_written = false;
        self.merged_pids.insert(pid);
        if self.has_incidents || self.is_looping && self.merged_pids.is_superset(&self.awaited_pids) {
            report(self.write_merged());
        }
    }

    fn write_per_jvm(&mut self, window: Profile) -> anyhow::Result<()> {
        let (pid, Some(options)) = (window.origin.pid, &self.per_jvm) else { return Ok(()) };
        let writer = self.writers.remove(&pid).map_or_else(|| WindowWriter::open(options, pid), Ok)?;
        self.writers.entry(pid).or_insert(writer).write(window)
    }

    /// A server may run for days after its recording has ended.
    fn write_so_far(&mut self) -> anyhow::Result<()> {
        let is_due = !self.is_written && !self.merged_pids.is_empty();
        let Some(options) = self.early.as_ref().filter(|_| is_due) else { return Ok(()) };
        let so_far = std::mem::take(&mut self.merged).into_profile();
        self.merged.add_profile(so_far.clone());
        WindowWriter::open(options, std::process::id())?
            .write(Profile { jvm_chunks: self.jvm_chunks.clone(), ..so_far })?;
        self.is_written = true;
        Ok(())
    }

    fn write_merged(&mut self) -> anyhow::Result<()> {
        self.awaited_pids = std::mem::take(&mut self.merged_pids);
        match self.shared.as_mut().filter(|_| !self.awaited_pids.is_empty() && !self.is_written) {
            Some(shared) => {
                let jvm_chunks = std::mem::take(&mut self.jvm_chunks);
                shared.write(Profile { jvm_chunks, ..std::mem::take(&mut self.merged).into_profile() })
            }
            None => Ok(()),
        }
    }

    fn finish(mut self, report: &mut impl FnMut(anyhow::Result<()>)) {
        report(self.write_merged());
        self.writers.into_values().chain(self.shared).for_each(|writer| report(writer.finish()));
    }
}

/// Puts one frame under every stack.
fn add_root(profile: &mut Profile, name: &str) {
    let root = profile.named_frame(name, FrameKind::Pseudo);
    let old = std::mem::take(&mut profile.stacks);
    let mut moved = vec![profile.stacks.intern([root])];
    for (_, caller, frame) in old.nodes() {
        moved.push(profile.stacks.push(moved[caller.index()], frame));
    }
    profile.samples.iter_mut().for_each(|sample| sample.stack = moved[sample.stack.index()]);
}
