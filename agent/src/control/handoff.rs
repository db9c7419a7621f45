//! Keeps to one recording per JVM when several copies of the agent, of any release, are loaded.
//!
//! Every release exports `jprof_adopt_v1`. A copy that gets a connection offers it to the others first.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Command, send_if_running};
use crate::{copies, failure};

const ONLY_ASKING: c_int = -1;

static RECORDING: AtomicBool = AtomicBool::new(false);

/// Says whether this copy has a recording.
pub(super) fn set_recording(recording: bool) {
    RECORDING.store(recording, Ordering::Release);
}

/// Gives 1 if this copy has a recording. It then serves a duplicate of the socket, unless that is -1.
///
/// # Safety
/// `socket` is -1, or open for the length of the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jprof_adopt_v1(socket: c_int) -> c_int {
    let serve = || {
        // SAFETY: the caller's promise.
        let socket = unsafe { BorrowedFd::borrow_raw(socket) }.try_clone_to_owned();
        socket.is_ok_and(|socket| {
            send_if_running(Command::Serve(socket, crossbeam_channel::bounded(1).0)).is_ok()
        })
    };
    (RECORDING.load(Ordering::Acquire) && (socket == ONLY_ASKING || failure::catch(serve) == Some(true)))
        .into()
}

fn some_copy_adopts(socket: c_int) -> bool {
    // SAFETY: the socket is open, or -1.
    copies::adopt_exports().any(|adopt| unsafe { adopt(socket) } == 1)
}

/// Passes a connection to the copy that is recording, or gives it back if there is none.
pub(super) fn offer(socket: OwnedFd) -> Option<OwnedFd> {
    (RECORDING.load(Ordering::Acquire) || !some_copy_adopts(socket.as_raw_fd())).then_some(socket)
}

/// Whether a copy has a recording, when this one has none.
pub(super) fn another_copy_is_recording() -> bool {
    set_recording(false);
    some_copy_adopts(ONLY_ASKING)
}
