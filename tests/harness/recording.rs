//! A recording that lasts for a known amount of work, however loaded the machine is.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::{Collapsed, Process, Run, jprof, scratch};

/// A recording between `jprof start` and `jprof stop`.
pub struct Recording {
    pid: String,
}

impl Recording {
    /// Runs `jprof start ARGUMENTS PID`.
    #[track_caller]
    pub fn start(target: &Process, arguments: &str) -> Recording {
        eprint!(
            "{}",
            jprof("start").args(arguments.split_whitespace()).arg(target.pid()).run().success().stderr
        );
        Recording { pid: target.pid() }
    }

    /// The recording that the target's agent began by itself.
    pub fn in_progress(target: &Process) -> Recording {
        Recording { pid: target.pid() }
    }

    /// Records until the target has used this much processor time.
    #[track_caller]
    pub fn of_cpu_seconds(target: &mut Process, arguments: &str, seconds: f64) -> Recorded {
        let recording = Recording::start(target, arguments);
        target.wait_for_cpu(Duration::from_secs_f64(seconds));
        recording.stop()
    }

    /// Goes on until the stacks with a frame containing `text` have `count` CPU samples of 10 ms.
    ///
    /// On a loaded machine, more of the process's time goes elsewhere.
    #[track_caller]
    pub fn wait_for_samples(&self, target: &mut Process, text: &str, count: u64) {
        const SPARE: u64 = 50;
        let mut taken = 0;
        while taken < count {
            target.wait_for_cpu(Duration::from_millis(10 * (count - taken + SPARE)));
            let now = self.dump().collapsed("-e cpu").count(text);
            assert!(now > taken, "{text} gets no samples");
            taken = now;
        }
    }

    /// Runs `jprof dump`.
    #[track_caller]
    pub fn dump(&self) -> Recorded {
        self.save("dump")
    }

    /// Runs `jprof stop`.
    #[track_caller]
    pub fn stop(self) -> Recorded {
        self.save("stop")
    }

    #[track_caller]
    fn save(&self, command: &str) -> Recorded {
        let recorded = Recorded::empty();
        eprint!("{}", jprof(command).arg("-f").arg(recorded.path()).arg(&self.pid).run().success().stderr);
        recorded
    }
}

/// A JFR file that is deleted on drop.
pub struct Recorded {
    directory: TempDir,
}

impl Recorded {
    /// A place for a file that is yet to be written.
    pub fn empty() -> Recorded {
        Recorded { directory: scratch() }
    }

    /// Where it is.
    pub fn path(&self) -> PathBuf {
        self.directory.path().join("recording.jfr")
    }

    /// The stacks that `jprof convert ARGUMENTS` gives.
    #[track_caller]
    pub fn collapsed(&self, arguments: &str) -> Collapsed {
        let mut convert = jprof("convert -o collapsed");
        Collapsed::parse(&convert.args(arguments.split_whitespace()).arg(self.path()).run().success().stdout)
    }

    /// What `jprof report --json ARGUMENTS` gives, with every row.
    #[track_caller]
    pub fn report(&self, arguments: &str) -> Value {
        let mut report = jprof("report --json --limit 0");
        let output = report.args(arguments.split_whitespace()).arg(self.path()).run().success();
        serde_json::from_str(&output.stdout).unwrap()
    }

    /// The trust summary of each event, as `jprof report --json` gives it.
    #[track_caller]
    pub fn trust(&self) -> Vec<Value> {
        self.report("")["events"].as_array().unwrap().iter().map(|event| event["trust"].clone()).collect()
    }
}
