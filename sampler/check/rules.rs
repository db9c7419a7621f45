//! What the sampler's compiled code may do, and the words for what it may not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::ir::{Item, Key, Program};

/// The functions of libc that a handler may call. Each is async-signal-safe, a bare system call, or in both glibc and musl a
/// read of the calling thread's own data.
const ALLOWED: &[&str] = &[
    "__errno_location",
    "bcmp",
    "clock_gettime",
    "getrusage",
    "ioctl",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "pthread_getcpuclockid",
    "pthread_getspecific",
    "pthread_self",
    "sigaltstack",
    "sigismember",
];

/// One line for each way in which a function of the sampler breaks a rule, with the calls that lead there.
pub fn breaches(program: &Program) -> Result<Vec<String>, String> {
    // The search is breadth-first, so each item is blamed on the nearest function of the sampler.
    let roots = program.items.iter().filter(|(_, item)| is_of_sampler(item));
    let mut caller_of: BTreeMap<Key, Option<Key>> = roots.map(|(&key, _)| (key, None)).collect();
    let (mut pending, mut breaches) = (VecDeque::from_iter(caller_of.keys().copied()), BTreeSet::new());
    let (name, mut reads_clock) =
        (|key: Key<'_>| program.items[&key].path.unwrap_or(key.1).to_owned(), false);
    while let Some(key) = pending.pop_front() {
        let mut chain = Vec::from_iter(std::iter::successors(Some(key), |key| caller_of[key]).map(name));
        chain.reverse();
        let chain = chain.join(" -> ");
        if program.items[&key].polls() {
            breaches.insert(format!("  a spin lock, or another loop that reads one atomic again: {chain}"));
        }
        for callee in program.references(key) {
            if !program.items[&callee].is_import {
                caller_of.entry(callee).or_insert_with(|| {
                    pending.push_back(callee);
                    Some(key)
                });
            } else if let Some(cause) = objection(program, key, callee) {
                breaches.insert(format!("  {cause}: {chain} -> {}", name(callee)));
            }
            reads_clock |= callee.1 == "clock_gettime";
        }
    }
    match reads_clock {
        true => Ok(Vec::from_iter(breaches)),
        false => {
            Err("sampler/check/ir.rs cannot read this compiler's output: it finds no call of clock_gettime"
                .into())
        }
    }
}

/// Instances of other crates' generic functions, and of core's traits, count only where the sampler calls them.
fn is_of_sampler(item: &Item) -> bool {
    let is_own = |path: &str| {
        let is_named = path.trim_start_matches('<').starts_with("jprof_sampler::")
            || path.contains(" as jprof_sampler::");
        is_named && !path.contains(" as core::")
    };
    item.is_function && item.path.is_none_or(is_own)
}

/// Why `caller` may not use this import, if it may not.
fn objection<'a>(program: &Program<'a>, caller: Key<'a>, import: Key<'a>) -> Option<&'static str> {
    let item = &program.items[&import];
    let name = item.path.unwrap_or(import.1);
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    // A function that the crate defines in assembly looks like an import.
    if name.starts_with("llvm.") || ALLOWED.contains(&name) || name.starts_with("jprof_sampler::") {
        None
    } else if has(&["panic_const_add_overflow", "panic_const_sub_overflow"])
        && !has_own_panic(program, caller)
    {
        // core's iterators check their counts when overflow checks are on, and no count here comes near 2^64.
        None
    } else if item.never_returns {
        Some("a possible panic")
    } else if has(&["alloc", "memalign", "mmap", "brk", "free"]) {
        Some("an allocation")
    } else if has(&["_lock", "mutex", "rwlock", "sem_", "cond_", "once", "syscall"]) {
        Some("a lock, or a call that can wait for one")
    } else {
        Some("a call that is not on the list of safe ones in sampler/check/rules.rs")
    }
}

/// Whether the function refers to the place of a panic, and so to the name of a file, outside Rust's own library.
fn has_own_panic<'a>(program: &Program<'a>, function: Key<'a>) -> bool {
    let constants = |key| program.references(key).into_iter().filter(|key| !program.items[key].is_function);
    let mut texts = constants(function).flat_map(constants).flat_map(|key| &program.items[&key].lines);
    texts.any(|text| text.contains(".rs") && !text.contains("/library/"))
}
