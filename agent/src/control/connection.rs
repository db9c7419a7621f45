//! The socket to one launcher. It never blocks unless asked to, and then not for long.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use jprof_profile::wire::{Decoder, Ending, Record, Request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::procfs;

/// A launcher that neither asks nor reads for this long is given up.
const PATIENCE: Duration = Duration::from_secs(5);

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
        }
    }

    /// Reads what has arrived, and says whether the launcher has closed its side or died.
    pub fn has_hung_up(&mut self) -> bool {
        let mut buffer = [0; 4096];
        match rustix::net::recv(&self.socket, &mut buffer[..], RecvFlags::DONTWAIT) {
            Ok((length @ 1.., _)) => self.decoder.feed(&buffer[..length]),
            Err(Errno::AGAIN | Errno::INTR) => {}
            _ => return true,
        }
        self.is_broken
    }

    /// The request, once all of it has arrived.
    pub fn poll_request(&mut self) -> Result<Option<Request>, String> {
        let hung_up = self.has_hung_up();
        match self.decoder.next_request() {
            Ok(None) if hung_up || self.opened.elapsed() > PATIENCE => {
                Err("the launcher sent no request".into())
            }
            Ok(request) => Ok(request),
            Err(error) => Err(format!("{error}; stop the recording with the jprof that began it")),
        }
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
            match rustix::net::send(
                &self.socket,
                &self.outbox[self.sent..],
                SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
            ) {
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

    /// Sends all that is queued, and says whether it could.
    fn flush(&mut self) -> bool {
        let patience = Timespec { tv_sec: PATIENCE.as_secs() as i64, tv_nsec: 0 };
        while self.pump() > 0 {
            self.is_broken = poll(&mut [PollFd::new(&self.socket, PollFlags::OUT)], Some(&patience)) == Ok(0);
        }
        !self.is_broken
    }

    /// Sends the last record, and says whether everything went.
    pub fn end(&mut self, ending: Ending) -> bool {
        self.send(&Record::End(ending));
        self.flush()
    }

    /// Tells the launcher why its request failed.
    pub fn refuse(mut self, message: String) {
        self.send_now(&Record::Refused(message));
    }
}
