//! Child processes whose output is captured, and for which every wait is bounded.

use std::fmt;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// How long a wait may last before it counts as a hang. Generous, for loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long to wait for a pipe that a descendant of an ended process may still hold.
const PIPE_PATIENCE: Duration = Duration::from_secs(5);
const QUOTED_CHARACTERS: usize = 6000;

/// Waits for `condition`, and fails the test with `what` after [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(PATIENCE, condition), "gave up waiting until {what}");
}

fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

/// `nohup` and a shell's `&` make a process ignore these signals, and its children inherit that.
/// A handler that does nothing has the same effect here, and is not inherited.
fn keep_ignored_signals_from_children() {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored = u64::from_str_radix(mask.trim(), 16).unwrap();
    for signal in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM].map(Signal::as_raw) {
        if ignored & (1 << (signal - 1)) != 0 {
            signal_hook::flag::register(signal, Arc::default()).unwrap();
        }
    }
}

/// Runs a [`Command`] under the harness's watch.
pub trait Run {
    /// Starts it in a process group of its own, with all three streams piped.
    fn start(&mut self) -> Process;

    /// Runs it to its end.
    #[track_caller]
    fn run(&mut self) -> Output {
        self.start().finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Process {
        static SIGNALS: Once = Once::new();
        SIGNALS.call_once(keep_ignored_signals_from_children);
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let command = format!("{self:?}");
        let mut child = self.spawn().unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        let stdout = Capture::of(child.stdout.take().unwrap());
        let stderr = Capture::of(child.stderr.take().unwrap());
        Process { command, child, stdout, stderr, consumed: 0 }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Capture {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 1 << 14];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Capture { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// A running child. It is killed on drop, with its process group.
pub struct Process {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
    /// How many lines of stdout [`Process::wait_for_line`] has passed.
    consumed: usize,
}

impl Process {
    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The process id, as a command-line argument.
    pub fn pid(&self) -> String {
        self.id().to_string()
    }

    /// Whether it is still running.
    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Writes a line to its stdin.
    pub fn send_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().expect("stdin is closed"), "{line}").unwrap();
    }

    /// Closes its stdin.
    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// What it has written to stdout so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// What it has written to stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits for the next line of stdout that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn wait_for_line(&mut self, prefix: &str) -> String {
        let mut found = None;
        holds_within(PATIENCE, || {
            let closed = self.stdout.reader.is_finished();
            let text = self.stdout();
            let mut lines =
                text.split_inclusive('\n').filter(|line| line.ends_with('\n')).skip(self.consumed);
            found = lines.find_map(|line| {
                self.consumed += 1;
                line.strip_prefix(prefix).map(|rest| rest.trim().to_owned())
            });
            found.is_some() || closed
        });
        let Some(rest) = found else { panic!("no line starts with '{prefix}': {self}") };
        rest
    }

    /// Waits until its stderr holds `text`.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        holds_within(PATIENCE, || self.stderr.reader.is_finished() || self.stderr().contains(text));
        assert!(self.stderr().contains(text), "stderr lacks '{text}': {self}");
    }

    /// The processor time that all its threads have used, ended ones included, by the kernel's count.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let after_name = stat.rsplit_once(") ").unwrap().1;
        let ticks: u64 = after_name.split(' ').skip(11).take(2).map(|n| n.parse::<u64>().unwrap()).sum();
        Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// Waits until it has used `more` processor time, which gives a known sample count under any load.
    #[track_caller]
    pub fn wait_for_cpu(&mut self, more: Duration) {
        let goal = self.cpu_time() + more;
        // Slow progress is a loaded machine; only none is a hang.
        while let Some(reached) = Some(self.cpu_time()).filter(|&reached| reached < goal) {
            let step = goal.min(reached + Duration::from_secs(1));
            let moved = holds_within(PATIENCE, || !self.is_alive() || self.cpu_time() >= step);
            assert!(moved && self.is_alive(), "it did not run for {more:?}: {self}");
        }
    }

    /// Its resident memory, in bytes.
    pub fn resident_bytes(&self) -> u64 {
        let statm = fs::read_to_string(format!("/proc/{}/statm", self.id())).unwrap();
        statm.split(' ').nth(1).unwrap().parse::<u64>().unwrap() * rustix::param::page_size() as u64
    }

    /// Closes its stdin and waits for its end.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        self.finish_within(PATIENCE)
    }

    /// Like [`Process::finish`], for work that may outlast [`PATIENCE`].
    #[track_caller]
    pub fn finish_within(&mut self, limit: Duration) -> Output {
        self.close_stdin();
        assert!(holds_within(limit, || !self.is_alive()), "still running after {limit:?}: {self}");
        holds_within(PIPE_PATIENCE, || self.stdout.reader.is_finished() && self.stderr.reader.is_finished());
        let stdout_bytes = self.stdout.bytes.lock().unwrap().clone();
        Output {
            command: self.command.clone(),
            status: self.child.wait().unwrap(),
            stdout: self.stdout(),
            stdout_bytes,
            stderr: self.stderr(),
        }
    }

    /// Kills it and its process group, unless it has ended.
    pub fn kill(&mut self) {
        if self.is_alive() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        quote(f, &self.command, &self.stdout(), &self.stderr())
    }
}

/// What an ended process left. It displays as the command with its output.
#[derive(Clone, Debug)]
pub struct Output {
    command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its stdout, as text.
    pub stdout: String,
    /// Its stdout, unchanged.
    pub stdout_bytes: Vec<u8>,
    /// Its stderr.
    pub stderr: String,
}

impl Output {
    /// Fails the test unless the status is 0.
    #[track_caller]
    pub fn success(self) -> Output {
        self.exits_with(0)
    }

    /// Fails the test unless the status is `code`.
    #[track_caller]
    pub fn exits_with(self, code: i32) -> Output {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    /// The number that follows `prefix` on a line of stdout, as in `figure("TRUTH large")`.
    #[track_caller]
    pub fn figure(&self, prefix: &str) -> f64 {
        let mut rests = self.stdout.lines().filter_map(|line| line.strip_prefix(prefix));
        let number = rests.find_map(|rest| rest.split_whitespace().next()?.parse().ok());
        let Some(number) = number else { panic!("no number follows '{prefix}': {self}") };
        number
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        quote(f, &format!("{} ({})", self.command, self.status), &self.stdout, &self.stderr)
    }
}

fn quote(f: &mut fmt::Formatter, command: &str, stdout: &str, stderr: &str) -> fmt::Result {
    write!(f, "{command}\n--- stdout\n{stdout:.QUOTED_CHARACTERS$}\n--- stderr\n{stderr:.QUOTED_CHARACTERS$}")
}
