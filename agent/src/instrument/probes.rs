//! The ids that probes carry, and what each probe does with its id.
//!
//! A method or a hook keeps its id from one recording to the next. So a probe in code that could not be restored never
//! counts for another method, and a class's constant pool, which HotSpot never shrinks, does not grow with each recording.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::hook::{Call, Hook};
use crate::jvm::Object;
use crate::jvm::probes::{Probe, ProbeHandler};
use crate::spans::calls::{self, MethodNumber, Roles};
use crate::spans::{Caller, Token};
use crate::sync::lock;

/// The most methods that one recording traces.
pub const MAX_METHODS: usize = 200_000;
const MAX_IDS: usize = 2 * MAX_METHODS;
const MAX_HOOKS: usize = 1024;
/// Set beside a method's number once a call has reached its probe.
const WAS_CALLED: u32 = 1 << 31;

/// Each id's number in the present recording, or 0. A page takes memory only once it is written.
static NUMBERS: [AtomicU32; MAX_IDS] = [const { AtomicU32::new(0) }; MAX_IDS];
static IDS: Mutex<FxHashMap<u64, u32>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
static HOOKS: [OnceLock<&'static Hook>; MAX_HOOKS] = [const { OnceLock::new() }; MAX_HOOKS];
static ARE_HOOKS_ON: AtomicBool = AtomicBool::new(false);

/// A name in 64 bits, to be kept in its place.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Forgets the last recording's numbers. The ids start again only if another recording might run out of them.
pub fn reset() {
    let mut ids = lock(&IDS);
    NUMBERS[..ids.len()].iter().for_each(|number| number.store(0, Ordering::Relaxed));
    if ids.len() > MAX_IDS - MAX_METHODS {
        *ids = FxHashMap::default();
    }
}

/// Has hooks' entries run, or not.
pub fn switch_hooks(are_on: bool) {
    ARE_HOOKS_ON.store(are_on, Ordering::Relaxed);
}

/// The id for the probes of the methods that share a name in the profile.
pub fn id_of_method(name: &str, roles: Roles) -> Option<u32> {
    let key = digest((name, roles.is_traced, roles.stack_from.map(|time| time.0), roles.events));
    let mut ids = lock(&IDS);
    let next = ids.len() as u32;
    let id = ids.get(&key).copied().unwrap_or(next);
    let number = NUMBERS.get(id as usize)?;
    if number.load(Ordering::Relaxed) == 0 {
        number.store(calls::register(name, roles)?.0, Ordering::Release);
    }
    ids.insert(key, id);
    Some(id)
}

/// Whether a call has reached a probe with this id in the present recording.
pub fn was_called(id: u32) -> bool {
    NUMBERS[id as usize].load(Ordering::Relaxed) & WAS_CALLED != 0
}

/// The id for a hook's probes.
pub fn id_of_hook(hook: &'static Hook) -> Option<u32> {
    let _one_at_a_time = lock(&IDS);
    HOOKS.iter().position(|slot| std::ptr::eq(*slot.get_or_init(|| hook), hook)).map(|id| id as u32)
}

#[inline]
fn caller(probe: Probe) -> Caller {
    Caller::new(probe.jni, probe.virtual_id)
}

/// No recording has the number 0.
#[inline]
fn number(probe: Probe) -> MethodNumber {
    let Some(slot) = NUMBERS.get(probe.id as usize) else { return MethodNumber(0) };
    let number = slot.load(Ordering::Acquire);
    if number & WAS_CALLED == 0 && number != 0 {
        let _ = slot.compare_exchange(number, number | WAS_CALLED, Ordering::Relaxed, Ordering::Relaxed);
    }
    MethodNumber(number & !WAS_CALLED)
}

#[inline]
fn hook(probe: Probe) -> Option<(&'static Hook, Call)> {
    Some((HOOKS.get(probe.id as usize)?.get()?, Call { jni: probe.jni, thread: caller(probe) }))
}

/// Passes each probe on to the span runtime, or to its hook.
pub struct Dispatch;

impl ProbeHandler for Dispatch {
    #[inline]
    fn enter(probe: Probe) -> u64 {
        calls::enter(caller(probe), number(probe)).0
    }

    #[inline]
    fn exit(probe: Probe, token: u64) {
        calls::exit(caller(probe), number(probe), Token(token));
    }

    fn construct(probe: Probe) -> u64 {
        calls::construct(caller(probe), number(probe)).0
    }

    fn constructed(probe: Probe, token: u64) -> u64 {
        calls::constructed(caller(probe), number(probe), Token(token)).0
    }

    #[inline]
    fn enter_hook(probe: Probe, first: &Object, second: &Object) -> u64 {
        let hook = hook(probe).filter(|_| ARE_HOOKS_ON.load(Ordering::Relaxed));
        hook.map_or(0, |(hook, call)| (hook.on_entry)(call, first, second).0)
    }

    #[inline]
    fn exit_hook(probe: Probe, token: u64, operand: &Object) {
        if let Some((hook, call)) = hook(probe) {
            (hook.on_exit)(call, Token(token), operand);
        }
    }
}
