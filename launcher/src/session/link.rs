//! One request to the agent, and the records that answer it.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use jprof_profile::options::Setting;
use jprof_profile::wire::{Decoder, Record, Request, Verb};

use super::{ANSWER_WAIT, TICK};
use crate::attach::{self, Library};
use crate::interrupt;
use crate::target::Jvm;

const CHUNK: usize = 64 << 10;
/// Beyond these 64 MB the agent is left to drop samples, and count them.
const MOST_CHUNKS: usize = 1024;

/// A connection to the agent. A thread of its own empties the socket, whatever the caller is busy with.
pub struct Link {
    stream: UnixStream,
    chunks: Receiver<Vec<u8>>,
    decoder: Decoder,
    /// The agent's file stays for as long as its symbols may be read.
    _library: Option<Library>,
}

/// What a wait on the link brought.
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
        Ok(Link { stream, chunks, decoder: Decoder::default(), _library: None })
    }

    /// The next record, if one comes without a silence this long.
    pub fn receive(&mut self, patience: Duration) -> anyhow::Result<Incoming> {
        loop {
            if let Some(record) = self.decoder.next_record()? {
                return Ok(Incoming::Record(record));
            }
            match self.chunks.recv_timeout(patience) {
                Ok(chunk) => self.decoder.feed(&chunk),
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

fn read_all(mut stream: UnixStream, chunks: &Sender<Vec<u8>>) {
    let mut buffer = vec![0; CHUNK];
    loop {
        match stream.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(length @ 1..) if chunks.send(buffer[..length].to_vec()).is_ok() => {}
            _ => return,
        }
    }
}

/// Makes a request that is not a foreground recording, and hands over each record before `End`.
pub fn ask(
    jvm: &Jvm,
    agent_dir: Option<&Path>,
    verb: Verb,
    settings: Vec<Setting>,
    mut on_record: impl FnMut(Record) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let pid = jvm.process.pid;
    let mut link = Link::open(jvm, agent_dir, &Request { verb, settings })?;
    let mut silence = Duration::ZERO;
    while silence < ANSWER_WAIT {
        match link.receive(TICK)? {
            Incoming::Record(Record::End(_)) => return Ok(()),
            Incoming::Record(Record::Refused(cause)) => bail!("JVM {pid}: {cause}"),
            Incoming::Record(record) => {
                silence = Duration::ZERO;
                on_record(record)?;
            }
            Incoming::Silence if interrupt::is_requested() => bail!("interrupted before JVM {pid} answered"),
            Incoming::Silence => silence += TICK,
            Incoming::Closed => {
                bail!("JVM {pid} hung up before it had answered; check that it is still running")
            }
        }
    }
    bail!("JVM {pid} did not answer within {ANSWER_WAIT:?}; it may be hung or stopped, so try again")
}
