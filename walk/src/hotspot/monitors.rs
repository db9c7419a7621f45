//! Which monitor a thread waits for, and who owns it. No lock is taken, so an answer may be out of date.
//!
//! A monitor that a thread waits for is inflated, and stays so for as long as the thread waits.

use super::fields::Class;
use super::references::References;
use super::tables::Tables;
use crate::memory::{Address, Memory};

/// In place of an owner that locked the object before the monitor was inflated.
const ANONYMOUS: u64 = 1;
/// Smaller values of an owner are markers, and no thread's id.
const FIRST_ID: u64 = 3;
/// The low bits of a mark word that leads to a monitor.
const MONITOR_TAG: u64 = 2;
/// More objects than a lock stack holds.
const MAX_LOCKED: u64 = 16;
/// HotSpot does not describe `ObjectWaiter`. Its monitor is in this word, after two links and two kinds of thread.
const MONITOR_OF_WAITER: i64 = 4;

/// A monitor's owner, as the monitor has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MonitorOwner {
    /// It is free.
    Nobody,
    /// A `JavaThread`, or an address in its stack.
    At(Address),
    /// From JDK 24, the `Thread.getId()` of a platform or a virtual thread.
    Id(u64),
    /// The thread that has the object on its lock stack.
    OnLockStack,
}

#[derive(Clone, Copy, Debug)]
struct LockStack {
    top: u64,
    first: u64,
}

/// From JDK 24, a virtual thread can leave its carrier while it has monitors or waits for one.
#[derive(Clone, Copy, Debug)]
struct Unmounted {
    /// In a `VirtualThread`: its `ObjectWaiter`, while it waits.
    waiter: u64,
    /// In a `StackChunk`: the number of objects on its lock stack, and the first of them.
    locked: u64,
    first: u64,
}

impl Unmounted {
    fn read(tables: &Tables<impl Memory>) -> Option<Unmounted> {
        let chunk = Class::well_known(tables, "jdk/internal/vm/StackChunk")?;
        let waiter = Class::well_known(tables, "java/lang/VirtualThread")?.field("objectWaiter")?;
        Some(Unmounted { waiter, locked: chunk.field("lockStackSize")?, first: chunk.size()? })
    }
}

/// The layout of monitors, and the ways to them.
#[derive(Clone, Copy, Debug)]
pub struct Monitors {
    references: References,
    release: u32,
    pending: u64,
    waiting: u64,
    owner: u64,
    object: u64,
    owner_id: Option<u64>,
    stack_locker: Option<u64>,
    lock_stack: Option<LockStack>,
    unmounted: Option<Unmounted>,
    /// Whether an object's address may be stale, and its mark word can show that.
    checks_object: bool,
}

impl Monitors {
    /// `None` if the JVM does not describe them.
    pub fn read(tables: &Tables<impl Memory>) -> Option<Monitors> {
        let of_thread = |name| tables.offset("JavaThread", name).or(tables.offset("Thread", name)).ok();
        let lock_stack = || {
            let member = |name| of_thread("_lock_stack")?.checked_add(tables.offset("LockStack", name).ok()?);
            Some(LockStack { top: member("_top")?, first: member("_base[0]")? })
        };
        let release = tables.release().ok()?;
        Some(Monitors {
            references: References::read(tables)?,
            release,
            pending: of_thread("_current_pending_monitor")?,
            waiting: of_thread("_current_waiting_monitor")?,
            owner: tables.offset("ObjectMonitor", "_owner").ok()?,
            object: tables.offset("ObjectMonitor", "_object").ok()?,
            owner_id: of_thread("_monitor_owner_id"),
            stack_locker: tables.offset("ObjectMonitor", "_stack_locker").ok(),
            lock_stack: lock_stack(),
            unmounted: if release >= 24 { Unmounted::read(tables) } else { None },
            checks_object: tables.moves_objects_concurrently()
                && !tables.is_on("UseObjectMonitorTable")
                && !tables.is_on("UseCompactObjectHeaders"),
        })
    }

    /// The monitor that a `JavaThread` waits to enter, unless it is on its way out of `Object.wait`.
    pub fn pending(&self, memory: &impl Memory, thread: Address) -> Option<Address> {
        memory.structure(thread.plus(self.pending))
    }

    /// The monitor of the `Object.wait` that a `JavaThread` is in, notified or not.
    pub fn waiting(&self, memory: &impl Memory, thread: Address) -> Option<Address> {
        memory.structure(thread.plus(self.waiting))
    }

    /// The monitor that an unmounted `VirtualThread` waits for or on.
    pub fn of_unmounted(&self, memory: &impl Memory, thread: Address) -> Option<Address> {
        let waiter = memory.structure(thread.plus(self.unmounted?.waiter))?;
        memory.structure(waiter.words(MONITOR_OF_WAITER))
    }

    /// Where a monitor has its owner.
    pub fn owner_field(&self, monitor: Address) -> Address {
        monitor.plus(self.owner)
    }

    /// Its owner.
    pub fn owner(&self, memory: &impl Memory, monitor: Address) -> MonitorOwner {
        let stack_locker = || memory.structure(monitor.plus(self.stack_locker?));
        match memory.u64(self.owner_field(monitor)) {
            Some(ANONYMOUS) => stack_locker().map_or(MonitorOwner::OnLockStack, MonitorOwner::At),
            Some(id @ FIRST_ID..) if self.release >= 24 => MonitorOwner::Id(id),
            Some(address @ FIRST_ID..) => MonitorOwner::At(Address(address)),
            _ => MonitorOwner::Nobody,
        }
    }

    /// The id that a `JavaThread` owns monitors by: its own, or that of the virtual thread which is mounted on it.
    pub fn owner_id(&self, memory: &impl Memory, thread: Address) -> Option<u64> {
        memory.u64(thread.plus(self.owner_id?))
    }

    /// Its object, unless that is known to have moved.
    pub fn object(&self, memory: &impl Memory, monitor: Address) -> Option<Address> {
        let held = memory.structure(monitor.plus(self.object))?;
        // It is in a handle from JDK 16.
        let object = if self.release >= 16 { self.references.load_root(memory, held)? } else { held };
        Some(object).filter(|&object| !self.checks_object || leads_to(memory, object, monitor))
    }

    /// Whether a `JavaThread` has a monitor's object on its lock stack.
    pub fn is_on_lock_stack(&self, memory: &impl Memory, thread: Address, monitor: Address) -> bool {
        let Some(LockStack { top, first }) = self.lock_stack else { return false };
        // The top is an offset from the thread.
        let end = thread.plus(memory.u32(thread.plus(top)).unwrap_or(0).into());
        let slots = (0..MAX_LOCKED).map(|index| thread.plus(first).element(index, 8));
        let mut objects = slots.take_while(|&slot| slot < end).filter_map(|slot| memory.structure(slot));
        objects.any(|object| self.is_object(memory, object, monitor))
    }

    /// The same for an unmounted virtual thread, whose lock stack is in its youngest `StackChunk`.
    pub fn is_in_chunk(&self, memory: &impl Memory, chunk: Address, monitor: Address) -> bool {
        let Some(Unmounted { locked, first, .. }) = self.unmounted else { return false };
        let count = u64::from(memory.u8(chunk.plus(locked)).unwrap_or(0)).min(MAX_LOCKED);
        // The collector turns a chunk's plain pointers into references when it first meets it.
        let forms = |slot| [memory.address(slot), self.references.load(memory, slot)];
        let mut objects = (0..count).flat_map(|index| forms(chunk.plus(first).element(index, 8))).flatten();
        objects.any(|object| object.plausible().is_some() && self.is_object(memory, object, monitor))
    }

    fn is_object(&self, memory: &impl Memory, object: Address, monitor: Address) -> bool {
        self.object(memory, monitor) == Some(object) || leads_to(memory, object, monitor)
    }
}

/// Whether an object's mark word points to this monitor.
fn leads_to(memory: &impl Memory, object: Address, monitor: Address) -> bool {
    memory.u64(object) == Some(monitor.0 | MONITOR_TAG)
}
