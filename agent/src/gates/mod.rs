//! Decides when, and on which threads, samples are taken.

use crate::jvm::{Jni, Jvm, ThreadObject};

/// Adds a thread to those that `filter` samples, or takes it out. A null thread is the calling one.
pub fn choose_thread(_: &Jvm, _: Jni, _: &ThreadObject, _is_added: bool) {}
