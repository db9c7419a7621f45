//! Keeps the interpreter and C1's stubs from allocating in eden by themselves, where no hook would see it.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, Tables};

use crate::arch::{Detour, interpreter_detour, stub_detours};
use crate::engine::alloc::tlab;
use crate::jvm::{Jvm, layout};

/// C1's stubs that allocate, by the starts of their names. The first has a variant that checks initialisation.
const STUBS: [&[u8]; 3] = [b"fast_new_instance", b"new_type_array", b"new_object_array"];
const STUB_COUNT: usize = 4;
/// C1 has more stubs than this, and those are among the first.
const FIRST_STUBS: i64 = 24;
const LONGEST_CODE: u64 = 4 << 20;

/// The bytes of generated code that have been changed. Dropping it changes them back.
#[derive(Default)]
pub struct Detours {
    taken: Vec<(Address, Detour)>,
    /// Where the last of those stubs will be, while the JVM has yet to generate them. It does so just after `VMInit`.
    awaited: Option<Address>,
}

fn copy(memory: &SafeMemory, start: Address, bytes: u32) -> Option<Vec<u8>> {
    (0..u64::from(bytes).min(LONGEST_CODE)).map(|offset| memory.u8(start.plus(offset))).collect()
}

fn in_interpreter(memory: &SafeMemory, tables: &Tables<SafeMemory>) -> Option<(Address, Detour)> {
    let queue = tables.pointer("AbstractInterpreter", "_code").ok()?;
    let field = |name| Some(queue.plus(tables.offset("StubQueue", name).ok()?));
    let start = memory.address(field("_stub_buffer")?)?;
    let code = copy(memory, start, memory.u32(field("_queue_end")?)?)?;
    interpreter_detour(&code).map(|detour| (start, detour))
}

fn in_stubs(jvm: &Jvm) -> Option<Vec<(Address, Detour)>> {
    let (memory, tables, mut detours) = (&layout::memory().ok()?, layout::tables(jvm).ok()?, Vec::new());
    let waste_limit = tlab::field(jvm, "_refill_waste_limit")?.try_into().ok()?;
    let blobs = tables.address("Runtime1", "_blobs").ok()?;
    let (name, size) = (tables.offset("CodeBlob", "_name").ok()?, tables.offset("CodeBlob", "_size").ok()?);
    for blob in (0..FIRST_STUBS).filter_map(|index| memory.structure(blobs.words(index))) {
        let name = memory.address(blob.plus(name))?;
        if STUBS.iter().any(|start| memory.holds(name, start)) {
            let code = copy(memory, blob, memory.u32(blob.plus(size))?)?;
            detours.extend(stub_detours(&code, waste_limit)?.map(|detour| (blob, detour)));
        }
    }
    (detours.len() == 2 * STUB_COUNT).then_some(detours)
}

fn exchange(code: Address, at: usize, from: u8, to: u8) {
    // SAFETY: the code cache is writable, this code is never freed, and it is right with either byte of a detour.
    let byte = unsafe { AtomicU8::from_ptr(code.plus(at as u64).0 as *mut u8) };
    let _ = byte.compare_exchange(from, to, SeqCst, SeqCst);
}

impl Detours {
    /// Changes the code that there is. `None` if it is not as expected.
    pub fn take(jvm: &Jvm) -> Option<Detours> {
        let (memory, tables, mut detours) =
            (layout::memory().ok()?, layout::tables(jvm).ok()?, Detours::default());
        let is_split = tables.is_on("UseNUMA") && tables.is_on("UseParallelGC");
        if is_split || tables.is_on("UseG1GC") || tables.is_on("CMSIncrementalMode") {
            // Generated code leaves such an eden alone.
            return Some(detours);
        }
        detours.add(vec![in_interpreter(&memory, &tables)?]);
        if ["UseCompiler", "TieredCompilation", "FastTLABRefill"].iter().all(|flag| tables.is_on(flag)) {
            detours.awaited = Some(tables.address("Runtime1", "_blobs").ok()?.words(FIRST_STUBS - 1));
        }
        detours.catch_up(jvm).map(|_| detours)
    }

    fn add(&mut self, detours: Vec<(Address, Detour)>) {
        detours
            .iter()
            .for_each(|&(code, detour)| exchange(code, detour.at, detour.original, detour.replacement));
        self.taken.extend(detours);
    }

    /// Whether C1's stubs are still to come.
    pub fn awaits_stubs(&self) -> bool {
        self.awaited.is_some()
    }

    /// Changes C1's stubs if they have just appeared, and says whether they have. `None` if they are not as expected.
    pub fn catch_up(&mut self, jvm: &Jvm) -> Option<bool> {
        let memory = layout::memory().ok()?;
        let have_appeared = self.awaited.take_if(|last| memory.structure(*last).is_some()).is_some();
        if have_appeared {
            self.add(in_stubs(jvm)?);
        }
        Some(have_appeared)
    }
}

impl Drop for Detours {
    fn drop(&mut self) {
        for &(code, detour) in self.taken.iter().rev() {
            exchange(code, detour.at, detour.replacement, detour.original);
        }
    }
}
