//! Failed writes in a process that the signals of such writes would end. It is alone in its process.

use std::fs::File;

use jprof_profile::model::{Event, FrameKind, Profile, Sample};
use jprof_profile::options::{Destination, View};
use jprof_profile::output::Outputs;
use nix::sys::signal::{SigHandler, Signal, signal};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::process::{Resource, getrlimit, setrlimit};

#[test]
fn a_closed_pipe_and_a_limit_on_file_size_are_errors_and_not_signals() {
    let mut profile = Profile { events: vec![Event::default()], ..Profile::default() };
    let frame = profile.named_frame("main", FrameKind::Native);
    profile.samples.push(Sample {
        stack: profile.stacks.intern([frame]),
        weight: 1,
        count: 1,
        ..Sample::default()
    });
    let directory = tempfile::tempdir().unwrap();
    let open = |name: &str| {
        let files = vec![directory.path().join(name).display().to_string()];
        Outputs::open(&Destination { files, ..Destination::default() }, 1).unwrap().without_rescue()
    };
    let pipe = directory.path().join("pipe");
    rustix::fs::mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
    let reader =
        File::from(rustix::fs::open(&pipe, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty()).unwrap());
    let (mut piped, mut file, view) = (open("pipe"), open("a.jfr"), &View::default());
    drop(reader);

    for fatal in [Signal::SIGPIPE, Signal::SIGXFSZ] {
        // SAFETY: the default action is no handler.
        unsafe { signal(fatal, SigHandler::SigDfl) }.unwrap();
    }
    let limit = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, rustix::process::Rlimit { current: Some(1000), ..limit }).unwrap();
    let errors = [
        (piped.write_parts(&mut &profile, view).err(), "nothing reads the pipe"),
        (file.append(&mut &profile, view).err(), "ulimit -f"),
        (file.write_parts(&mut &profile, view).err(), "ulimit -f"),
    ];
    setrlimit(Resource::Fsize, limit).unwrap();
    for (error, cause) in errors {
        assert!(error.unwrap().to_string().contains(cause), "{cause}");
    }
}
