//! Maps the memory that signal handlers use, lends it to the sampler, and takes it back.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::Mutex;

use jprof_sampler::capture::Capture;
use jprof_sampler::ring::{self, Ring, Rings};
use jprof_sampler::sampler::{self, SamplerState};
use jprof_sampler::stacks;
use rustix::io::Result;
use rustix::mm::{
    Advice, MapFlags, MprotectFlags, ProtFlags, madvise, mmap_anonymous, mprotect, munlock, munmap,
};

use crate::headroom;
use crate::sync::{lock, wait_until};

/// Zeros, which take up only the pages that are touched.
struct Mapping {
    start: *mut c_void,
    length: usize,
}

impl Mapping {
    fn new(length: usize) -> Result<Mapping> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a new mapping, of which the advice changes only the page size.
        unsafe {
            let start = mmap_anonymous(null_mut(), length, access, flags)?;
            let _ = madvise(start, length, Advice::LinuxNoHugepage);
            Ok(Mapping { start, length })
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: a mapping is dropped only when no handler can be using it.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}

/// A value that lasts for ever, and takes up only the pages that are touched.
pub struct Zeroed<T: 'static>(pub &'static T);

impl<T: Sync> Zeroed<T> {
    /// Maps one.
    ///
    /// # Safety
    /// All zeros is a valid `T`, and zeros may replace any part of it while it is in use.
    pub unsafe fn map() -> Result<Zeroed<T>> {
        // SAFETY: the mapping is aligned to a page and never dropped; the rest is the caller's promise.
        Ok(Zeroed(unsafe { &*ManuallyDrop::new(Mapping::new(size_of::<T>())?).start.cast() }))
    }

    /// Has the child of a `fork` find it all zeros, from Linux 4.14.
    pub fn hide_from_children(&self) {
        let start = std::ptr::from_ref(self.0).cast_mut().cast();
        // SAFETY: the range is the mapping's, and `map`'s caller has allowed for zeros.
        let _ = unsafe { madvise(start, size_of::<T>(), Advice::LinuxWipeOnFork) };
    }

    /// Makes it all zeros again, and gives its pages back.
    pub fn clear(&self) -> Result<()> {
        let (start, length) = (std::ptr::from_ref(self.0).cast_mut().cast(), size_of::<T>());
        // SAFETY: the range is the mapping's, and `map`'s caller has allowed for this.
        unsafe {
            // The kernel keeps the pages of a process that has called `mlockall`, as Elasticsearch does.
            let _ = munlock(start, length);
            madvise(start, length, Advice::LinuxDontNeed)
        }
    }
}

/// Gives the handler its stacks, each above a guard page, once and for good.
pub fn lend_stacks() -> Result<()> {
    static ARE_LENT: Mutex<bool> = Mutex::new(false);
    let mut are_lent = lock(&ARE_LENT);
    if *are_lent {
        return Ok(());
    }
    let guard = crate::arch::page_size();
    let stride = guard + stacks::BYTES;
    let mapping = Mapping::new(stacks::COUNT * stride)?;
    for offset in (0..mapping.length).step_by(stride) {
        // SAFETY: the page is in the new mapping, which nothing uses yet.
        unsafe { mprotect(mapping.start.byte_add(offset), guard, MprotectFlags::empty()) }?;
    }
    // SAFETY: this happens once, the handler is installed only afterwards, and the mapping is never dropped.
    unsafe { stacks::lend(ManuallyDrop::new(mapping).start, stride) };
    *are_lent = true;
    Ok(())
}

/// The rings of a recording, while handlers write to them and until the last records have been read.
pub struct ActiveSampler {
    /// The state borrows the mapping. Neither is dropped while a handler may be using them.
    lent: ManuallyDrop<(Box<SamplerState<'static>>, Mapping)>,
    /// After the withdrawal, whether every handler had left.
    is_quiet: Option<bool>,
}

impl ActiveSampler {
    /// Maps empty rings, and has handlers write to them.
    pub fn publish(capture: Capture) -> Result<ActiveSampler> {
        let processors =
            rustix::thread::sched_getaffinity(None).map_or(usize::MAX, |set| set.count() as usize);
        let mut count = ring::count_for(processors);
        if count > ring::MIN_RINGS {
            // The further rings are mostly address space, which `ulimit -v` counts too.
            let affordable =
                headroom::memory().map_or(usize::MAX, |left| left as usize / 8 / size_of::<Ring>());
            count = count.min(affordable).max(ring::MIN_RINGS);
        }
        let mapping = Mapping::new(count * size_of::<Ring>())?;
        // SAFETY: all zeros is an empty ring, and `rings` bounds the borrow by the life of the mapping.
        let rings = Rings::new(unsafe { std::slice::from_raw_parts(mapping.start.cast(), count) });
        let state = Box::new(SamplerState { rings, capture });
        let active = ActiveSampler { lent: ManuallyDrop::new((state, mapping)), is_quiet: None };
        // SAFETY: `drop` frees the state and its rings only after a withdrawal that found no handler inside.
        unsafe { sampler::publish(&active.lent.0) };
        Ok(active)
    }

    /// The rings.
    pub fn rings(&self) -> &Rings<'_> {
        &self.lent.0.rings
    }

    /// Makes every later signal do nothing, and waits for the handlers that are running.
    pub fn withdraw(&mut self) {
        self.is_quiet.get_or_insert_with(|| {
            sampler::withdraw();
            wait_until(sampler::is_quiet)
        });
    }
}

impl Drop for ActiveSampler {
    fn drop(&mut self) {
        self.withdraw();
        // A handler that has been stopped in the middle will go on writing to the rings.
        if self.is_quiet == Some(true) {
            // SAFETY: this is the only place that drops them.
            unsafe { ManuallyDrop::drop(&mut self.lent) };
        }
    }
}
