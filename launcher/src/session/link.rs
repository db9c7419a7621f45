//! One request to the agent, and the records that answer it.

use std::fs::File;
use std::io::{IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use jprof_profile::options::Setting;
use jprof_profile::wire::{Decoder, Record, Request, Verb};
use rustix::fs::fcntl_get_seals;
use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::{ANSWER_WAIT, TICK};
use crate::attach::{self, Library};
use crate::interrupt;
use crate::target::{Jvm, Process, Stall};

const CHUNK: usize = 64 << 10;
/// Beyond these 64 MB the agent is left to drop samples, and count them.
const MOST_CHUNKS: usize = 1024;
/// Far more than an agent holds back.
const LONGEST_REST: u64 = 1 << 30;
/// The most that an answer may take up, if it holds a window or a map; and if it does not.
const LONGEST_ANSWER: usize = 2 << 30;
const LONGEST_SHORT_ANSWER: usize = 16 << 20;
/// How long an answer may go on, and how long after Ctrl-C.
const WHOLE_ANSWER_WAIT: Duration = Duration::from_secs(300);
const INTERRUPTED_WAIT: Duration = Duration::from_secs(1);

/// A connection to the agent. A thread of its own empties the socket, whatever the caller is busy with.
pub struct Link {
    stream: UnixStream,
    chunks: Receiver<Vec<u8>>,
    decoder: Decoder,
    /// The bytes that have come, and what their records take up besides.
    received: usize,
    /// The agent's file stays for as long as its symbols may be read.
    _library: Option<Library>,
}

/// What a wait on the link brought.
#[expect(clippy::large_enum_variant, reason = "a value is never stored, and is nearly always a record")]
pub enum Incoming {
    /// A record.
    Record(Record),
    /// Nothing.
    Silence,
    /// The other end has gone.
    Closed,
}

impl Link {
    /// Loads the agent into a JVM that `attach::find` gave, and sends the request.
    pub fn open(jvm: &Jvm, agent_dir: Option<&Path>, request: &Request) -> anyhow::Result<Link> {
        interrupt::watch()?;
        let (stream, library) = attach::connect(jvm, agent_dir)?;
        let mut link = Link::over(stream, request)?;
        link._library = Some(library);
        Ok(link)
    }

    /// Sends the request to an agent that has connected.
    pub fn over(mut stream: UnixStream, request: &Request) -> anyhow::Result<Link> {
        stream.set_write_timeout(Some(ANSWER_WAIT))?;
        // An agent that refuses may hang up first, and what it said is still to be read.
        let _ = stream.write_all(&request.to_bytes());
        let (sender, chunks) = crossbeam_channel::bounded(MOST_CHUNKS);
        let reader = stream.try_clone()?;
        let thread = std::thread::Builder::new().name("jprof-socket".into());
        thread.spawn(move || read_all(reader, &sender)).context("cannot start a thread")?;
        Ok(Link { stream, chunks, decoder: Decoder::default(), received: 0, _library: None })
    }

    /// The next record, if one comes within this time. Bytes that make no record count as silence.
    pub fn receive(&mut self, patience: Duration) -> anyhow::Result<Incoming> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(record) = self.decoder.next_record()? {
                self.received += size_of::<Record>();
                return Ok(Incoming::Record(record));
            } else if Instant::now() > deadline {
                return Ok(Incoming::Silence);
            }
            match self.chunks.recv_deadline(deadline) {
                Ok(chunk) => {
                    self.received += chunk.len();
                    self.decoder.feed(&chunk);
                }
                Err(RecvTimeoutError::Timeout) => return Ok(Incoming::Silence),
                Err(RecvTimeoutError::Disconnected) => return Ok(Incoming::Closed),
            }
        }
    }

    /// Sends end of file, which ends a foreground recording. Records still arrive.
    pub fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// Reads the socket, and then the file with the rest that an agent passes when it cannot wait for room.
fn read_all(stream: UnixStream, chunks: &Sender<Vec<u8>>) {
    let (mut buffer, mut rest) = (vec![0; CHUNK], None);
    loop {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let received =
            recvmsg(&stream, &mut [IoSliceMut::new(&mut buffer)], &mut attached, RecvFlags::CMSG_CLOEXEC);
        if let Some(RecvAncillaryMessage::ScmRights(mut files)) = attached.drain().next() {
            // Only a memory file has seals, and a read of one cannot hang.
            rest = files.next().filter(|file| fcntl_get_seals(file).is_ok()).map(File::from);
        }
        match received.map(|message| message.bytes) {
            Err(Errno::INTR) => {}
            Ok(length @ 1..) if chunks.send(buffer[..length].to_vec()).is_ok() => {}
            _ => break,
        }
    }
    for start in (0..LONGEST_REST).step_by(CHUNK) {
        match rest.as_ref().map(|rest| rest.read_at(&mut buffer, start)) {
            Some(Ok(length @ 1..)) if chunks.send(buffer[..length].to_vec()).is_ok() => {}
            _ => return,
        }
    }
}

/// The error for an answer that broke off.
#[derive(Debug)]
pub struct HungUp(u32);

impl std::fmt::Display for HungUp {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "JVM {} hung up before it had answered; check that it is still running", self.0)
    }
}

impl std::error::Error for HungUp {}

/// Makes a request that is not a foreground recording, and hands over each record before `End`.
pub fn ask(
    jvm: &Jvm,
    agent_dir: Option<&Path>,
    verb: Verb,
    settings: Vec<Setting>,
    on_record: impl FnMut(Record) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    ask_for(jvm, agent_dir, &Request::new(verb, settings), on_record)
}

/// As [`ask`], for any request.
pub fn ask_for(
    jvm: &Jvm,
    agent_dir: Option<&Path>,
    request: &Request,
    on_record: impl FnMut(Record) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let is_short = matches!(request.verb, Verb::Start | Verb::Status | Verb::Probe);
    let longest = if is_short { LONGEST_SHORT_ANSWER } else { LONGEST_ANSWER };
    read_answer(Link::open(jvm, agent_dir, request)?, jvm.process.pid, longest, on_record)
}

fn read_answer(
    mut link: Link,
    pid: u32,
    longest: usize,
    mut on_record: impl FnMut(Record) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (began, mut silence, mut interrupted) = (Instant::now(), Duration::ZERO, None);
    while silence < ANSWER_WAIT {
        match link.receive(TICK)? {
            Incoming::Record(Record::End(_)) => return Ok(()),
            Incoming::Record(Record::Refused(cause)) => bail!("JVM {pid}: {cause}"),
            Incoming::Record(record) => {
                silence = Duration::ZERO;
                on_record(record)?;
            }
            Incoming::Silence => silence += TICK,
            Incoming::Closed => return Err(HungUp(pid).into()),
        }
        if interrupt::is_requested()
            && interrupted.get_or_insert_with(Instant::now).elapsed() > INTERRUPTED_WAIT
        {
            bail!("interrupted before JVM {pid} answered");
        } else if link.received > longest {
            bail!(
                "the answer of JVM {pid} is over the limit of {} MiB; record with a lower --memlimit",
                longest >> 20
            );
        } else if began.elapsed() > WHOLE_ANSWER_WAIT {
            bail!("JVM {pid} did not finish its answer within {WHOLE_ANSWER_WAIT:?}; try again");
        }
    }
    let stall = Process::open(pid).map_or("it has exited".into(), |process| Stall::of(&process).to_string());
    bail!("JVM {pid} did not answer within {ANSWER_WAIT:?}: {stall}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_answer_is_refused_whether_or_not_it_holds_records() {
        let mut known = Vec::new();
        Record::WindowEnd.encode(&mut known);
        for message in [known, b"?\0\0\0\0".to_vec()] {
            let (ours, mut agent) = UnixStream::pair().unwrap();
            std::thread::spawn(move || while agent.write_all(&message.repeat(1000)).is_ok() {});
            let link = Link::over(ours, &Request::new(Verb::Status, Vec::new())).unwrap();
            let error = read_answer(link, 1, 1 << 20, |_| Ok(())).unwrap_err();
            assert!(error.to_string().contains("over the limit of 1 MiB"), "{error}");
        }
    }
}
