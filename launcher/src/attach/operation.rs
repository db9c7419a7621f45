//! HotSpot's attach operations, such as `jcmd` and `load`, on the user's behalf.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::hotspot::{self, MAX_ARGUMENT_BYTES};
use super::{LOAD_WAIT, TargetFs, refusal};
use crate::exit::usage;
use crate::target::{Jvm, Stall};
use crate::{console, interrupt};

/// Every request has this many arguments.
const ARGUMENTS: usize = 3;
const MAX_STATUS_BYTES: u64 = 32;
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
const POLL: Duration = Duration::from_millis(100);

/// The JVM's reply, whose text is read as it comes.
pub struct Reply<'a> {
    /// HotSpot's status: 0 unless the operation has failed.
    pub status: i32,
    jvm: &'a Jvm,
    stream: BufReader<UnixStream>,
}

/// Asks for an operation, and waits for its status. Words beyond those that it takes are joined to the last.
pub fn operate<'a>(jvm: &'a Jvm, name: &str, words: &[String]) -> anyhow::Result<Reply<'a>> {
    let (single, rest) = words.split_at(words.len().min(if name == "jcmd" { 0 } else { ARGUMENTS - 1 }));
    let mut arguments = [single, &[rest.join(" ")]].concat();
    arguments.resize(ARGUMENTS, String::new());
    if arguments.iter().any(|argument| argument.len() > MAX_ARGUMENT_BYTES) {
        return Err(usage(format!(
            "the JVM takes at most {MAX_ARGUMENT_BYTES} bytes in an argument of {name}; shorten it"
        )));
    }
    interrupt::watch()?;
    let send = || {
        let target_fs = TargetFs::of(&jvm.process).context("cannot open its root directory")?;
        hotspot::check_listener(jvm)?;
        let mut stream = hotspot::connect(jvm, &target_fs)?;
        stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(POLL)))?;
        stream.write_all(format!("1\0{name}\0{}\0", arguments.join("\0")).as_bytes())?;
        anyhow::Ok(BufReader::new(stream))
    };
    let mut reply = Reply { status: 0, jvm, stream: send().with_context(|| refusal(jvm.process.pid))? };
    let mut line = Vec::new();
    reply.wait(|stream| stream.take(MAX_STATUS_BYTES - line.len() as u64).read_until(b'\n', &mut line))?;
    let Ok(status) = String::from_utf8_lossy(&line).trim().parse() else {
        let cause =
            if jvm.process.is_exiting() { "it has exited" } else { "run jprof as the JVM's user and group" };
        bail!("JVM {} closed its attach socket without an answer; {cause}", jvm.process.pid);
    };
    Ok(Reply { status, ..reply })
}

impl Reply<'_> {
    /// Copies the text to standard output, until either ends.
    pub fn print(mut self) -> anyhow::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match self.wait(|stream| stream.read(&mut buffer))? {
                0 if self.jvm.process.is_exiting() => {
                    bail!("JVM {} has exited, so its answer may be cut short", self.jvm.process.pid)
                }
                length @ 1.. if console::relay(&mut buffer[..length])? => {}
                _ => return Ok(()),
            }
        }
    }

    /// The text, where it is only a message.
    pub fn message(mut self) -> anyhow::Result<String> {
        let mut text = Vec::new();
        self.wait(|stream| stream.take(MAX_MESSAGE_BYTES - text.len() as u64).read_to_end(&mut text))?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// A heap dump takes as long as it takes, so only Ctrl-C or the JVM's exit ends this wait.
    fn wait(
        &mut self,
        mut read: impl FnMut(&mut BufReader<UnixStream>) -> io::Result<usize>,
    ) -> anyhow::Result<usize> {
        let (process, mut untold_since) = (&self.jvm.process, Some(Instant::now()));
        while !interrupt::is_requested() {
            match read(&mut self.stream) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(0),
                result => return result.context("cannot read the JVM's answer"),
            }
            if process.has_exited() {
                return Ok(0);
            } else if untold_since.take_if(|since| since.elapsed() > LOAD_WAIT).is_some() {
                console::note(format_args!("still waiting for JVM {}: {}", process.pid, Stall::of(process)));
            }
        }
        bail!("interrupted before JVM {} had answered; it may still carry out the command", process.pid)
    }
}

/// What came of `load`: the status, or else what `Agent_OnAttach` returned. From JDK 21 a failure has status 0 too.
pub fn load_result(status: i32, message: &str) -> i32 {
    match message.lines().next() {
        Some(line) if status == 0 => line.trim_start_matches("return code: ").parse().unwrap_or(-1),
        _ => status,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_jdk_words_the_result_of_a_load_in_its_own_way() {
        let replies =
            [(0, "0\n"), (0, "return code: 200\n"), (0, "/x.so was not loaded.\n"), (-1, ""), (0, "")];
        assert_eq!(replies.map(|(status, message)| load_result(status, message)), [0, 200, -1, -1, 0]);
    }
}
