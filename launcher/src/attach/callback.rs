//! The socket on which the launcher waits for the agent.

use std::fs::Permissions;
use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;

use super::directory::{Directory, TargetFs, unique_name};
use crate::target::{Process, path_of};

/// A listening socket that leaves no file behind.
pub struct CallbackSocket {
    /// The socket, which never blocks.
    pub listener: UnixListener,
    /// What the agent is to connect to: a path under its root, or `@` and an abstract name.
    pub address: String,
    file: Option<(Directory, String)>,
}

/// Who is at the other end of a socket, as the launcher's namespaces number them.
pub struct PeerCredentials {
    /// The process; 0 if it is outside the launcher's pid namespace.
    pub pid: u32,
    /// Its effective user.
    pub uid: u32,
}

impl PeerCredentials {
    /// Asks the kernel. rustix's own call cannot express a pid of 0.
    pub fn of(socket: &UnixStream) -> io::Result<PeerCredentials> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut length = size_of::<libc::ucred>() as libc::socklen_t;
        let descriptor = socket.as_raw_fd();
        // SAFETY: the kernel writes at most `length` bytes, which is the size of `peer`.
        let result = unsafe {
            libc::getsockopt(
                descriptor,
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                (&raw mut peer).cast(),
                &mut length,
            )
        };
        if result == 0 {
            Ok(PeerCredentials { pid: peer.pid as u32, uid: peer.uid })
        } else {
            Err(io::Error::last_os_error())
        }
    }
}

impl CallbackSocket {
    /// A socket for the JVMs of a command, which may change their user or network namespace.
    pub fn for_command() -> io::Result<CallbackSocket> {
        let process = Process::own()?;
        let target_fs = TargetFs::of(&process)?;
        let with_file = target_fs.per_user(Path::new("/tmp")).and_then(|directory| {
            let callback = CallbackSocket::in_directory(&target_fs, directory)?;
            std::fs::set_permissions(&callback.address, Permissions::from_mode(0o666))?;
            Ok(callback)
        });
        with_file.or_else(|_| CallbackSocket::without_file())
    }

    /// A socket with no file, for any process in the launcher's network namespace.
    fn without_file() -> io::Result<CallbackSocket> {
        let name = unique_name();
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok(CallbackSocket { listener, address: format!("@{name}"), file: None })
    }

    /// A socket that this process can reach, owned by its user.
    pub fn for_target(target_fs: &TargetFs) -> io::Result<CallbackSocket> {
        if target_fs.process.shares_namespace("net") {
            return target_fs.process.user.run_as(CallbackSocket::without_file);
        }
        let mut failure = io::ErrorKind::NotFound.into();
        for path in target_fs.temporary_directories().into_iter().chain(target_fs.other_directories()) {
            match target_fs
                .any_directory(&path)
                .and_then(|directory| CallbackSocket::in_directory(target_fs, directory))
            {
                Ok(callback) => return Ok(callback),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn in_directory(target_fs: &TargetFs, directory: Directory) -> io::Result<CallbackSocket> {
        let name = unique_name();
        let address = directory.path.join(&name);
        // The agent has to fit the whole path into a socket address.
        SocketAddr::from_pathname(&address)?;
        let address = address.into_os_string().into_string().map_err(|_| io::ErrorKind::InvalidData)?;
        let listener =
            target_fs.process.user.run_as(|| UnixListener::bind(path_of(&directory.handle).join(&name)))?;
        let callback = CallbackSocket { listener, address, file: Some((directory, name)) };
        callback.listener.set_nonblocking(true)?;
        Ok(callback)
    }

    /// The next waiting connection from an allowed peer. Any other is closed unread.
    pub fn accept(
        &self,
        is_allowed: impl Fn(&PeerCredentials) -> bool,
    ) -> Option<(UnixStream, PeerCredentials)> {
        let (stream, _) = self.listener.accept().ok()?;
        PeerCredentials::of(&stream).ok().filter(is_allowed).map(|peer| (stream, peer))
    }
}

impl Drop for CallbackSocket {
    fn drop(&mut self) {
        if let Some((directory, name)) = &self.file {
            directory.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unwelcome_peer_is_hung_up_on_and_the_socket_leaves_no_file() {
        let callback = CallbackSocket::for_command().unwrap();
        let address = callback.address.clone();
        let stranger = UnixStream::connect(&address).unwrap();
        assert!(callback.accept(|peer| peer.pid != std::process::id()).is_none());
        assert_eq!(io::read_to_string(stranger).unwrap(), "");
        let _expected = UnixStream::connect(&address).unwrap();
        assert!(callback.accept(|peer| peer.pid == std::process::id()).is_some());
        drop(callback);
        assert!(!Path::new(&address).exists());
    }
}
