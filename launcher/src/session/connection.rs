//! One request to the agent, and the records that answer it.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use jprof_profile::options::Setting;
use jprof_profile::wire::{DESCRIPTORS_PER_MESSAGE, Decoder, PerCpuEvents, Record, Request, Verb};
use rustix::fs::fcntl_get_seals;
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

use super::{ANSWER_TIMEOUT, TICK};
use crate::attach::{self, UnpackedLibrary};
use crate::target::{Jvm, Process, Stall};
use crate::{interrupt, per_cpu};

const CHUNK: usize = 64 << 10;
/// Beyond these 64 MB the agent is left to drop samples, and count them.
const MAX_CHUNKS: usize = 1024;
/// Far more than an agent buffers while the socket is full.
const MAX_BACKLOG_BYTES: u64 = 1 << 30;
/// The most that an answer may take up, if it holds a window or a map; and if it does not.
const MAX_ANSWER_BYTES: usize = 2 << 30;
const MAX_SHORT_ANSWER_BYTES: usize = 16 << 20;
/// How long an answer may go on, and how long after Ctrl-C.
const WHOLE_ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
const INTERRUPTED_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection to the agent. A thread of its own empties the socket, whatever the caller is busy with.
pub struct Connection {
    stream: UnixStream,
    chunks: Receiver<Vec<u8>>,
    decoder: Decoder,
    /// The bytes that have come, and what their records take up besides.
    received: usize,
    /// The agent's file stays for as long as its symbols may be read.
    _library: Option<UnpackedLibrary>,
    _permit: Option<per_cpu::Permit>,
}

/// What a wait on the connection brought.
#[expect(clippy::large_enum_variant, reason = "a value is never stored, and is nearly always a record")]
pub enum Received {
    /// A record.
    Record(Record),
    /// Nothing.
    Timeout,
    /// The other end has gone.
    Closed,
}

impl Connection {
    /// Loads the agent into a JVM that `attach::find` gave, and sends the request.
    pub fn open(jvm: &Jvm, agent_dir: Option<&Path>, request: &Request) -> anyhow::Result<Connection> {
        interrupt::watch()?;
        let (stream, library) = attach::connect(jvm, agent_dir)?;
        let mut connection = Connection::over(stream, &jvm.process, request)?;
        connection._library = Some(library);
        Ok(connection)
    }

    /// Sends the request to an agent that has connected.
    pub fn over(stream: UnixStream, process: &Process, request: &Request) -> anyhow::Result<Connection> {
        stream.set_write_timeout(Some(ANSWER_TIMEOUT))?;
        let (events, _permit) = per_cpu::for_request(process, request).unzip();
        // An agent that refuses may hang up first, and what it said is still to be read.
        let _ = send(&stream, request, events);
        let (sender, chunks) = crossbeam_channel::bounded(MAX_CHUNKS);
        let reader = stream.try_clone()?;
        let thread = std::thread::Builder::new().name("jprof-socket".into());
        thread.spawn(move || read_all(reader, &sender)).context("cannot start a thread")?;
        Ok(Connection { stream, chunks, decoder: Decoder::default(), received: 0, _library: None, _permit })
    }

    /// The next record, if one comes within this time. Bytes that make no record count as silence.
    pub fn receive(&mut self, timeout: Duration) -> anyhow::Result<Received> {
        let deadline = Instant::now() + timeout;
        loop {
            if let Some(record) = self.decoder.next_record()? {
                self.received += size_of::<Record>();
                return Ok(Received::Record(record));
            } else if Instant::now() > deadline {
                return Ok(Received::Timeout);
            }
            match self.chunks.recv_deadline(deadline) {
                Ok(chunk) => {
                    self.received += chunk.len();
                    self.decoder.feed(&chunk);
                }
                Err(RecvTimeoutError::Timeout) => return Ok(Received::Timeout),
                Err(RecvTimeoutError::Disconnected) => return Ok(Received::Closed),
            }
        }
    }

    /// Sends end of file, which ends a foreground recording. Records still arrive.
    pub fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// Sends a request. The launcher keeps no descriptor of the events that go with it.
fn send(mut stream: &UnixStream, request: &Request, events: Option<PerCpuEvents>) -> std::io::Result<()> {
    let (per_cpu, descriptors) = events.map(PerCpuEvents::pack).unzip();
    let (bytes, mut sent) = (Request { per_cpu, ..request.clone() }.to_bytes(), 0);
    for group in descriptors.unwrap_or_default().chunks(DESCRIPTORS_PER_MESSAGE) {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS_PER_MESSAGE))];
        let group: Vec<_> = group.iter().map(AsFd::as_fd).collect();
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&group));
        // The agent does without descriptors that do not arrive.
        sent += sendmsg(stream, &[IoSlice::new(&bytes[sent..=sent])], &mut attached, SendFlags::NOSIGNAL)
            .unwrap_or(0);
    }
    stream.write_all(&bytes[sent..])
}

/// Reads the socket, and then the memory file with the backlog, which an agent passes when it cannot wait for room.
fn read_all(stream: UnixStream, chunks: &Sender<Vec<u8>>) {
    let (mut buffer, mut backlog) = (vec![0; CHUNK], None);
    loop {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let received =
            recvmsg(&stream, &mut [IoSliceMut::new(&mut buffer)], &mut attached, RecvFlags::CMSG_CLOEXEC);
        if let Some(RecvAncillaryMessage::ScmRights(mut files)) = attached.drain().next() {
            // Only a memory file has seals, and a read of one cannot hang.
            backlog = files.next().filter(|file| fcntl_get_seals(file).is_ok()).map(File::from);
        }
        match received.map(|message| message.bytes) {
            Err(Errno::INTR) => {}
            Ok(length @ 1..) if chunks.send(buffer[..length].to_vec()).is_ok() => {}
            _ => break,
        }
    }
    for start in (0..MAX_BACKLOG_BYTES).step_by(CHUNK) {
        match backlog.as_ref().map(|backlog| backlog.read_at(&mut buffer, start)) {
            Some(Ok(length @ 1..)) if chunks.send(buffer[..length].to_vec()).is_ok() => {}
            _ => return,
        }
    }
}

/// The error for an answer that broke off.
#[derive(Debug)]
pub struct ConnectionClosed(u32);

impl std::fmt::Display for ConnectionClosed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "JVM {} hung up before it had answered; check that it is still running", self.0)
    }
}

impl std::error::Error for ConnectionClosed {}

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
    let max_bytes = if is_short { MAX_SHORT_ANSWER_BYTES } else { MAX_ANSWER_BYTES };
    read_answer(Connection::open(jvm, agent_dir, request)?, jvm.process.pid, max_bytes, on_record)
}

fn read_answer(
    mut connection: Connection,
    pid: u32,
    max_bytes: usize,
    mut on_record: impl FnMut(Record) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (began, mut silence, mut interrupted) = (Instant::now(), Duration::ZERO, None);
    while silence < ANSWER_TIMEOUT {
        match connection.receive(TICK)? {
            Received::Record(Record::End(_)) => return Ok(()),
            Received::Record(Record::Refused(cause)) => return Err(crate::exit::refusal(pid, &cause)),
            Received::Record(record) => {
                silence = Duration::ZERO;
                on_record(record)?;
            }
            Received::Timeout => silence += TICK,
            Received::Closed => return Err(ConnectionClosed(pid).into()),
        }
        if interrupt::is_requested()
            && interrupted.get_or_insert_with(Instant::now).elapsed() > INTERRUPTED_TIMEOUT
        {
            bail!("interrupted before JVM {pid} answered");
        } else if connection.received > max_bytes {
            bail!(
                "the answer of JVM {pid} is over the limit of {} MiB; record with a lower --memlimit",
                max_bytes >> 20
            );
        } else if began.elapsed() > WHOLE_ANSWER_TIMEOUT {
            bail!("JVM {pid} did not finish its answer within {WHOLE_ANSWER_TIMEOUT:?}; try again");
        }
    }
    let stall = Process::open(pid).map_or("it has exited".into(), |process| Stall::of(&process).to_string());
    bail!("JVM {pid} did not answer within {ANSWER_TIMEOUT:?}: {stall}")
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
            let connection =
                Connection::over(ours, &Process::own().unwrap(), &Request::new(Verb::Status, Vec::new()))
                    .unwrap();
            let error = read_answer(connection, 1, 1 << 20, |_| Ok(())).unwrap_err();
            assert!(error.to_string().contains("over the limit of 1 MiB"), "{error}");
        }
    }
}
