//! What the tables of blocks and of mappings share: who holds a slot, and when it was given up.
//!
//! A free changes the table itself, and sends no message that could be lost or overtaken. The control thread knows a
//! sampled block by its [`Ticket`], and asks whether the slot still has that serial number.

use core::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};

use crate::clock;

const FREE: u64 = 0;
const EMPTYING: u64 = u64::MAX;
const TIMES: usize = 8192;
const SERIAL_BITS: u32 = 40;
const SLOT_BITS: u32 = 17;

/// It goes on across recordings, so that a hook that outlasts one cannot mistake a slot of the next.
static SERIAL: AtomicU64 = AtomicU64::new(1);

/// A number that is greater than all before it.
pub(super) fn new_serial() -> u64 {
    SERIAL.fetch_add(1, SeqCst)
}

/// No slot that is claimed from now on has a lower serial number.
pub(super) fn next_serial() -> u64 {
    SERIAL.load(SeqCst)
}

/// Names one stay of one block in a table. It travels as its sample's tag, where 0 is no ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

impl Ticket {
    pub(super) fn new(slot: usize, serial: u64, halvings: u32) -> Ticket {
        let place = u64::from(halvings) << SLOT_BITS | slot as u64;
        Ticket(1 << 63 | place << SERIAL_BITS | (serial % (1 << SERIAL_BITS)))
    }

    pub(super) fn slot(self) -> usize {
        (self.0 >> SERIAL_BITS) as usize % (1 << SLOT_BITS)
    }

    /// The weight in the table of a sample with this weight. It is more if the table took only some.
    pub fn weight(self, sampled: u64) -> u64 {
        sampled.saturating_mul(1u64.wrapping_shl((self.0 >> (SERIAL_BITS + SLOT_BITS)) as u32 % 64))
    }
}

/// The part of a slot that says whose it is.
pub(super) struct Claim {
    serial: AtomicU64,
    /// The weight of a block whose sample found no room, until the control thread has taken it.
    pub orphan: AtomicU64,
}

/// The count of a table's slots in use, and the times at which they were last given up.
pub(super) struct Occupancy {
    held: AtomicI64,
    /// By serial number. A later free may overwrite a time, which then errs on the late side.
    freed: [AtomicU64; TIMES],
}

impl Claim {
    /// Takes the slot if it is free.
    pub fn take(&self, serial: u64, occupancy: &Occupancy) -> bool {
        let is_taken = self.serial.load(SeqCst) == FREE
            && self.serial.compare_exchange(FREE, serial, SeqCst, SeqCst).is_ok();
        if is_taken {
            self.orphan.store(0, SeqCst);
            occupancy.held.fetch_add(1, SeqCst);
        }
        is_taken
    }

    /// The serial number that holds it.
    pub fn holder(&self) -> Option<u64> {
        Some(self.serial.load(SeqCst)).filter(|&serial| serial != FREE && serial != EMPTYING)
    }

    /// The same, if it is this ticket's.
    pub fn holder_with(&self, ticket: Ticket) -> Option<u64> {
        self.holder().filter(|serial| (serial ^ ticket.0).is_multiple_of(1 << SERIAL_BITS))
    }

    /// Empties the slot and frees it, unless another thread was first.
    pub fn give_up(&self, serial: u64, occupancy: &Occupancy, empty: impl FnOnce()) {
        occupancy.freed.get(serial as usize % TIMES).inspect(|time| time.store(clock::now(), SeqCst));
        if self.serial.compare_exchange(serial, EMPTYING, SeqCst, SeqCst).is_ok() {
            empty();
            occupancy.held.fetch_sub(1, SeqCst);
            self.serial.store(FREE, SeqCst);
        }
    }
}

impl Occupancy {
    /// How often to halve the chance of a new block: once for each 1/32 that the table holds beyond `most`.
    ///
    /// So the table cannot fill up, however long the control thread takes to thin it.
    pub fn halvings(&self, most: u64) -> u32 {
        let beyond = (self.held.load(SeqCst).max(0) as u64).saturating_sub(most);
        beyond.saturating_mul(32).checked_div(most).unwrap_or(0).min(63) as u32
    }

    /// A time by `clock::now()` at or after which a ticket's slot was given up.
    pub fn freed_at(&self, ticket: Ticket) -> u64 {
        self.freed.get(ticket.0 as usize % TIMES).map_or(0, |time| time.load(SeqCst))
    }
}
