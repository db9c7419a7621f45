//! The socket to one launcher. It never blocks unless asked to, and then not for long.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use jprof_profile::wire::{DESCRIPTORS_PER_MESSAGE, Decoder, Ending, PerCpuEvents, Record, Request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::exiting;
use crate::procfs;

/// A launcher that neither asks nor reads for this long is given up.
const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a wait for the launcher looks whether the JVM is exiting.
const WAIT_SLICE: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
const AT_ONCE: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

/// Connects to a path, or to `@name` in the abstract namespace, if this user or root listens there.
pub fn connect(path: &Path) -> Result<OwnedFd, String> {
    let open = || {
        let address = match path.as_os_str().as_bytes() {
            [b'@', name @ ..] => SocketAddrUnix::new_abstract_name(name)?,
            _ => SocketAddrUnix::new(path)?,
        };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &address)?;
        Ok((peer_uid(&socket)?, socket))
    };
    let (listener, socket) =
        open().map_err(|error: Errno| format!("cannot reach the launcher at {}: {error}", path.display()))?;
    let is_trusted = listener == 0
        || listener == rustix::process::geteuid().as_raw()
        || Some(listener) == procfs::unmapped_uid();
    is_trusted
        .then_some(socket)
        .ok_or_else(|| format!("refusing the socket {}, which belongs to user {listener}", path.display()))
}

/// rustix's wrapper will not do: it assumes a pid, and a peer outside this pid namespace has none.
fn peer_uid(socket: &OwnedFd) -> Result<u32, Errno> {
    let (mut peer, mut size) =
        (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes to `peer`.
    let result = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    if result == 0 { Ok(peer.uid) } else { Err(Errno::NOTCONN) }
}

/// One launcher.
pub struct Connection {
    socket: OwnedFd,
    opened: Instant,
    decoder: Decoder,
    outbox: Vec<u8>,
    /// The bytes of the outbox that have gone.
    sent: usize,
    is_broken: bool,
    /// The descriptors that have come with the request so far.
    passed: Vec<OwnedFd>,
    /// What they are, once it is complete.
    pub per_cpu: Option<PerCpuEvents>,
}

impl Connection {
    /// Takes a socket from [`connect`].
    pub fn new(socket: OwnedFd) -> Connection {
        Connection {
            socket,
            opened: Instant::now(),
            decoder: Decoder::default(),
            outbox: Vec::new(),
            sent: 0,
            is_broken: false,
            passed: Vec::new(),
            per_cpu: None,
        }
    }

    /// Reads what has arrived, and says whether the launcher has closed its side or died.
    pub fn has_hung_up(&mut self) -> bool {
        let mut buffer = [0; 4096];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS_PER_MESSAGE))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let (pieces, flags) =
            (&mut [IoSliceMut::new(&mut buffer)], RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC);
        match rustix::net::recvmsg(&self.socket, pieces, &mut attached, flags).map(|message| message.bytes) {
            Ok(length @ 1..) => self.decoder.feed(&buffer[..length]),
            Err(Errno::AGAIN | Errno::INTR) => {}
            _ => return true,
        }
        if let Some(RecvAncillaryMessage::ScmRights(descriptors)) = attached.drain().next() {
            self.passed.extend(descriptors);
        }
        self.is_broken
    }

    /// The request, once all of it has arrived.
    pub fn poll_request(&mut self) -> Result<Option<Request>, String> {
        let hung_up = self.has_hung_up();
        match self.decoder.next_request() {
            Ok(None) if hung_up || self.opened.elapsed() > LAUNCHER_TIMEOUT => {
                Err("the launcher sent no request".into())
            }
            Ok(None) => Ok(None),
            Ok(Some(mut request)) => {
                let passed = std::mem::take(&mut self.passed);
                self.per_cpu =
                    request.per_cpu.take().and_then(|manifest| PerCpuEvents::unpack(manifest, passed));
                Ok(Some(request))
            }
            Err(error) => Err(format!("{error}; stop the recording with the jprof that began it")),
        }
    }

    /// Whether the launcher has gone, or has been given up.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// Queues a record.
    pub fn send(&mut self, record: &Record) {
        if !self.is_broken {
            record.encode(&mut self.outbox);
        }
    }

    /// Sends a record, waiting for the launcher to take it.
    pub fn send_now(&mut self, record: &Record) {
        self.send(record);
        self.flush();
    }

    /// Sends what the socket has room for, and gives the bytes that remain.
    pub fn pump(&mut self) -> usize {
        while self.sent < self.outbox.len() && !self.is_broken {
            match rustix::net::send(&self.socket, &self.outbox[self.sent..], AT_ONCE) {
                Ok(length) => self.sent += length,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Err(_) => self.is_broken = true,
            }
        }
        if self.sent * 2 >= self.outbox.len() {
            self.outbox.drain(..std::mem::take(&mut self.sent));
        }
        if self.is_broken { 0 } else { self.outbox.len() - self.sent }
    }

    /// Sends all that is queued, unless the launcher stalls or the JVM is exiting.
    fn flush(&mut self) {
        let mut last_room = Instant::now();
        while self.pump() > 0 {
            match poll(&mut [PollFd::new(&self.socket, PollFlags::OUT)], Some(&WAIT_SLICE)) {
                Ok(1..) => last_room = Instant::now(),
                _ => self.is_broken = last_room.elapsed() > LAUNCHER_TIMEOUT || exiting::is_under_way(),
            }
        }
    }

    /// Sends the last record without waiting, and says whether the launcher has everything to read.
    pub fn close_with(mut self, last: &Record) -> bool {
        self.send(last);
        if self.pump() > 0 { self.pass_rest().is_ok() } else { !self.is_broken }
    }

    /// Puts what the socket has no room for into a memory file, which travels with the byte before.
    fn pass_rest(&self) -> std::io::Result<()> {
        let (next, rest) = self.outbox[self.sent..].split_at(1);
        let mut file = File::from(memfd_create(c"jprof", MemfdFlags::CLOEXEC)?);
        file.write_all(rest)?;
        // The kernel grants twice its usual size, which makes room for that byte.
        rustix::net::sockopt::set_socket_send_buffer_size(&self.socket, i32::MAX as usize / 2)?;
        let (mut space, files) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file.as_fd()]);
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&files));
        Ok(rustix::net::sendmsg(&self.socket, &[IoSlice::new(next)], &mut attached, AT_ONCE).map(drop)?)
    }

    /// Says that the request is complete, and whether the launcher has everything to read.
    pub fn end(self) -> bool {
        self.close_with(&Record::End(Ending::Done))
    }

    /// Tells the launcher why its request failed.
    pub fn refuse(self, message: String) {
        self.close_with(&Record::Refused(message));
    }
}
