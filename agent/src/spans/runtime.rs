//! The memory that spans need, and when application threads may use it.
//!
//! It is mapped at its first use and never unmapped, so a thread that is halfway through a probe at the stop needs no
//! waiting for. Its pages are given back after each recording.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use jprof_sampler::clock;
use jprof_sampler::spans::{self, Store};

use super::counters::Counters;
use super::text_id::KnownTexts;
use crate::handler_memory::Zeroed;
use crate::sync::lock;

/// Tokens and methods' numbers have this many bits for the recording that they belong to.
pub(super) const GENERATION_BITS: u32 = 13;

/// What application threads use; null before counting begins, and after it ends.
static ACTIVE: AtomicPtr<Memory> = AtomicPtr::new(null_mut());
/// Whether a recording runs, and no thread has had use for the memory yet.
static IS_OFFERED: AtomicBool = AtomicBool::new(false);
/// The number of the latest recording, from 1 up.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// When it was opened, by `clock::now()`.
static OPENED: AtomicU64 = AtomicU64::new(u64::MAX);
static OWNER: Mutex<Owner> =
    Mutex::new(Owner { mapped: None, limit: None, in_use: None, methods: Vec::new() });

/// All that threads write.
#[repr(C)]
pub struct Memory {
    /// Their stacks, the contexts that wait for tasks, and the log.
    pub store: Store,
    /// What is counted and not timed.
    pub counters: Counters,
    /// The texts that the control thread has been sent.
    pub texts: KnownTexts,
}

struct Owner {
    mapped: Option<Zeroed<Memory>>,
    /// The most bytes for each table of slots, while a recording is open.
    limit: Option<usize>,
    /// The memory, once that recording has used it.
    in_use: Option<&'static Memory>,
    /// The names of its traced methods.
    methods: Vec<Box<str>>,
}

impl Owner {
    fn memory(&mut self) -> Option<&'static Memory> {
        let limit = self.limit?;
        if self.in_use.is_none() {
            if self.mapped.is_none() {
                // SAFETY: it is all atomics and empty rings. A ring's cells are only lent, and the log's users ignore them.
                self.mapped = unsafe { Zeroed::map() }.ok();
            }
            // A thread may have written to it after the last recording's end.
            let memory = self.mapped.as_ref().filter(|mapped| mapped.clear().is_ok())?.0;
            memory.store.threads.limit_to(limit);
            memory.store.handoffs.limit_to(limit);
            self.in_use = Some(memory);
        }
        self.in_use
    }

    fn activate(&mut self) -> Option<&'static Memory> {
        IS_OFFERED.store(false, Ordering::Relaxed);
        let memory = self.memory()?;
        spans::publish(Some(&memory.store));
        ACTIVE.store(std::ptr::from_ref(memory).cast_mut(), Ordering::Release);
        Some(memory)
    }

    fn deactivate(&mut self) {
        IS_OFFERED.store(false, Ordering::Relaxed);
        ACTIVE.store(null_mut(), Ordering::Release);
    }

    fn close(&mut self) {
        self.deactivate();
        spans::publish(None);
        (self.limit, self.methods) = (None, Vec::new());
        if self.in_use.take().is_some() {
            self.mapped.iter().for_each(|mapped| _ = mapped.clear());
        }
    }
}

/// The memory, while spans are counted and some thread has had one.
#[inline]
pub(super) fn if_active() -> Option<&'static Memory> {
    // SAFETY: it is null, or came from a reference that lasts for ever.
    unsafe { ACTIVE.load(Ordering::Acquire).as_ref() }
}

/// The memory, while spans are counted.
#[inline]
pub(super) fn memory() -> Option<&'static Memory> {
    if_active().or_else(|| IS_OFFERED.load(Ordering::Relaxed).then(take_offer).flatten())
}

#[cold]
fn take_offer() -> Option<&'static Memory> {
    let mut owner = lock(&OWNER);
    if IS_OFFERED.load(Ordering::Relaxed) { owner.activate() } else { if_active() }
}

#[inline]
pub(super) fn generation() -> u32 {
    GENERATION.load(Ordering::Relaxed)
}

#[inline]
pub(super) fn opened() -> u64 {
    OPENED.load(Ordering::Relaxed)
}

/// Adds a method's name to the open recording, if it has fewer than `most`. `work` gets its position.
pub(super) fn add_method<T>(name: &str, most: usize, work: impl FnOnce(&Memory, usize) -> T) -> Option<T> {
    let mut owner = lock(&OWNER);
    let (memory, position) = (owner.memory()?, Some(owner.methods.len()).filter(|&count| count < most)?);
    owner.methods.push(name.into());
    Some(work(memory, position))
}

/// One recording's use of the memory. Methods can be registered as soon as it exists.
pub struct Runtime {
    generation: u32,
}

impl Runtime {
    /// Begins a recording that may take this many bytes.
    pub fn open(memory_limit: u64) -> Runtime {
        let mut owner = lock(&OWNER);
        owner.close();
        owner.limit = Some(memory_limit as usize / 5);
        OPENED.store(clock::now(), Ordering::Relaxed);
        GENERATION.store(generation() % ((1 << GENERATION_BITS) - 1) + 1, Ordering::Relaxed);
        Runtime { generation: generation() }
    }

    /// Has spans counted from now on. Unless they are `expected`, the memory is mapped only once a thread has one.
    pub fn activate(&self, are_expected: bool) -> Result<(), String> {
        let mut owner = lock(&OWNER);
        IS_OFFERED.store(true, Ordering::Relaxed);
        if are_expected && owner.activate().is_none() {
            return Err("cannot map memory for spans in the JVM; raise its limit of memory".into());
        }
        Ok(())
    }

    /// The memory, once this recording has used it.
    pub fn memory(&self) -> Option<&'static Memory> {
        self.owner()?.in_use
    }

    /// The names of the methods that have been registered, from a position on.
    pub fn methods_from(&self, first: usize) -> Vec<Box<str>> {
        lock(&OWNER).methods.get(first..).unwrap_or_default().to_vec()
    }

    /// Has no more spans begun or ended. The stacks stay as they are.
    pub fn deactivate(&self) {
        self.owner().iter_mut().for_each(|owner| owner.deactivate());
    }

    /// Gives the memory's pages back.
    pub fn close(&self) {
        self.owner().iter_mut().for_each(|owner| owner.close());
    }

    /// `None` once a later recording has been opened.
    fn owner(&self) -> Option<MutexGuard<'static, Owner>> {
        Some(lock(&OWNER)).filter(|_| generation() == self.generation)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.close();
    }
}
