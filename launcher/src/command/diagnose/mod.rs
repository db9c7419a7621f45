//! `jprof diagnose`: looks at a JVM, records what it needs, and names what is wrong.

mod form;
mod look;
mod plan;
mod verdict;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use clap::{Args, ValueHint};
use jprof_profile::analysis::diagnosis::{Cause, Diagnosis, Subject, Unchecked};
use jprof_profile::model::{Origin, Profile};
use jprof_profile::options::{Options, Setting, View, parse_duration};
use jprof_profile::output;

use self::form::Form;
use self::look::Look;
use self::plan::{Plan, Requests};
use super::convert::check_apart;
use crate::exit::{self, Exit, usage};
use crate::flags::{AgentFlags, ApplicationFlags, SelectionFlags, switch, values};
use crate::input::InputFlags;
use crate::session::children::{self, RunEvent};
use crate::session::{self, DEFAULT_DURATION, Outcome, Session};
use crate::target::Jvm;
use crate::{attach, console};

/// The look takes one part in this many of the time, and at most `LONGEST_LOOK`. A slow start may add as much again.
const LOOK_PARTS: u32 = 10;
const LONGEST_LOOK: Duration = Duration::from_secs(2);

/// Name what is wrong with a JVM and the code to change; it picks the events, and takes 30 s
#[derive(Args)]
#[command(
    override_usage = "jprof diagnose [OPTIONS] TARGET\n       jprof diagnose [OPTIONS] FILE...\n       \
                            jprof diagnose [OPTIONS] -- COMMAND..."
)]
#[command(after_help = "\
Examples:
  jprof diagnose 4121                          the findings, the most costly first
  jprof diagnose -f incident.html MyService    and a page that opens the view behind each
  jprof diagnose --json -f kept.jfr 4121       for a script; the file can be diagnosed again
  jprof diagnose --from -5m recording.jfr      a recording of jprof's, the JDK's or async-profiler's
  jprof diagnose -- java -jar batch.jar        a command, from its start to its end

The exit status is 0 with or without findings, 4 if the JVM died, and a COMMAND's own.")]
pub struct Diagnose {
    /// A pid, or a main class or jar name that exactly one JVM has; or recordings, which are merged
    #[arg(value_name = "TARGET | FILE", value_hint = ValueHint::FilePath)]
    subjects: Vec<PathBuf>,
    /// A command whose JVMs are recorded from their start, and diagnosed when it ends
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Print the findings as JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Keep the recording (repeatable): .jfr has all of it, and .html leads with the findings; %p is the pid
    #[arg(short = 'f', long = "file", value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Output")]
    files: Vec<String>,
    #[command(flatten)]
    recording: CaptureFlags,
    #[command(flatten)]
    agent: AgentFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    application: ApplicationFlags,
}

/// What the user may say of the recording.
#[derive(Args)]
#[command(next_help_heading = "Recording")]
struct CaptureFlags {
    /// How long to take in all: 30s by default; for a COMMAND, how long to record each JVM
    #[arg(short = 'd', long, visible_alias = "timeout", value_name = "TIME", allow_negative_numbers = true)]
    duration: Option<String>,
    /// Also count and time every call of these methods, each as a span (repeatable)
    #[arg(long, value_name = "PATTERN[:TIME]")]
    trace: Vec<String>,
    /// Trace requests and queries even in a JVM that has no CPU to spare
    #[arg(long)]
    requests: bool,
    /// Rewrite no class for requests and queries
    #[arg(long, conflicts_with = "requests")]
    no_requests: bool,
    /// Have the JIT recompile nothing; what ran in code without exact debug information is [inlined code]
    #[arg(long)]
    no_recompile: bool,
    /// The most memory for the recording in the JVM (128m)
    #[arg(long, value_name = "SIZE")]
    memlimit: Option<String>,
}

impl Diagnose {
    pub fn run(self) -> anyhow::Result<Exit> {
        let form = Form::of(&self.subjects, &self.command)?;
        self.check_flags(&form)?;
        let settings = [values("file", &self.files), self.selection.settings(), self.application.settings()];
        let options = Options::from_settings(&settings.concat())?;
        match form {
            Form::Target(target) => self.of_target(target, &options),
            Form::Files(files) => self.of_files(files, &options),
            Form::Command(command) => self.of_command(command, &options),
        }
    }

    /// Refuses the flags that would have no effect in this form.
    fn check_flags(&self, form: &Form) -> anyhow::Result<()> {
        let (flags, agent_dir) = (&self.recording, self.agent.agent_dir.as_deref());
        let for_recording = [
            ("-d", flags.duration.is_some()),
            ("--trace", !flags.trace.is_empty()),
            ("--requests", flags.requests),
            ("--no-requests", flags.no_requests),
            ("--no-recompile", flags.no_recompile),
            ("--memlimit", flags.memlimit.is_some()),
            (
                "--agent-dir",
                agent_dir.is_some_and(|it| std::env::var_os("JPROF_AGENT_DIR") != Some(it.into())),
            ),
        ];
        let complaint = match (form, for_recording.iter().find(|(_, is_given)| *is_given)) {
            (Form::Files(_), Some((flag, _))) => &format!(
                "{flag} is for recording, and a file is recorded already; remove it, or give a TARGET"
            ),
            (Form::Target(_) | Form::Command(_), _) if !self.input.events.is_empty() => {
                "diagnose picks the events itself, and -e only selects among a file's; remove it"
            }
            _ if self.files.iter().any(|file| file == "-") => {
                "standard output has the findings; give -f the name of a file"
            }
            _ if self.selection.by.is_some() && self.files.is_empty() => {
                "--by splits graphs and tables, not findings; add -f FILE, or select with --where"
            }
            _ => return Ok(()),
        };
        Err(usage(complaint))
    }

    fn requests(&self) -> Requests {
        match self.recording {
            CaptureFlags { requests: true, .. } => Requests::Forced,
            CaptureFlags { no_requests: true, .. } => Requests::Refused,
            _ => Requests::Auto,
        }
    }

    /// The plan's settings and the user's, checked.
    fn settings(&self, plan: &Plan) -> anyhow::Result<Vec<Setting>> {
        let (flags, perf_map) = (&self.recording, self.input.perf_map.as_ref());
        let settings = [
            plan.settings.clone(),
            values("timeout", &flags.duration),
            values("trace", &flags.trace),
            switch("norecompile", flags.no_recompile),
            values("memlimit", &flags.memlimit),
            values("perfmap", &perf_map.map(|path| path.to_string_lossy().into_owned())),
            self.input.arguments.settings(),
            self.application.settings(),
        ]
        .concat();
        Options::from_settings(&settings)?;
        Ok(settings)
    }

    fn of_target(&self, target: &str, Options { destination, view, .. }: &Options) -> anyhow::Result<Exit> {
        let fullest = Plan::from_the_start(self.requests());
        self.settings(&fullest)?;
        let jvm = attach::find(target)?;
        let pid = jvm.process.pid;
        verdict::check_files(destination, &fullest, pid)?;
        jvm.process.open_pidfd();
        let (recorded, outcome) = match self.record(&jvm) {
            Err(_) if jvm.process.has_exited() => (None, session::explain_disconnect(&jvm.process)),
            recorded => recorded?,
        };
        let shown = match recorded {
            Some((profile, plan)) => {
                let subject = if jvm.process.has_exited() { Subject::Past } else { Subject::Running(pid) };
                let mut profile = verdict::completed(profile, &plan);
                verdict::check_selection(&mut profile, view)?;
                let diagnosis = verdict::diagnose(&mut profile, view, &subject)?;
                let kept = verdict::keep(&mut profile, &diagnosis, &self.files, view, true);
                self.print(&diagnosis).and(kept)
            }
            None if matches!(outcome, Outcome::Failed(_)) => Ok(()),
            None => self.print(&unrecorded(pid, "the JVM ended before the recording began")),
        };
        match (shown, outcome.conclude(pid)) {
            (Err(error), Ok(Exit::DONE)) => Err(error),
            (shown, ending) => {
                shown.err().iter().for_each(|error| _ = exit::report(error));
                ending
            }
        }
    }

    /// Looks, plans and records, in `-d` in all.
    fn record(&self, jvm: &Jvm) -> anyhow::Result<(Option<(Profile, Plan)>, Outcome)> {
        let (began, agent_dir) = (Instant::now(), self.agent.agent_dir.as_deref());
        let total = parse_duration(self.recording.duration.as_deref().unwrap_or(DEFAULT_DURATION))?;
        let brief = (total / LOOK_PARTS).min(LONGEST_LOOK);
        let plan = Plan::after(&Look::at(jvm, agent_dir, brief)?, self.requests());
        let left = total.saturating_sub(began.elapsed()).max(total / 2);
        let timeout = Setting::new("timeout", format!("{}ms", left.as_millis().max(1)));
        let mut session = Session::begin(jvm, &[self.settings(&plan)?, vec![timeout]].concat(), agent_dir)?;
        if let Some(deadline) = began.checked_add(total.saturating_add(brief)) {
            session = session.with_deadline(deadline);
        }
        let mut recorded = None;
        let outcome = session.follow(|window| {
            recorded = Some(window);
            Ok(())
        })?;
        Ok((recorded.map(|profile| (profile, plan)), outcome))
    }

    fn of_files(
        &self,
        files: &[PathBuf],
        Options { destination, view, .. }: &Options,
    ) -> anyhow::Result<Exit> {
        check_apart(files, &self.files)?;
        verdict::check_files(destination, &Plan::default(), 0)?;
        let mut profile =
            self.input.open(files, output::scratch_for(destination))?.merge(&view.selection, true)?;
        let paths = files.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let diagnosis = verdict::diagnose(&mut profile, view, &Subject::Files(paths))?;
        let kept = verdict::keep(&mut profile, &diagnosis, &self.files, view, false);
        self.print(&diagnosis).and(kept).map(|()| Exit::DONE)
    }

    fn of_command(
        &self,
        command: &[OsString],
        Options { destination, view, .. }: &Options,
    ) -> anyhow::Result<Exit> {
        let plan = Plan::from_the_start(self.requests());
        let (settings, agent_dir) = (self.settings(&plan)?, self.agent.agent_dir.as_deref());
        verdict::check_files(destination, &plan, std::process::id())?;
        // What the command prints must not get into the JSON.
        let stdout = if self.json { std::io::stderr().into() } else { Stdio::inherit() };
        let (mut profiles, mut is_told) = (Vec::new(), false);
        let status = children::record(command, &settings, agent_dir, stdout, None, |event| match event {
            RunEvent::Window(window) => profiles.push(*window),
            RunEvent::TimeUp if std::mem::replace(&mut is_told, true) => {}
            RunEvent::TimeUp => {
                console::note("the time of -d is up; the findings follow when the command ends")
            }
        })?;
        let has_failed =
            self.present_each(profiles, &plan, view).map_err(|error| exit::report(&error)).is_err();
        Ok(if has_failed && status == Exit::DONE { Exit::FAILED } else { status })
    }

    /// A file without `%p` gets the leading JVM alone, since a merged recording would blend their causes.
    fn present_each(&self, mut profiles: Vec<Profile>, plan: &Plan, view: &View) -> anyhow::Result<()> {
        if profiles.is_empty() {
            return self.print(&unrecorded(0, "the command started no JVM that could be recorded"));
        }
        verdict::sort_by_work(&mut profiles);
        let per_jvm =
            Vec::from_iter(self.files.iter().filter(|it| it.replace("%%", "").contains("%p")).cloned());
        if profiles.len() > 1 && per_jvm.len() < self.files.len() {
            console::note(
                "a file has only the JVM that used the most CPU; put %p in its name for a file of each",
            );
        }
        let (mut each, mut kept) = (Vec::new(), Ok(()));
        for profile in profiles {
            let mut profile = verdict::completed(profile, plan);
            if each.is_empty() {
                verdict::check_selection(&mut profile, view)?;
            }
            let diagnosis = verdict::diagnose(&mut profile, view, &Subject::Past)?;
            let files = if each.is_empty() { &self.files } else { &per_jvm };
            kept = kept.and(verdict::keep(&mut profile, &diagnosis, files, view, true));
            each.push(diagnosis);
        }
        self.print(&verdict::combined(each)).and(kept)
    }

    fn print(&self, diagnosis: &Diagnosis) -> anyhow::Result<()> {
        match self.json {
            true => console::print_json(diagnosis),
            false => console::print_sheet(|sheet| sheet.diagnosis(diagnosis)),
        }
    }
}

/// The diagnosis of nothing, which must not pass for that of a healthy JVM.
fn unrecorded(pid: u32, reason: &str) -> Diagnosis {
    let unchecked = Cause::ALL.map(|cause| Unchecked { cause, reason: reason.into() }).into();
    Diagnosis { origin: Origin { pid, ..Origin::default() }, unchecked, ..Diagnosis::default() }
}
