//! Finds the stack of every thread, whether or not the JVM knows it.

use std::ops::Range;

use jprof_sampler::clock::Tid;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::Vm;

use super::mappings::{Backing, Mappings};
use crate::arch::page_size;
use crate::procfs::{self, Scheduling};
use crate::thread_registry;

/// A stack's mapping begins at its guard, but may have been merged with what lies above it.
pub fn each(memory: SafeMemory, vm: Option<&Vm>, mappings: &Mappings) -> Vec<Range<u64>> {
    let guarded =
        |address| mappings.at(address).filter(|it| it.is_guarded && it.backing == Backing::Anonymous);
    let by_descriptor = |tid| {
        let descriptor = robust_list(tid)?;
        Some(guarded(descriptor)?.range.start..descriptor.next_multiple_of(page_size() as u64))
    };
    let by_jvm = |tid| {
        let stack = vm?.stack_of(&memory, thread_registry::java_thread_of(tid)?)?;
        Some(guarded(stack.end.0.checked_sub(1)?)?.range.start..stack.end.0)
    };
    let by_stack_pointer = |tid| match procfs::scheduling(tid)? {
        Scheduling::Asleep(call) => Some(guarded(call.sp.0)?.range.clone()),
        Scheduling::Running => None,
    };
    // The first thread's descriptor is not on its stack.
    let others = procfs::threads().unwrap_or_default().into_iter().filter(|tid| tid.0 != std::process::id());
    let stacks =
        others.filter_map(|tid| by_descriptor(tid).or_else(|| by_jvm(tid)).or_else(|| by_stack_pointer(tid)));
    stacks.chain(mappings.ranges(|backing| backing == Backing::FirstStack)).collect()
}

/// glibc tells the kernel of a list in each thread's descriptor, which is at the top of its stack. musl does not.
fn robust_list(tid: Tid) -> Option<u64> {
    let (mut head, mut length) = (0usize, 0usize);
    // SAFETY: both pointers are writable.
    let status = unsafe { libc::syscall(libc::SYS_get_robust_list, tid.0, &raw mut head, &raw mut length) };
    (status == 0 && head != 0).then_some(head as u64)
}
