//! Keeps to one recording per JVM when several copies of the agent, of any release, are loaded.
//!
//! Every release exports `jprof_adopt_v1`. A copy that gets a connection offers it to the others first.

use std::ffi::{CStr, CString, c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Command, send_if_running};
use crate::{failure, libraries};

const EXPORT: &CStr = c"jprof_adopt_v1";
const ONLY_ASKING: c_int = -1;

type Adopt = unsafe extern "C" fn(c_int) -> c_int;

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

fn export_of(library: &CStr) -> Option<Adopt> {
    // SAFETY: `RTLD_NOLOAD` runs no initialiser, and a library with this export is never unloaded.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let export = libc::dlsym(handle, EXPORT.as_ptr());
        libc::dlclose(handle);
        std::mem::transmute::<*mut c_void, Option<Adopt>>(export)
    }
}

fn some_copy_adopts(socket: c_int) -> bool {
    let names = libraries::loaded_names().into_iter().filter_map(|name| CString::new(name).ok());
    // SAFETY: the socket is open, or -1.
    names.filter_map(|name| export_of(&name)).any(|adopt| unsafe { adopt(socket) } == 1)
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

/// Whether an address is in a copy of the agent.
pub fn is_in_an_agent(address: usize) -> bool {
    // SAFETY: `dladdr` fills the plain struct, whose name is a C string on success.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info) != 0
            && export_of(CStr::from_ptr(info.dli_fname)).is_some()
    }
}
