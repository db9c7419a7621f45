//! Results on stdout and messages on stderr, neither of which panics when its reader has gone.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use anyhow::Context;
use jprof_profile::formats::text::Sheet;
use jprof_profile::output::is_colour_allowed;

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

/// Writes `jprof: MESSAGE` to stderr, as one line with no control characters.
pub fn note(message: impl Display) {
    let message: String = message.to_string().chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    // With stderr gone there is nowhere left to report to.
    let _ = io::stderr().write_all(format!("jprof: {message}\n").as_bytes());
}

/// Writes `jprof: warning: MESSAGE` to stderr.
pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// Whether colour belongs on this stream: it is a terminal, and `NO_COLOR` is not set.
pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && is_colour_allowed()
}
