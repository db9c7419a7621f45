//! A JVM that calls async-profiler's Java API on request, and notes the replies.

use std::path::PathBuf;

use super::library::{Library, Transcript};
use super::readers::{Form, Readers, Work};
use crate::harness::{Java, Jdk, Jvm, maven};

pub const API: &str = "one.profiler.AsyncProfiler";
pub const STARTED: &str = "Profiling started\n";

/// `Drive.java` without the API. The heap is small, so that `Load` causes collections.
pub fn drive(jdk: &Jdk) -> Java {
    let java = jdk.java("clients/Drive").portable().flags(["-XX:TieredStopAtLevel=1", "-Xmx64m"]);
    java.flags((jdk.version >= 24).then_some("--enable-native-access=ALL-UNNAMED"))
}

pub fn api_jar() -> PathBuf {
    maven::jars(maven::ASYNC_PROFILER).unwrap().remove(0)
}

pub struct Session<'a> {
    pub jvm: Jvm,
    pub readers: &'a mut Readers,
    transcript: Transcript,
}

impl<'a> Session<'a> {
    pub fn of(java: Java, readers: &'a mut Readers) -> Session<'a> {
        Session { jvm: java.spawn(), readers, transcript: Transcript::new() }
    }

    /// One that has loaded the library with `getInstance(path)`.
    pub fn with(library: Library, jdk: &Jdk, readers: &'a mut Readers) -> Session<'a> {
        let mut session = Session::of(drive(jdk).jars([api_jar()]), readers);
        session.load(&["static", API, "getInstance", library.path().to_str().unwrap()]);
        session
    }

    /// Sends a line that gets the profiler.
    #[track_caller]
    pub fn load(&mut self, words: &[&str]) {
        assert_eq!(self.ask(words), "loaded", "{}", *self.jvm);
    }

    /// Sends a line, and leaves it out of the transcript.
    #[track_caller]
    pub fn ask(&mut self, words: &[&str]) -> String {
        self.jvm.send_line(&words.join("\t"));
        let reply = self.jvm.wait_for_line("REPLY <");
        reply.strip_suffix('>').unwrap().replace('\u{c}', "\n")
    }

    pub fn note(&mut self, command: &str, reply: &str) {
        self.transcript.push((command.to_owned(), reply.to_owned()));
    }

    /// Calls `METHOD ARGUMENT...`.
    #[track_caller]
    pub fn call(&mut self, line: &str) -> String {
        let reply = self.ask(&line.split(' ').collect::<Vec<_>>());
        self.note(line, &reply);
        reply
    }

    #[track_caller]
    pub fn execute(&mut self, command: &str) -> String {
        self.call(&format!("execute {command}"))
    }

    /// Executes a command whose reply the client depends on.
    #[track_caller]
    pub fn expect(&mut self, command: &str, beginning: &str) {
        let reply = self.execute(command);
        self.readers.require(reply.starts_with(beginning), || format!("{command} answers {reply:?}"));
    }

    /// Calls a method that answers with a profile.
    #[track_caller]
    pub fn profile(&mut self, line: &str, form: Form, work: Work) -> String {
        let reply = self.ask(&line.split(' ').collect::<Vec<_>>());
        match reply.starts_with("throws ") {
            true => self.readers.require(false, || format!("{line} {reply}")),
            false => self.readers.bytes(line, reply.as_bytes(), form, work),
        }
        reply
    }

    /// Hands a file of the JVM's directory to the readers.
    pub fn file(&mut self, name: &str, form: Form, work: Work) {
        self.readers.file(&self.jvm.path(name), form, work);
    }

    /// Runs `Load` for these events, under the method of a phase.
    #[track_caller]
    pub fn work(&mut self, phase: &str, events: &str) {
        assert_eq!(self.ask(&["work", phase, events]), "null");
    }

    /// Lets the JVM exit. Its files last as long as the session.
    #[track_caller]
    pub fn exit(&mut self) -> Transcript {
        eprint!("{}", self.jvm.finish().success().stderr);
        std::mem::take(&mut self.transcript)
    }
}
