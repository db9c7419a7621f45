//! Moves the stopped recording from one copy of the agent to another that wants it.
//!
//! It goes as pieces of bytes: all but the samples as JSON, and then each part. So the copy that serves a
//! request is always the one that was asked, and an older release does not go on answering for a newer one.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use jprof_profile::legs::Legs;
use jprof_profile::wire::Status;

use super::{LAST, Stopped};
use crate::sync::lock;
use crate::{copies, failure};

const EXPORT: &CStr = c"jprof_give_stopped_v1";

type Sink = unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, length: usize);
type Give = unsafe extern "C" fn(Sink, *mut c_void);

/// Hands each piece of this copy's stopped recording to `sink`, and lets go of it.
///
/// # Safety
/// `sink` can be called with `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jprof_give_stopped_v1(sink: Sink, context: *mut c_void) {
    failure::catch(|| {
        let Some(stopped) = lock(&LAST).take() else { return };
        // SAFETY: the caller's promise, and the bytes outlive the call.
        let give = |bytes: &[u8]| unsafe { sink(context, bytes.as_ptr(), bytes.len()) };
        give(&Legs::encode_head(&stopped.status, &stopped.legs));
        stopped.legs.iter().flat_map(|legs| &legs.parts).for_each(|part| give(&part.deflated));
    });
}

/// # Safety
/// `pieces` is a `Vec<Vec<u8>>`, and `bytes` has that length.
unsafe extern "C" fn add_piece(pieces: *mut c_void, bytes: *const u8, length: usize) {
    // SAFETY: the caller's promise.
    failure::catch(|| unsafe {
        (*pieces.cast::<Vec<Vec<u8>>>()).push(std::slice::from_raw_parts(bytes, length).into())
    });
}

/// The stopped recording that another copy has kept, which then no longer has it.
pub fn take_from_other_copy() -> Option<Stopped> {
    copies::exports(EXPORT).find_map(|export| {
        let mut pieces: Vec<Vec<u8>> = Vec::new();
        // SAFETY: every release's export of this name has this type, and `add_piece` gets what it expects.
        unsafe { std::mem::transmute::<*mut c_void, Give>(export)(add_piece, (&raw mut pieces).cast()) };
        let mut pieces = pieces.into_iter();
        let (status, mut legs) = Legs::decode_head(&pieces.next()?).unwrap_or_else(|_| {
            (
                Status::default(),
                Err("it was stopped by another release of jprof, which keeps it in another way".into()),
            )
        });
        let parts = legs.iter_mut().flat_map(|legs| &mut legs.parts);
        parts.zip(pieces).for_each(|(part, bytes)| part.deflated = Arc::new(bytes));
        Some(Stopped { status, legs })
    })
}
