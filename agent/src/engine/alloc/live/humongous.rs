//! Follows a very large array by its address, with no reference to it.
//!
//! G1 frees a dead array of over half a region at any young collection, and generational ZGC one that has a page to
//! itself, but neither does while a weak reference points to it. Such an array stays where it is, and its identity hash
//! tells it from a later one in the same place.

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, LargeObjects, Memory};

use crate::jvm::{Jni, Object, heap_layout};

/// The lowest bits of the mark word hold the lock's state and the age. The hash is above them.
const CHANGING_BITS: u32 = 8;
const LOCK_MASK: u64 = 3;
const UNLOCKED: u64 = 1;

/// One such array.
pub struct Humongous {
    table: &'static LargeObjects,
    address: Address,
    /// Its first two words: the mark word with the hash, and the class or the length or both.
    header: [u64; 2],
}

fn header_at(memory: SafeMemory, address: Address) -> Option<[u64; 2]> {
    Some([memory.u64(address)?, memory.u64(address.words(1))?])
}

impl Humongous {
    /// Follows an object that the calling thread has just allocated, if it is such an array.
    pub fn of(table: &'static LargeObjects, jni: Jni, object: &Object, size: u64) -> Option<Humongous> {
        let memory = SafeMemory::get().filter(|_| size > table.threshold())?;
        heap_layout::address_of(object).filter(|&address| table.has(&memory, address))?;
        jni.identity_hash(object)?;
        let address = heap_layout::address_of(object)?;
        let header = header_at(memory, address).filter(|[mark, _]| mark & LOCK_MASK == UNLOCKED)?;
        Some(Humongous { table, address, header })
    }

    /// Where it was last seen.
    pub fn address(&self) -> Address {
        self.address
    }

    fn is_at(&self, address: Address, may_be_locked: bool) -> bool {
        let memory = SafeMemory::get().filter(|memory| self.table.has(memory, address));
        memory.and_then(|memory| header_at(memory, address)).is_some_and(|[mark, second]| {
            // A lock may displace the mark word, and then only the class and the length are left to go by.
            let is_displaced = may_be_locked && mark != 0 && mark & LOCK_MASK != UNLOCKED;
            mark >> CHANGING_BITS == self.header[0] >> CHANGING_BITS
                || is_displaced && second == self.header[1]
        })
    }

    /// Whether a collection has freed it. If it `may_have_moved`, it is looked for in every region.
    pub fn is_freed(&mut self, jni: Jni, may_have_moved: impl FnOnce() -> bool) -> bool {
        if self.is_at(self.address, true) {
            return false;
        }
        heap_layout::wait_out_safepoint(jni);
        if self.is_at(self.address, true) {
            return false;
        }
        let moved = may_have_moved().then(|| self.table.destinations().find(|&it| self.is_at(it, false)));
        moved.flatten().map(|address| self.address = address).is_none()
    }
}
