//! The progress bar, which appears only on a terminal.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jprof_profile::analysis::figure;
use jprof_profile::model::Profile;

/// How far a recording has come.
pub struct Progress {
    bar: ProgressBar,
    timeout: Option<Duration>,
    /// How many of the window's samples have been added up, and their sum.
    counted: (usize, u64),
}

impl Progress {
    /// A bar for a recording of this length, or a spinner for one that runs until it is stopped.
    pub fn new(pid: u32, timeout: Option<Duration>) -> Progress {
        let template = if timeout.is_some() {
            "{prefix} [{bar:24}] {wide_msg}"
        } else {
            "{prefix} {spinner} {wide_msg}"
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(timeout.unwrap_or_default().as_millis() as u64)
            .with_style(style.progress_chars("=> "))
            .with_prefix(format!("Recording {pid}"))
            .with_finish(ProgressFinish::AndClear);
        let bar = if crate::console::is_quiet() { ProgressBar::hidden() } else { bar };
        Progress { bar, timeout, counted: (0, 0) }
    }

    /// Brings the bar up to date with the current window, or with the `total` of samples if that is known.
    pub fn show(&mut self, began: Option<Instant>, window: &Profile, total: Option<u64>) {
        let Some(began) = began.filter(|_| !self.bar.is_hidden()) else { return };
        let new = window.samples.iter().skip(self.counted.0).map(|sample| sample.count);
        self.counted = (window.samples.len(), self.counted.1 + new.sum::<u64>());
        let elapsed = began.elapsed().min(self.timeout.unwrap_or(Duration::MAX));
        let of =
            self.timeout.map(|timeout| format!(" of {}", figure::time(timeout.into()))).unwrap_or_default();
        let samples = figure::counted(total.unwrap_or(self.counted.1), "sample");
        self.bar.set_position(elapsed.as_millis() as u64);
        self.bar.set_message(format!("{} s{of}, {samples}; Ctrl-C ends it early", elapsed.as_secs()));
        // The bar leaves the cursor in the last column, where an echoed ^C would move it off the bar's line.
        let _ = std::io::stderr().write_all(b"\r");
    }

    /// Takes the bar off the screen while something else prints. The count starts again with the window.
    pub fn suspend<T>(&mut self, print: impl FnOnce() -> T) -> T {
        self.counted = (0, 0);
        self.bar.suspend(print)
    }
}
