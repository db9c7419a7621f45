//! Has other people's readers take a client's files, and checks them against the work that `Load.java` did.
//!
//! Files are gathered and then read together, so that a test starts one JVM and one browser for them.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::text::Text;
use crate::harness::{Collapsed, Jdk, Run, maven, repository, scratch, skip, tool};

/// What the name of each method has that works while nothing is to be recorded.
const UNSEEN: &str = ".unseen";
const PHASES: [&str; 3] = [".first", ".second", ".third"];
/// Types that only the JVM's own recorder writes. `Load` starts threads, sleeps and fills the heap.
const JVM_EVENTS: [&str; 3] = ["jdk.ThreadStart", "jdk.GarbageCollection", "jdk.ThreadSleep"];

/// What a file is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// `traces` and `flat` together.
    Text,
    Traces,
    Flat,
    Collapsed,
    Flame,
    ReversedFlame,
    Tree,
    Jfr,
    /// JFR with the JVM's own events.
    SyncedJfr,
    /// A file of async-profiler's that the JDK's reader fails on: one after `resume`, or of `jfrsync` on JDK 8.
    TheirFlawedJfr,
}

/// The work that a file must have, and no other.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// The events with `+` between them.
    events: &'static str,
    /// The same for the phases.
    phases: &'static str,
    is_repeated: bool,
}

/// Each of these phases ran once for each of these events.
pub fn work(events: &'static str, phases: &'static str) -> Work {
    Work { events, phases, is_repeated: false }
}

impl Work {
    /// The phases ran once or more, or were sampled more often than by default.
    pub fn repeated(self) -> Work {
        Work { is_repeated: true, ..self }
    }

    fn phases(self) -> impl Iterator<Item = String> {
        self.phases.split('+').map(|phase| format!(".{phase}"))
    }

    fn absent(self) -> impl Iterator<Item = &'static str> {
        PHASES.into_iter().filter(move |phase| !self.phases.contains(&phase[1..])).chain([UNSEEN])
    }

    /// The method that does an event's work, and its samples in a phase. The upper limits catch samples that come twice.
    fn known(self, event: &str) -> (&'static str, RangeInclusive<u64>) {
        let (method, least, most) = match event {
            // 200 ms of CPU time at 10 ms.
            "cpu" => ("Load.spin", 10, 30),
            // One timer serves the process, and the kernel chooses the thread.
            "itimer" => ("Load.spin", 3, u64::MAX),
            // At least 400 ms at 50 ms.
            "wall" => ("Load.doze", 2, u64::MAX),
            // 128 MiB at up to 2 MiB.
            "alloc" => ("Load.allocate", 25, u64::MAX),
            // Four waits, and now and then one in `Thread.join`.
            "lock" => ("Load.contend", 4, 7),
            _ => panic!("no work is known for {event}"),
        };
        (method, least..=if self.is_repeated { u64::MAX } else { most })
    }

    /// Gives the samples of the known method.
    fn check_stacks(self, event: &str, stacks: &Collapsed) -> Result<u64, String> {
        let (method, range) = self.known(event);
        if let Some(frame) = self.absent().find(|frame| stacks.count(frame) > 0) {
            return Err(format!("{} {event} samples are under {frame}", stacks.count(frame)));
        }
        let counts = self.phases().map(|phase| match stacks.under(&phase).count(method) {
            count if range.contains(&count) => Ok(count),
            count => Err(format!("{count} {event} samples of {method} under {phase}, not {range:?}")),
        });
        counts.sum()
    }

    fn check_flat(self, rows: &Collapsed) -> Result<u64, String> {
        let top = match self.events {
            "alloc" => "long[]",
            "lock" => "java.lang.Object",
            // Every idle thread ends in the same function of libc's.
            "wall" => "",
            _ => "Load.spin",
        };
        let (count, range) = (rows.count(top), self.known(self.events).1);
        if count >= *range.start() { Ok(count) } else { Err(format!("{count} samples of '{top}' in {rows}")) }
    }

    /// `shown` is what `shown.js` says. Gives the number of frames on screen.
    fn check_page(self, form: Form, shown: &str) -> Result<u64, String> {
        let lines = |kind| shown.lines().filter_map(move |line: &str| line.strip_prefix(kind));
        if let Some(error) = lines("error ").next() {
            return Err(format!("the page fails: {error}"));
        }
        if let Some(frame) = self.absent().find(|frame| shown.contains(frame)) {
            return Err(format!("the page shows {frame}"));
        }
        let frames: Vec<&str> = lines(if form == Form::Tree { "row " } else { "box " }).collect();
        let place = |name: &str| {
            frames
                .iter()
                .position(|frame| frame.contains(name))
                .ok_or(format!("the page does not show {name}"))
        };
        // Each of these two is at one depth, which the phases' methods are not in a reversed graph.
        let is_reversed = place(self.known(self.events).0)? < place("Load.run")?;
        self.phases().try_for_each(|phase| place(&phase).map(drop))?;
        match is_reversed == (form == Form::ReversedFlame) {
            true => Ok(frames.len() as u64),
            false => Err("callers and callees are the wrong way round".into()),
        }
    }
}

struct File {
    name: String,
    copy: PathBuf,
    form: Form,
    work: Work,
}

impl File {
    fn beside(&self, extension: &str) -> Result<String, String> {
        let read = fs::read_to_string(format!("{}.{extension}", self.copy.display()));
        read.map_err(|_| format!("its reader '{extension}' failed"))
    }

    fn check(&self) -> Result<u64, String> {
        let text = || fs::read_to_string(&self.copy).map_err(|error| error.to_string());
        let check_stacks = |stacks: &Collapsed| self.work.check_stacks(self.work.events, stacks);
        match self.form {
            Form::Collapsed => check_stacks(&Collapsed::parse(&text()?)),
            Form::Text | Form::Traces | Form::Flat => {
                let Text { traces, flat } = Text::parse(&text()?)?;
                match self.form {
                    Form::Traces if flat.stacks.is_empty() => check_stacks(&traces),
                    Form::Flat if traces.stacks.is_empty() => self.work.check_flat(&flat),
                    Form::Text => self.work.check_flat(&flat).and(check_stacks(&traces)),
                    _ => Err("it has a part that was not asked for".into()),
                }
            }
            Form::Flame | Form::ReversedFlame | Form::Tree => {
                self.work.check_page(self.form, &self.beside("shown")?)
            }
            Form::TheirFlawedJfr => self.check_jfr("jmc").and(self.check_jfr("converter")),
            Form::Jfr | Form::SyncedJfr => {
                let counts = [self.check_jfr("jdk")?, self.check_jfr("jmc")?, self.check_jfr("converter")?];
                let agree = counts.iter().all(|&count| count == counts[0]);
                if agree { Ok(counts[0]) } else { Err(format!("its readers count {counts:?} samples")) }
            }
        }
    }

    fn check_jfr(&self, reader: &str) -> Result<u64, String> {
        let stacks = Collapsed::parse(&self.beside(reader)?);
        let of = |root: &str| stacks.filter(|stack| stack.frames[0] == root);
        let lacking = JVM_EVENTS.into_iter().find(|name| of(name).total() == 0);
        if let Some(name) = lacking.filter(|_| self.form == Form::SyncedJfr && reader != "converter") {
            return Err(format!("{reader}: no {name}"));
        }
        let counts = self.work.events.split('+').map(|event| self.work.check_stacks(event, &of(event)));
        counts.sum::<Result<u64, String>>().map_err(|fault| format!("{reader}: {fault}"))
    }
}

/// What the readers have found.
#[derive(Default)]
pub struct Verdict {
    pub faults: Vec<String>,
    /// For each good file, its name and the samples of the known method, or the frames on screen.
    pub figures: Vec<(String, u64)>,
}

/// The files that are yet to be read.
pub struct Readers {
    directory: TempDir,
    group: String,
    files: Vec<File>,
    faults: Vec<String>,
}

impl Readers {
    pub fn new() -> Readers {
        Readers { directory: scratch(), group: String::new(), files: Vec::new(), faults: Vec::new() }
    }

    /// Begins the names of the next files and faults with this.
    pub fn group(&mut self, name: &str) {
        self.group = name.to_owned();
    }

    /// Notes a fault unless this holds, and lets the client go on.
    pub fn require(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        self.faults.extend((!holds).then(|| format!("{}: {}", self.group, fault())));
    }

    /// Takes a file as it is now.
    pub fn file(&mut self, path: &Path, form: Form, work: Work) {
        let name = path.file_name().unwrap().to_string_lossy();
        match fs::read(path) {
            Ok(bytes) => self.bytes(&name, &bytes, form, work),
            Err(error) => self.require(false, || format!("{name}: {error}")),
        }
    }

    pub fn bytes(&mut self, name: &str, bytes: &[u8], form: Form, work: Work) {
        let extension = match form {
            Form::Flame | Form::ReversedFlame | Form::Tree => "html",
            Form::Jfr | Form::SyncedJfr | Form::TheirFlawedJfr => "jfr",
            _ => "txt",
        };
        let copy = self.directory.path().join(format!("{}.{extension}", self.files.len()));
        fs::write(&copy, bytes).unwrap();
        self.files.push(File { name: format!("{} {name}", self.group), copy, form, work });
    }

    /// Reads them all. If one fails, the copies are kept.
    pub fn judge(mut self) -> Verdict {
        for (extension, read) in [("jfr", read_jfr as fn(&[&Path]) -> Option<()>), ("html", show_pages)] {
            let is_due = |file: &File| file.copy.extension().is_some_and(|it| it == extension);
            let due: Vec<&Path> = self.files.iter().filter(|it| is_due(it)).map(|it| &*it.copy).collect();
            if !due.is_empty() && read(&due).is_none() {
                self.files.retain(|file| !is_due(file));
            }
        }
        let mut verdict = Verdict { faults: self.faults, ..Verdict::default() };
        for file in &self.files {
            match file.check() {
                Ok(figure) => verdict.figures.push((file.name.clone(), figure)),
                Err(fault) => {
                    verdict.faults.push(format!("{} ({}): {fault}", file.name, file.copy.display()));
                    self.directory.disable_cleanup(true);
                }
            }
        }
        verdict
    }
}

fn read_jfr(files: &[&Path]) -> Option<()> {
    let jars = [maven::jars(maven::JMC)?, maven::jars(maven::JFR_CONVERTER)?].concat();
    let reader = Jdk::find(25)?.java("clients/ReadThreeWays").jars(jars).flag("-XX:TieredStopAtLevel=1");
    eprint!("{}", reader.args(files).run().success().stderr);
    Some(())
}

fn show_pages(files: &[&Path]) -> Option<()> {
    let (node, chromium) = (tool("node")?, tool("chromium")?);
    if !repository().join("node_modules/playwright-core").exists() {
        return skip("playwright-core is missing; run npm ci");
    }
    let mut command = Command::new(node);
    command.arg(repository().join("tests/browser/shown.js")).args(files).env("CHROMIUM", chromium);
    command.run().success();
    Some(())
}
