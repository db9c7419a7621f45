//! Writes the tables of chosen threads, on the application's threads too: no lock, allocation or system call.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use jprof_sampler::clock::Tid;
use jprof_sampler::thread_choice::{self, Choice, HAS_VIRTUAL, PLATFORM, THREADS_PER_WORD, VIRTUAL};
use jprof_walk::{Address, ThreadNames};

use crate::jvm::java_thread::{FIRST_WITH_VIRTUAL_THREADS, JavaThreads};
use crate::jvm::{Jni, Jvm, ThreadObject, layout};

/// The way from a `Thread` object to its ids. Until a recording has had a filter, no choice can matter.
static THREADS: OnceLock<(JavaThreads, Option<ThreadNames>)> = OnceLock::new();

/// Lets [`choose_thread`] tell threads apart from now on.
pub fn prepare(jvm: &Jvm, java_threads: JavaThreads) {
    THREADS.get_or_init(|| (java_threads, layout::tables(jvm).ok().and_then(|it| ThreadNames::read(&it))));
}

/// Adds a thread to those that `filter` samples, or takes it out. A null thread is the calling one.
pub fn choose_thread(jvm: &Jvm, jni: Jni, thread: &ThreadObject, is_added: bool) {
    let Some((threads, names)) = THREADS.get() else { return };
    let virtual_id =
        |thread: &ThreadObject| threads.is_virtual(jvm, jni, thread).then(|| threads.id_of(jni, thread));
    let java_id = match thread.is_null() {
        true if jvm.release() < FIRST_WITH_VIRTUAL_THREADS => None,
        true => jvm.jvmti.with_current_thread(jni, virtual_id).flatten(),
        false => virtual_id(thread),
    };
    if let Some(java_id) = java_id {
        return choose_virtual(java_id, is_added);
    }
    // A thread has no `JavaThread` before its start and after its end, which may come while that is being read.
    let of_other = || {
        let address = Some(threads.address_of(jni, thread)).filter(|&it| it != Address::NULL)?;
        let id = names.as_ref()?.os_id(&threads.layout.memory, address)?;
        (threads.address_of(jni, thread) == address).then_some(Tid(id))
    };
    if let Some(tid) = if thread.is_null() { Some(Tid::remembered()) } else { of_other() } {
        change(tid, |_| if is_added { Choice::Added } else { Choice::Removed });
    }
}

fn choose_virtual(java_id: u64, is_added: bool) {
    if !HAS_VIRTUAL.load(Relaxed) {
        HAS_VIRTUAL.store(true, Relaxed);
    }
    if let Some(entry) = thread_choice::virtual_place_of(java_id) {
        entry.store(java_id << 1 | u64::from(is_added), Relaxed);
    }
}

/// Replaces a thread's choice. Where that changes nothing, its page is not written.
pub fn change(tid: Tid, new: impl Fn(Choice) -> Choice) {
    let Some((word, shift)) = thread_choice::place_of(tid) else { return };
    let _ = word.fetch_update(Relaxed, Relaxed, |old| {
        let bits = new(Choice::from_bits(old >> shift)) as u32;
        Some(old & !(3 << shift) | bits << shift).filter(|&changed| changed != old)
    });
}

/// Forgets what names have said. Of what the application has said, it keeps that of live threads if `is_resumed`.
pub fn reset(is_resumed: bool) {
    for (index, _) in (0..).zip(&PLATFORM).filter(|(_, word)| word.load(Relaxed) != 0) {
        for tid in (index * THREADS_PER_WORD..(index + 1) * THREADS_PER_WORD).map(Tid) {
            let is_kept = |choice| is_resumed && choice != Choice::Named && tid.cpu_time().is_some();
            change(tid, |choice| if is_kept(choice) { choice } else { Choice::None });
        }
    }
    if !is_resumed && HAS_VIRTUAL.swap(false, Relaxed) {
        VIRTUAL.iter().filter(|entry| entry.load(Relaxed) != 0).for_each(|entry| entry.store(0, Relaxed));
    }
}
