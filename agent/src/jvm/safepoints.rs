//! Whether HotSpot is at a safepoint, and which of its functions wait for one. No JNI is used, so any thread may ask.
//!
//! HotSpot's tables describe none of this, so it comes from libjvm's symbols.

use std::ops::Range;
use std::sync::OnceLock;

use jprof_profile::symbols::{TargetFiles, each_symbol};
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::sample_header::Pause;
use jprof_walk::{Address, Memory};

use super::layout;
use super::{Jvm, gc_pauses};
use crate::libraries::Libraries;

/// The values of `SafepointSynchronize::_state`.
const SYNCHRONIZING: u32 = 1;
const SYNCHRONIZED: u32 = 2;

/// How the classes of the collectors' VM operations begin.
const GC_OPERATIONS: [&str; 10] = [
    "VM_G1",
    "VM_Parallel",
    "VM_Serial",
    "VM_GenCollect",
    "VM_CMS",
    "VM_CGC",
    "VM_Z",
    "VM_X",
    "VM_Shenandoah",
    "VM_CollectFor",
];
/// The methods, of any class, in which a thread sleeps only for the collector.
const COLLECTOR_WAITS: [&str; 10] = [
    "mem_allocate",
    "mem_allocate_work",
    "allocate_new_tlab",
    "attempt_allocation_slow",
    "attempt_allocation_humongous",
    "satisfy_failed_metadata_allocation",
    "alloc_page",
    "alloc_page_stall",
    "retain_page",
    "add_and_wait",
];

/// What a thread that sleeps under one of HotSpot's functions waits for. A later one outranks an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VmWait {
    /// A VM operation that it has requested, which need not have a safepoint.
    Operation,
    /// The collector: for memory, for `System.gc`, or for leave to pin an array.
    Collector,
    /// The end of the safepoint.
    Safepoint,
}

/// What the VM thread waits for on its way to a safepoint.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// It is not on its way.
    None,
    /// The collector's concurrent threads, or a lock. Java threads have not been told to stop yet.
    OfJvm,
    /// Java threads.
    OfThreads,
}

/// The addresses of what is read.
#[derive(Default)]
struct Symbols {
    state: Option<Address>,
    operation: Option<Address>,
    vm_thread: Option<Address>,
    heap: Option<Address>,
    /// From JDK 13: when the last safepoint was begun and was reached, by `CLOCK_MONOTONIC`.
    times: [Option<Address>; 2],
    /// The virtual tables of the collectors' operations.
    gc_operations: Vec<Range<u64>>,
    waits: Vec<(Range<u64>, VmWait)>,
}

/// Reads the state of safepoints.
#[derive(Clone, Copy)]
pub struct Safepoints {
    memory: SafeMemory,
    symbols: &'static Symbols,
}

impl Safepoints {
    /// The first call reads libjvm's file.
    pub fn find(jvm: &Jvm, memory: SafeMemory) -> Safepoints {
        static SYMBOLS: OnceLock<Symbols> = OnceLock::new();
        static NONE: OnceLock<Symbols> = OnceLock::new();
        // A file that could not be opened may be there for the next recording.
        let symbols =
            SYMBOLS.get().or_else(|| Symbols::read(jvm, memory).map(|it| SYMBOLS.get_or_init(|| it)));
        Safepoints { memory, symbols: symbols.unwrap_or_else(|| NONE.get_or_init(Symbols::default)) }
    }

    fn state(self) -> Option<u32> {
        self.memory.u32(self.symbols.state?)
    }

    /// Whether safepoints other than the collector's can be seen at all.
    pub fn knows_state(self) -> bool {
        self.symbols.state.is_some()
    }

    /// The `Thread` that brings safepoints about.
    pub fn vm_thread(self) -> Option<Address> {
        self.memory.structure(self.symbols.vm_thread?)
    }

    /// When the last safepoint was begun, and when it was reached. Until it is, the second comes before the first.
    fn times(self) -> Option<(u64, u64)> {
        let [begun, reached] = self.symbols.times;
        Some((self.memory.u64(begun?)?, self.memory.u64(reached?)?))
    }

    /// Whether the time to a safepoint is running now.
    pub fn arrival(self) -> Arrival {
        match self.state() {
            Some(SYNCHRONIZING) => Arrival::OfThreads,
            Some(SYNCHRONIZED) => Arrival::None,
            _ if self.times().is_some_and(|(begun, reached)| reached < begun) => Arrival::OfJvm,
            _ => Arrival::None,
        }
    }

    /// The time to the last safepoint, up to `now` if that is still running. JDK 8 and 11 do not keep it.
    pub fn last_wait(self, now: u64) -> Option<Range<u64>> {
        self.times().map(|(begun, reached)| begun..if reached < begun { now } else { reached })
    }

    /// The pause that is in progress, from when the first thread is told to stop.
    pub fn pause(self) -> Pause {
        let is_collecting = || {
            let operation = self.memory.structure(self.symbols.operation?)?;
            let table = self.memory.u64(operation)?;
            Some(self.symbols.gc_operations.iter().any(|tables| tables.contains(&table)))
        };
        match self.state() {
            _ if gc_pauses::in_progress() => Pause::Gc,
            Some(SYNCHRONIZING | SYNCHRONIZED) if is_collecting() == Some(true) => Pause::Gc,
            Some(SYNCHRONIZING | SYNCHRONIZED) => Pause::Safepoint,
            _ => Pause::None,
        }
    }

    /// Whether [`Safepoints::wait_at`] knows HotSpot's functions.
    pub fn knows_functions(self) -> bool {
        !self.symbols.waits.is_empty()
    }

    /// What a thread waits for if it sleeps under the frame with this return address.
    pub fn wait_at(self, pc: Address) -> Option<VmWait> {
        let call = pc.0.wrapping_sub(1);
        self.symbols.waits.iter().find(|(code, _)| code.contains(&call)).map(|&(_, wait)| wait)
    }
}

impl Symbols {
    fn read(jvm: &Jvm, memory: SafeMemory) -> Option<Symbols> {
        let mut libraries = Libraries::default();
        libraries.refresh(memory);
        let libjvm = libraries.at(Address(jvm.symbol(c"JNI_CreateJavaVM")? as u64))?;
        let mut symbols = Symbols::default();
        each_symbol(libjvm.record.clone(), &TargetFiles::own(), |name, span| {
            symbols.note(name, span.start.wrapping_add(libjvm.bias)..span.end.wrapping_add(libjvm.bias))
        });
        // Without a build id, a file that has replaced the loaded one may have been taken for it.
        let heap = layout::tables(jvm).ok()?.address("Universe", "_collectedHeap").ok();
        (symbols.state.is_some() && symbols.heap == heap).then_some(symbols)
    }

    fn note(&mut self, name: &[u8], span: Range<u64>) {
        if let Some((class, _)) = name.strip_prefix(b"_ZTV").and_then(identifier) {
            self.gc_operations.extend(GC_OPERATIONS.iter().any(|it| class.starts_with(it)).then_some(span));
            return;
        }
        let member = || {
            let nested = name.strip_prefix(b"_ZN")?;
            let (class, rest) = identifier(nested.strip_prefix(b"K").unwrap_or(nested))?;
            Some((class, identifier(rest)?.0))
        };
        let (class, member) = if name == b"JVM_GC" { ("", "JVM_GC") } else { member().unwrap_or_default() };
        let at = Some(Address(span.start));
        match (class, member) {
            ("SafepointSynchronize", "_state") => self.state = at,
            ("VMThread", "_cur_vm_operation") => self.operation = at,
            ("Universe", "_collectedHeap") => self.heap = at,
            ("VMThread", "_vm_thread") => self.vm_thread = at,
            ("SafepointTracing", "_last_safepoint_begin_time_ns") => self.times[0] = at,
            ("SafepointTracing", "_last_safepoint_sync_time_ns") => self.times[1] = at,
            ("SafepointSynchronize", "block") => self.waits.push((span, VmWait::Safepoint)),
            ("VMThread", "execute") => self.waits.push((span, VmWait::Operation)),
            ("", "JVM_GC") | ("GCLocker" | "GC_locker", "jni_lock" | "enter_slow" | "stall_until_clear") => {
                self.waits.push((span, VmWait::Collector))
            }
            _ if COLLECTOR_WAITS.contains(&member) => self.waits.push((span, VmWait::Collector)),
            _ => {}
        }
    }
}

/// Splits off the identifier at the start of a mangled name, which has its length before it.
fn identifier(mangled: &[u8]) -> Option<(&str, &[u8])> {
    let (digits, rest) = mangled.split_at(mangled.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (identifier, rest) = rest.split_at_checked(str::from_utf8(digits).ok()?.parse().ok()?)?;
    Some((str::from_utf8(identifier).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_told_by_their_whole_class_and_member() {
        let names = "_ZN20SafepointSynchronize6_stateE _ZN20SafepointSynchronize5blockEP10JavaThread.cold \
                     _ZNK12MemAllocator12mem_allocateERNS_10AllocationE JVM_GC _ZN8GCLocker5blockEv \
                     _ZN15G1CollectedHeap20archive_mem_allocateEm _ZTV16VM_G1PauseRemark _ZTV13VM_ThreadDump \
                     _GLOBAL__sub_I__ZN20SafepointSynchronize6_stateE _ZN99Short _ZN _ZTV99999999999999999999999";
        let mut symbols = Symbols::default();
        (0..).zip(names.split(' ')).for_each(|(at, name)| symbols.note(name.as_bytes(), at..at + 1));
        assert_eq!(symbols.state, Some(Address(0)));
        assert_eq!(
            symbols.waits,
            [(1..2, VmWait::Safepoint), (2..3, VmWait::Collector), (3..4, VmWait::Collector)]
        );
        assert_eq!((symbols.gc_operations.len(), symbols.gc_operations[0].start), (1, 6));
    }
}
