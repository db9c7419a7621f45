//! `asprof collect`: a foreground recording, which ends with the launcher.

use anyhow::bail;
use jprof_profile::asprof::reply;
use jprof_profile::options::{Options, Setting};

use super::Job;
use crate::session::{Outcome, Session, Step, WindowWriter};
use crate::{console, interrupt};

impl Job<'_> {
    /// Records for this long, or until Ctrl-C or the JVM's exit. None of them is a failure.
    pub(super) fn collect(&self, settings: &[Setting], seconds: u64) -> anyhow::Result<()> {
        let options = Options::from_settings(settings)?;
        let mut writer = WindowWriter::open(&options, self.jvm.process.pid)?;
        self.release_finished()?;
        let mut session = Session::begin(&self.jvm, settings, self.agent_dir)?;
        let (mut has_begun, mut last) = (false, None);
        let outcome = loop {
            match session.step() {
                Step::Recording if !has_begun && !session.profile().events.is_empty() => {
                    has_begun = true;
                    console::say(reply::collecting(seconds));
                }
                Step::Recording => {}
                Step::Progress(text) => console::inform(text),
                Step::Window(window) if options.destination.looping => writer.write(*window)?,
                Step::Window(window) => last = Some(*window),
                Step::Ended(outcome) => break outcome,
            }
        };
        match outcome {
            Outcome::Done if interrupt::is_requested() => console::say(reply::INTERRUPTED),
            Outcome::Done => console::say(reply::DONE),
            Outcome::JvmExited(_) | Outcome::JvmDied(_) => console::say(reply::EXITED),
            Outcome::Failed(_) => {}
        }
        session.unmatched().iter().for_each(console::warn);
        last.map(|window| writer.write(window)).transpose()?;
        writer.finish()?;
        match outcome {
            Outcome::Failed(cause) => bail!(cause),
            Outcome::JvmDied(_) => outcome.conclude(self.jvm.process.pid).map(drop),
            Outcome::Done | Outcome::JvmExited(_) => Ok(()),
        }
    }
}
