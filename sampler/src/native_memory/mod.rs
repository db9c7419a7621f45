//! Samples native allocations from inside the hooks on `malloc` and `mmap`, and matches them with their frees.

mod blocks;
pub mod hooks;
mod mappings;
pub mod points;
mod slot;

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

pub use self::slot::Ticket;

use self::blocks::Blocks;
use self::mappings::Mappings;
use self::points::Points;
use self::slot::{Claim, Occupancy};
use crate::arch::CacheAligned;
use crate::clock;
use crate::hook::{HookedCall, HookedEvent};
use crate::random::Random;
use crate::sample_header::EventIndex;

/// A sample that takes longer has probably been preempted.
const LONGEST_SAMPLE: u64 = 100_000;

/// Null between recordings. Every hook reads it, so nothing that is written shares its cache line.
static ACTIVE: CacheAligned<AtomicPtr<NativeMemory>> = CacheAligned(AtomicPtr::new(core::ptr::null_mut()));
static EVENT: HookedEvent = HookedEvent::closed();

/// The two tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// What came from `malloc` and its family.
    Blocks,
    /// What came from `mmap`.
    Mappings,
}

impl Table {
    /// How many it holds before it takes only some of the new ones, if the recording's memory allows `limit`.
    pub fn most(self, limit: u64) -> u64 {
        limit.min(match self {
            Table::Blocks => blocks::MOST,
            Table::Mappings => mappings::MOST,
        })
    }

    /// The table that a ticket is for.
    pub fn of(ticket: Ticket) -> Table {
        if ticket.slot() < blocks::SLOTS { Table::Blocks } else { Table::Mappings }
    }
}

/// What a recording wants.
#[derive(Clone)]
pub struct Settings {
    /// The event that samples are recorded as.
    pub event: EventIndex,
    /// Whether it wants every sample, and not only those of the blocks that are followed.
    pub wants_all: bool,
    /// The `limit` of [`Table::most`]; 0 if frees are not followed.
    pub limit: u64,
    /// The size of a page.
    pub page_size: usize,
    /// Code whose calls are not sampled, because they serve a call that has a hook too.
    pub nested: Range<usize>,
}

/// All that the hooks share. All zeros is valid, and zeros may replace any part of it at any time.
pub struct NativeMemory {
    /// What chooses the samples.
    pub points: Points,
    blocks: Blocks,
    mappings: Mappings,
    wants_all: AtomicBool,
    limit: AtomicU64,
    page_size: AtomicUsize,
    nested: [AtomicUsize; 2],
    has_orphans: AtomicBool,
    unfollowed: AtomicU64,
    recorded: AtomicU64,
    nanos: AtomicU64,
}

/// A call that has returned memory.
#[derive(Clone, Copy)]
struct Allocation {
    function: &'static str,
    table: Table,
    address: usize,
    size: usize,
    /// The address that the call returns to.
    caller: usize,
}

#[inline(always)]
fn active() -> Option<&'static NativeMemory> {
    // SAFETY: `open` stores only references that last for ever.
    unsafe { ACTIVE.0.load(Acquire).as_ref() }
}

/// Has the hooks do nothing but call the originals. The tables stay as they are.
pub fn close() {
    ACTIVE.0.store(core::ptr::null_mut(), SeqCst);
    EVENT.close();
}

/// The hooks' side.
impl NativeMemory {
    #[inline(always)]
    fn allocated(&self, function: &'static str, address: usize, size: usize, caller: usize) {
        // A block that is still in the table was freed by a way that has no hook.
        self.freed(address);
        if address != 0 && !self.points.skip(points::stratum(caller, size), size) {
            self.sample(Allocation { function, table: Table::Blocks, address, size, caller });
        }
    }

    #[inline(always)]
    fn freed(&self, address: usize) {
        if self.blocks.may_hold(address) {
            self.blocks.remove_at(address, u64::MAX);
        }
    }

    /// The whole pages of a range that the kernel has accepted.
    fn pages(&self, start: usize, length: usize) -> Range<usize> {
        let length = length.checked_next_multiple_of(self.page_size.load(Relaxed)).unwrap_or(length);
        start..start.saturating_add(length)
    }

    fn mapped(&self, function: &'static str, range: Range<usize>) {
        let (address, size) = (range.start, range.len());
        self.sample(Allocation { function, table: Table::Mappings, address, size, caller: 0 });
    }

    #[cold]
    #[inline(never)]
    fn sample(&self, allocation: Allocation) {
        let Allocation { function, address, size, caller, .. } = allocation;
        if (self.nested[0].load(Relaxed)..self.nested[1].load(Relaxed)).contains(&caller) {
            return;
        }
        let (time, stratum) = (clock::now(), points::stratum(caller, size));
        let mut random = Random::fixed(time ^ (address as u64).rotate_left(28));
        let Some(weight) = self.points.weigh(stratum, size, &mut random) else { return };
        let ticket = self.follow(allocation, &mut random);
        if ticket.is_none() && !self.wants_all.load(Relaxed) {
            return;
        }
        let tag = ticket.map_or(0, |ticket| ticket.0);
        if !EVENT.record(HookedCall { function, time, weight, size: size as u64, tag })
            && let Some(ticket) = ticket
            && let Some(claim) = self.claim(ticket.slot())
        {
            claim.orphan.store(ticket.weight(weight), SeqCst);
            self.has_orphans.store(true, SeqCst);
        }
        self.recorded.fetch_add(1, Relaxed);
        self.nanos.fetch_add(clock::now().saturating_sub(time).min(LONGEST_SAMPLE), Relaxed);
    }

    fn follow(&self, allocation: Allocation, random: &mut Random) -> Option<Ticket> {
        let Allocation { table, address, size, .. } = allocation;
        let most = Some(table.most(self.limit.load(Relaxed))).filter(|&most| most > 0)?;
        let halvings = self.occupancy(table).halvings(most);
        if random.below(1u64.wrapping_shl(halvings)) != 0 {
            return None;
        }
        let serial = slot::new_serial();
        let slot = match table {
            Table::Blocks => self.blocks.insert(address, serial),
            Table::Mappings => (self.mappings.insert(address..address.saturating_add(size), serial))
                .map(|index| index.wrapping_add(blocks::SLOTS)),
        };
        if slot.is_none() {
            self.unfollowed.fetch_add(1, Relaxed);
        }
        Some(Ticket::new(slot?, serial, halvings))
    }

    fn occupancy(&self, table: Table) -> &Occupancy {
        match table {
            Table::Blocks => &self.blocks.occupancy,
            Table::Mappings => &self.mappings.occupancy,
        }
    }

    /// The mappings' slots are numbered after the blocks'.
    fn claim(&self, slot: usize) -> Option<&Claim> {
        match slot.checked_sub(blocks::SLOTS) {
            None => self.blocks.claim(slot),
            Some(index) => self.mappings.claim(index),
        }
    }
}

/// The control thread's side.
impl NativeMemory {
    /// Has the hooks sample, at the intervals that `points` has been given.
    pub fn open(&'static self, settings: Settings) {
        self.wants_all.store(settings.wants_all, SeqCst);
        self.limit.store(settings.limit, SeqCst);
        self.page_size.store(settings.page_size, SeqCst);
        self.nested[0].store(settings.nested.start, SeqCst);
        self.nested[1].store(settings.nested.end, SeqCst);
        EVENT.open(settings.event);
        ACTIVE.0.store(core::ptr::from_ref(self).cast_mut(), SeqCst);
    }

    /// The part of a block's weight that has not been freed; `None` once it is all gone.
    pub fn remaining(&self, ticket: Ticket, weight: u64) -> Option<u64> {
        let index = ticket.slot().checked_sub(blocks::SLOTS);
        let marks = index.map_or(mappings::MARKS, |index| self.mappings.marks(index));
        self.claim(ticket.slot())?.holder_with(ticket)?;
        Some(u128::from(weight).wrapping_mul(marks.into()).checked_div(mappings::MARKS.into())? as u64)
    }

    /// When a block that is gone was freed, by `clock::now()`, or some time after that.
    pub fn freed_at(&self, ticket: Ticket) -> u64 {
        self.occupancy(Table::of(ticket)).freed_at(ticket)
    }

    /// Stops following a block.
    pub fn forget(&self, ticket: Ticket) {
        let Some(serial) = self.claim(ticket.slot()).and_then(|claim| claim.holder_with(ticket)) else {
            return;
        };
        match ticket.slot().checked_sub(blocks::SLOTS) {
            None => self.blocks.remove(ticket.slot(), serial),
            Some(index) => self.mappings.remove(index, serial),
        }
    }

    /// Gives the ticket and weight of each block whose sample has found no room since the last call.
    pub fn take_orphans(&self, take: &mut dyn FnMut(Ticket, u64)) {
        if !self.has_orphans.swap(false, SeqCst) {
            return;
        }
        for slot in 0..blocks::SLOTS + mappings::SLOTS {
            if let Some(claim) = self.claim(slot)
                && let Some(serial) = claim.holder()
                && let weight @ 1.. = claim.orphan.swap(0, SeqCst)
            {
                take(Ticket::new(slot, serial, 0), weight);
            }
        }
    }

    /// How many sampled blocks have found no slot since the last call.
    pub fn take_unfollowed(&self) -> u64 {
        self.unfollowed.swap(0, Relaxed)
    }

    /// How many stacks have been taken since the last call, and the nanoseconds that they took.
    pub fn take_cost(&self) -> (u64, u64) {
        (self.recorded.swap(0, Relaxed), self.nanos.swap(0, Relaxed))
    }
}

/// # Safety
/// All zeros is a valid `T`.
#[cfg(test)]
unsafe fn zeroed<T>() -> Box<T> {
    // SAFETY: the caller's promise, and the layout is the box's.
    unsafe { Box::from_raw(std::alloc::alloc_zeroed(std::alloc::Layout::new::<T>()).cast()) }
}

#[cfg(test)]
mod tests;
