//! The rules, one for each cause.

mod cpu;
mod deadlock;
mod event_loop;
mod exceptions;
mod gc;
mod heap_leak;
mod io;
mod jit;
mod lock;
mod native_leak;
mod pinning;
mod pool;
mod safepoint;
mod slow_path;
mod starved;
mod throttled;

use super::case::{Case, Verdict};
use super::finding::Cause;

/// Applies a cause's rule.
pub fn check(cause: Cause, case: &Case) -> Verdict {
    match cause {
        Cause::Cpu => cpu::check(case),
        Cause::Io => io::check(case),
        Cause::SlowPath => slow_path::check(case),
        Cause::Lock => lock::check(case),
        Cause::Pool => pool::check(case),
        Cause::Deadlock => deadlock::check(case),
        Cause::Pinning => pinning::check(case),
        Cause::EventLoop => event_loop::check(case),
        Cause::Gc => gc::check(case),
        Cause::Safepoint => safepoint::check(case),
        Cause::Jit => jit::check(case),
        Cause::Exceptions => exceptions::check(case),
        Cause::Throttled => throttled::check(case),
        Cause::Starved => starved::check(case),
        Cause::HeapLeak => heap_leak::check(case),
        Cause::NativeLeak => native_leak::check(case),
    }
}
