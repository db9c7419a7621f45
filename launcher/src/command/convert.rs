//! `jprof convert`: any readable format to any writable one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use jprof_profile::model::Parts;
use jprof_profile::options::Options;
use jprof_profile::output::{self, Outputs};

use crate::console;
use crate::exit::{Exit, usage};
use crate::flags::{OutputFlags, ViewFlags};
use crate::input::InputFlags;

const EXAMPLES: &str = "\
Examples:
  jprof convert recording.jfr -f flame.html
  jprof convert -e alloc --total recording.jfr -o collapsed
  jprof convert windows/*.jfr --from 2026-03-01T14:00 --to 2026-03-01T14:10 -f incident.html
  perf script | jprof convert - --perf-map /tmp/perf-4121.map -f flame.html";

/// Convert profiles to another format, merging them if there are several
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Convert {
    /// JFR, collapsed text, pprof, `perf script` output or jprof's HTML, gzipped or not; - is stdin
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    view: ViewFlags,
}

impl Convert {
    /// Reads the inputs and writes the outputs.
    pub fn run(self) -> anyhow::Result<Exit> {
        let Options { mut destination, view, .. } =
            Options::from_settings(&[self.output.settings(), self.view.settings()].concat())?;
        if destination.files.is_empty() && destination.format.is_none() {
            return Err(usage("convert needs an output; add -f FILE, or -o FORMAT for standard output"));
        }
        check_apart(&self.inputs, &destination.files)?;
        let (scratch, shows_times) = (output::scratch_for(&destination), output::shows_times(&destination));
        let mut profile = self
            .input
            .open(&self.inputs, scratch)?
            .with_leak(view.leak)
            .merge(&view.selection, shows_times)?;
        destination.expect(profile.events());
        let mut outputs = Outputs::open(&destination, profile.origin().pid)?.without_rescue();
        let written = outputs.write_parts(&mut profile, &view);
        outputs.take_warnings().iter().for_each(console::warn);
        for path in written? {
            console::note(format_args!("wrote {}", path.display()));
        }
        Ok(Exit::DONE)
    }
}

/// Refuses an output that would replace an input.
pub(super) fn check_apart(inputs: &[PathBuf], outputs: &[String]) -> anyhow::Result<()> {
    let is_input = |file: &&String| inputs.iter().any(|input| is_same_file(input, Path::new(file)));
    match outputs.iter().find(is_input) {
        Some(file) => Err(usage(format!("{file} is both an input and the output; write to another file"))),
        None => Ok(()),
    }
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    identity(first).is_some_and(|first| Some(first) == identity(second))
}
