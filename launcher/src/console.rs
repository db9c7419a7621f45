//! Results on stdout and messages on stderr, neither of which panics when its reader has gone.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use jprof_profile::formats::text::Sheet;
use jprof_profile::options::LogLevel;
use jprof_profile::output::is_colour_allowed;

/// Which messages are written, and how they begin.
#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Plain,
    Quiet,
    Asprof(LogLevel),
}

static VOICE: Mutex<Voice> = Mutex::new(Voice::Plain);

/// Writes a result to stdout. A reader that stops early, as `head` does, is no error.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes text to stdout as it is; see [`print_with`].
pub fn print(text: impl Display) -> anyhow::Result<()> {
    print_with(|out| write!(out, "{text}"))
}

/// Writes tables to stdout, in colour on a terminal; see [`print_with`].
pub fn print_sheet(write: impl FnOnce(&mut Sheet) -> io::Result<()>) -> anyhow::Result<()> {
    print_with(|out| write(&mut Sheet::new(out, has_colour(&io::stdout()))))
}

/// Writes a JSON document to stdout; see [`print_with`].
pub fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    print_with(|out| {
        serde_json::to_writer_pretty(&mut *out, document)?;
        writeln!(out)
    })
}

/// Passes on a JVM's own text, of which a terminal gets no control codes. Says whether stdout still has a reader.
pub fn relay(text: &mut [u8]) -> anyhow::Result<bool> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        let codes = text.iter_mut().filter(|byte| byte.is_ascii_control() && !b"\n\t".contains(byte));
        codes.for_each(|byte| *byte = b' ');
    }
    match out.write_all(text).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

/// Drops what [`inform`] is given, and the progress bar.
pub fn be_quiet() {
    *voice() = Voice::Quiet;
}

/// Whether progress is unwanted.
pub fn is_quiet() -> bool {
    *voice() != Voice::Plain
}

/// Has each message begin with its level, as async-profiler's do, and drops those below this one.
pub fn speak_as_asprof(least: LogLevel) {
    *voice() = Voice::Asprof(least);
}

fn voice() -> MutexGuard<'static, Voice> {
    VOICE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As [`note`], for progress and summaries, which `--quiet` drops.
pub fn inform(message: impl Display) {
    tell(LogLevel::Debug, message);
}

/// Writes `jprof: MESSAGE` to stderr.
pub fn note(message: impl Display) {
    tell(LogLevel::Info, message);
}

/// Writes `jprof: warning: MESSAGE` to stderr.
pub fn warn(message: impl Display) {
    tell(LogLevel::Warn, message);
}

/// As [`note`], for the failure that ends the launcher.
pub fn complain(message: impl Display) {
    tell(LogLevel::Error, message);
}

fn tell(level: LogLevel, message: impl Display) {
    let voice = *voice();
    match (voice, level) {
        (Voice::Quiet, LogLevel::Debug) => {}
        (Voice::Asprof(least), _) if level < least => {}
        (Voice::Asprof(_), _) => say(format_args!("[{}] {message}", format!("{level:?}").to_uppercase())),
        (_, LogLevel::Warn) => say(format_args!("jprof: warning: {message}")),
        _ => say(format_args!("jprof: {message}")),
    }
}

/// Writes to stderr as it is, but as one line with no control characters.
pub fn say(message: impl Display) {
    let message: String = message.to_string().chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    // With stderr gone there is nowhere left to report to.
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Whether colour belongs on this stream: it is a terminal, and `NO_COLOR` is not set.
pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && is_colour_allowed()
}
