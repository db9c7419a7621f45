//! Memory for when the system refuses it. The recording is then told to end, and the reserve serves it until it has.

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use jprof_sampler::clock::Tid;
use rlsf::Tlsf;

use crate::failure::Failure;
use crate::sync::lock;

/// Address space only, until an allocation fails.
const BYTES: usize = 16 << 20;
const RETRY_EVERY: Duration = Duration::from_millis(50);

struct Pool(UnsafeCell<MaybeUninit<[u8; BYTES]>>);

// SAFETY: the bytes are reached only through the heap, which hands each block to one owner.
unsafe impl Sync for Pool {}

struct Heap {
    blocks: Tlsf<'static, u32, u8, 24, 8>,
    /// `None` until the heap has been given the pool.
    used: Option<usize>,
}

static POOL: Pool = Pool(UnsafeCell::new(MaybeUninit::uninit()));
static HEAP: Mutex<Heap> = Mutex::new(Heap { blocks: Tlsf::new(), used: None });
/// The thread that called [`spare`].
static SPARING: AtomicU32 = AtomicU32::new(0);
/// The thread that is in [`without_waiting`].
static IMPATIENT: AtomicU32 = AtomicU32::new(0);

/// Runs `work`, in which an allocation fails where it would wait. It is for the control thread's `try_reserve`.
pub fn without_waiting(work: impl FnOnce()) {
    IMPATIENT.store(Tid::current().0, Relaxed);
    work();
    IMPATIENT.store(0, Relaxed);
}

/// Has the calling thread leave half of the reserve to the application's threads and the control thread, which
/// must not wait. It is for a thread that holds no lock of theirs, and whose work a failure does not end.
pub fn spare() {
    SPARING.store(Tid::current().0, Relaxed);
}

/// The block that `from_system` gives or, if that is null, one of zeros from the reserve. If neither has one, it waits.
pub fn unless(layout: Layout, from_system: impl Fn() -> *mut c_void) -> *mut c_void {
    loop {
        let block = from_system();
        if !block.is_null() {
            return block;
        }
        Failure::Allocation.report();
        match take(layout) {
            Some(block) => return block,
            None if IMPATIENT.load(Relaxed) == Tid::current().0 => return block,
            None => std::thread::sleep(RETRY_EVERY),
        }
    }
}

/// Whether a block came from the reserve.
pub fn holds(block: *mut c_void) -> bool {
    block.addr().wrapping_sub(POOL.0.get().addr()) < BYTES
}

/// `free` is given no layout, so each block has its own just before it.
fn with_header(layout: Layout) -> Option<(Layout, usize)> {
    Layout::new::<Layout>().extend(layout).ok()
}

#[cold]
fn take(layout: Layout) -> Option<*mut c_void> {
    let most = if SPARING.load(Relaxed) == Tid::current().0 { BYTES / 2 } else { BYTES };
    let ((whole, offset), Heap { blocks, used }) = (with_header(layout)?, &mut *lock(&HEAP));
    let used = used.get_or_insert_with(|| {
        // SAFETY: the pool is static, and is given away only this once.
        unsafe {
            blocks.insert_free_block_ptr(NonNull::slice_from_raw_parts(NonNull::from(&POOL.0).cast(), BYTES))
        };
        0
    });
    let start = (whole.size() <= most.saturating_sub(*used)).then(|| blocks.allocate(whole))??;
    *used += whole.size();
    // SAFETY: the allocation has room for a header before `offset`, and for the block after it.
    unsafe {
        let block = start.add(offset).as_ptr();
        block.cast::<Layout>().sub(1).write(layout);
        block.write_bytes(0, layout.size());
        Some(block.cast())
    }
}

/// The layout that a block was asked for with.
///
/// # Safety
/// The block is a live one of the reserve's.
pub unsafe fn layout_of(block: *mut c_void) -> Layout {
    // SAFETY: the caller's promise.
    unsafe { block.cast::<Layout>().sub(1).read() }
}

/// Frees a block.
///
/// # Safety
/// The block is a live one of the reserve's.
#[cold]
pub unsafe fn give_back(block: *mut c_void) {
    // SAFETY: the caller's promise.
    let Some((whole, offset)) = with_header(unsafe { layout_of(block) }) else { return };
    let Heap { blocks, used } = &mut *lock(&HEAP);
    // SAFETY: this is where `take` had the allocation begin.
    unsafe { blocks.deallocate(NonNull::new_unchecked(block.cast::<u8>().sub(offset)), whole.align()) };
    *used = used.map(|used| used - whole.size());
}
