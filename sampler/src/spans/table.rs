//! A hash table of small stacks, which never waits and never moves an entry.
//!
//! A key may be in one bucket of each **tier**. The first tier has few, deep slots, and later ones are touched only once
//! a bucket has overflowed. So a hundred threads cost little memory, and thirty thousand still fit.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};

use jprof_walk::Address;

use crate::arch::CacheAligned;

/// The words in each entry of a slot.
pub const ENTRY_WORDS: usize = 4;
/// The keys of a bucket fill a cache line.
const WAYS: usize = 8;

#[derive(Clone, Copy)]
struct Tier {
    first_bucket: usize,
    bucket_bits: u32,
    first_word: usize,
    /// A slot has room for 2 to this power of entries, of which the first is its header.
    entry_bits: u32,
}

const TIERS: [Tier; 3] = [
    Tier { first_bucket: 0, bucket_bits: 5, first_word: 0, entry_bits: 7 },
    Tier { first_bucket: 32, bucket_bits: 8, first_word: 1 << 17, entry_bits: 6 },
    Tier { first_bucket: 288, bucket_bits: 12, first_word: 5 << 17, entry_bits: 4 },
];
const BUCKETS: usize = 288 + 4096;
const WORDS: usize = 21 << 17;

/// The buckets of the first so many tiers.
fn buckets_in(tiers: usize) -> usize {
    TIERS.get(tiers).map_or(BUCKETS, |next| next.first_bucket)
}

/// Whose a slot is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    const FREE: Key = Key(0);
    /// The slot is being filled or emptied.
    pub const BUSY: Key = Key(u64::MAX);

    /// A platform thread's, by the address of its `JNIEnv`, which is even.
    pub fn of_platform_thread(environment: Address) -> Key {
        Key(environment.0)
    }

    /// A virtual thread's, by its Java id.
    pub fn of_virtual_thread(id: u64) -> Key {
        Key((id << 1 | 1) & (u64::MAX >> 1))
    }

    /// A hash of so many bits, from 1 up.
    #[inline]
    pub fn spread(self, bits: u32) -> usize {
        self.0.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_shr(u64::BITS.wrapping_sub(bits)) as usize
    }

    /// The Java id, if this is a virtual thread's key.
    pub fn virtual_id(self) -> Option<u64> {
        (self.0 & 1 != 0).then_some(self.0 >> 1)
    }
}

/// What a slot's entries say of their thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Involvement {
    /// It has labels at most.
    NoSpan = 0,
    /// Its innermost span is a task, which may be a loop that waits for work and never ends.
    Task = 1,
    /// It is in any other span, so whatever it waits for holds that up.
    Call = 3,
}

/// How many entries a slot has, in one word with a version that every change raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(u64);

impl State {
    /// The number of entries.
    #[inline]
    pub fn depth(self) -> usize {
        usize::from(self.0 as u8)
    }

    /// It has 45 bits.
    #[inline]
    pub fn version(self) -> u64 {
        self.0 >> 19
    }

    /// Whether the entries have a span, and not only labels.
    pub fn is_in_span(self) -> bool {
        self.0 & 1 << 8 != 0
    }

    pub(super) fn is_in_call(self) -> bool {
        self.0 & 1 << 9 != 0
    }
}

/// One stack. Its owner writes it, and anyone may read it.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    number: u32,
    key: &'a AtomicU64,
    header: &'a [AtomicU64; ENTRY_WORDS],
    entries: &'a [[AtomicU64; ENTRY_WORDS]],
}

impl Slot<'_> {
    /// Its number in the table, which has 17 bits at most.
    #[inline]
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How many entries fit.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.entries.len()
    }

    /// Its owner.
    #[inline]
    pub fn key(&self) -> Key {
        Key(self.key.load(Ordering::Acquire))
    }

    /// Its state.
    #[inline]
    pub fn state(&self) -> State {
        State(self.header[0].load(Ordering::Acquire))
    }

    /// Whether what has been read since `state` is of that state, and this owner's.
    #[inline]
    pub fn is_still(&self, key: Key, state: State) -> bool {
        fence(Ordering::Acquire);
        self.state() == state && self.key() == key
    }

    /// An entry; zeros past the capacity.
    #[inline(always)]
    pub fn entry(&self, position: usize) -> [u64; ENTRY_WORDS] {
        let Some([a, b, c, d]) = self.entries.get(position) else { return [0; ENTRY_WORDS] };
        let read = |word: &AtomicU64| word.load(Ordering::Relaxed);
        [read(a), read(b), read(c), read(d)]
    }

    /// Writes an entry. One past the depth is seen once [`Slot::set_depth`] takes it in.
    #[inline(always)]
    pub fn set_entry(&self, position: usize, words: [u64; ENTRY_WORDS]) {
        // A reader that sees these words must also see the state that gave their place up.
        fence(Ordering::Release);
        if let Some([a, b, c, d]) = self.entries.get(position) {
            a.store(words[0], Ordering::Relaxed);
            b.store(words[1], Ordering::Relaxed);
            c.store(words[2], Ordering::Relaxed);
            d.store(words[3], Ordering::Relaxed);
        }
    }

    /// Replaces an entry's first word if it is as expected, and says whether it was. Any thread may do this.
    pub fn replace_head(&self, position: usize, expected: u64, new: u64) -> bool {
        let replace =
            |head: &AtomicU64| head.compare_exchange(expected, new, Ordering::AcqRel, Ordering::Relaxed);
        self.entries.get(position).is_some_and(|[head, ..]| replace(head).is_ok())
    }

    /// Publishes a new state.
    #[inline(always)]
    pub fn set_depth(&self, depth: usize, involvement: Involvement) {
        let version = self.state().version().wrapping_add(1);
        let state = version << 19 | (involvement as u64) << 8 | u64::from(depth as u8);
        self.header[0].store(state, Ordering::Release);
    }

    /// A word for the owner's own use.
    #[inline]
    pub fn note(&self) -> &AtomicU64 {
        &self.header[1]
    }

    /// Gives the slot to `to` if it is `from`'s, and says whether it was.
    #[inline]
    pub fn pass(&self, from: Key, to: Key) -> bool {
        self.key.compare_exchange(from.0, to.0, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }

    /// Empties and frees it. The caller is its owner.
    #[inline]
    pub fn release(&self) {
        self.set_depth(0, Involvement::NoSpan);
        self.key.store(Key::FREE.0, Ordering::Release);
    }
}

/// The table. All zeros is an empty one, with every tier allowed.
#[repr(C)]
pub struct Table {
    /// The last tier that has had a key.
    last_used: AtomicUsize,
    /// How many of the last tiers are not to be touched.
    withheld: AtomicUsize,
    keys: [CacheAligned<[AtomicU64; WAYS]>; BUCKETS],
    words: [AtomicU64; WORDS],
}

impl Table {
    /// Keeps to the tiers that fit this many bytes, and to the first in any case.
    pub fn limit_to(&self, bytes: usize) {
        let end = |tier: &Tier| {
            tier.first_word.wrapping_add(
                (WAYS * ENTRY_WORDS).wrapping_shl(tier.bucket_bits).wrapping_shl(tier.entry_bits),
            )
        };
        let too_large =
            TIERS.iter().skip(1).filter(|tier| end(tier).saturating_mul(size_of::<u64>()) > bytes);
        self.withheld.store(too_large.count(), Ordering::Relaxed);
    }

    fn tiers_allowed(&self) -> usize {
        TIERS.len().saturating_sub(self.withheld.load(Ordering::Relaxed))
    }

    /// How many slots may be used.
    pub fn capacity(&self) -> usize {
        buckets_in(self.tiers_allowed()).wrapping_mul(WAYS)
    }

    /// The slot that has this number.
    #[inline(always)]
    pub fn slot(&self, number: u32) -> Option<Slot<'_>> {
        let [first, second, third] = &TIERS;
        match number as usize / WAYS {
            bucket if bucket < second.first_bucket => self.slot_in(first, number),
            bucket => self.slot_in(if bucket < third.first_bucket { second } else { third }, number),
        }
    }

    #[inline(always)]
    fn slot_in(&self, tier: &Tier, number: u32) -> Option<Slot<'_>> {
        let (bucket, way) = (number as usize / WAYS, number as usize % WAYS);
        // The first ways of all buckets lie together, since they are used most.
        let position = way.wrapping_shl(tier.bucket_bits) | bucket.wrapping_sub(tier.first_bucket);
        let length = ENTRY_WORDS.wrapping_shl(tier.entry_bits);
        let words = self.words.get(tier.first_word.wrapping_add(position.wrapping_mul(length))..)?;
        let (header, entries) = words.get(..length)?.as_chunks().0.split_first()?;
        Some(Slot { number, key: self.keys.get(bucket)?.0.get(way)?, header, entries })
    }

    /// The number and the key of each slot that a key may have, in the first so many tiers.
    #[inline]
    fn places(&self, key: Key, tiers: usize) -> impl Iterator<Item = (u32, &AtomicU64)> {
        TIERS.iter().take(tiers).flat_map(move |tier| {
            let bucket = tier.first_bucket.wrapping_add(key.spread(tier.bucket_bits));
            let keys = self.keys.get(bucket).map_or(&[][..], |keys| &keys.0);
            keys.iter().enumerate().map(move |(way, key)| ((bucket.wrapping_mul(WAYS) | way) as u32, key))
        })
    }

    fn tiers_used(&self) -> usize {
        self.last_used.load(Ordering::Acquire).saturating_add(1)
    }

    /// The slots that a key has.
    #[inline]
    pub fn find(&self, key: Key) -> impl Iterator<Item = Slot<'_>> {
        let places = self.places(key, self.tiers_used());
        places
            .filter(move |(_, owner)| owner.load(Ordering::Acquire) == key.0)
            .filter_map(|(number, _)| self.slot(number))
    }

    /// The first of them. Every span and label begins here, so the first tier is searched in line.
    #[inline(always)]
    pub fn first(&self, key: Key) -> Option<Slot<'_>> {
        let bucket = key.spread(TIERS[0].bucket_bits);
        let number = match self.keys.get(bucket)?.0.iter().position(|it| it.load(Ordering::Acquire) == key.0)
        {
            Some(way) => (bucket.wrapping_mul(WAYS) | way) as u32,
            None if self.tiers_used() == 1 => return None,
            None => self.number_of(key)?,
        };
        self.slot(number)
    }

    #[inline(never)]
    fn number_of(&self, key: Key) -> Option<u32> {
        self.find(key).next().map(|slot| slot.number)
    }

    /// Takes an empty slot where `key` is looked for, and gives it to `owner`.
    #[inline]
    pub fn claim(&self, key: Key, owner: Key) -> Option<Slot<'_>> {
        let places = self.places(key, self.tiers_allowed());
        let free = places.filter(|(_, owner)| owner.load(Ordering::Relaxed) == Key::FREE.0);
        let slot =
            free.filter_map(|(number, _)| self.slot(number)).find(|slot| slot.pass(Key::FREE, owner))?;
        let tier = TIERS.iter().rposition(|tier| tier.first_bucket <= slot.number as usize / WAYS)?;
        if tier >= self.tiers_used() {
            self.last_used.fetch_max(tier, Ordering::AcqRel);
        }
        Some(slot)
    }

    /// Every slot that is in use, with its owner.
    pub fn each(&self) -> impl Iterator<Item = (Key, Slot<'_>)> {
        let keys = self.keys.iter().take(buckets_in(self.tiers_used())).flat_map(|keys| &keys.0);
        let owners = keys.map(|key| Key(key.load(Ordering::Acquire))).enumerate();
        let used = owners.filter(|(_, key)| ![Key::FREE, Key::BUSY].contains(key));
        used.filter_map(|(number, key)| Some((key, self.slot(number as u32)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty_table() -> Box<Table> {
        // SAFETY: all zeros is an empty table, and the box frees it with the same layout.
        unsafe { Box::from_raw(std::alloc::alloc_zeroed(std::alloc::Layout::new::<Table>()).cast()) }
    }

    #[test]
    fn twenty_thousand_virtual_threads_each_find_their_own_entries() {
        let (table, keys) = (empty_table(), (1..=20_000).map(Key::of_virtual_thread));
        for key in keys.clone() {
            let slot = table.claim(key, key).unwrap();
            (0..slot.capacity()).for_each(|position| slot.set_entry(position, [key.0; ENTRY_WORDS]));
            slot.set_depth(slot.capacity(), Involvement::Call);
        }
        for key in keys {
            let slot = table.find(key).next().unwrap();
            assert_eq!(slot.state().depth(), slot.capacity());
            assert!((0..slot.capacity()).all(|position| slot.entry(position) == [key.0; ENTRY_WORDS]));
        }
        assert_eq!(table.each().count(), 20_000);
    }

    #[test]
    fn a_small_limit_leaves_the_later_tiers_untouched_and_a_released_slot_is_used_again() {
        let table = empty_table();
        table.limit_to(2 << 20);
        let claimed: Vec<_> = (1..9000).filter_map(|id| table.claim(Key(id), Key(id))).collect();
        assert_eq!((claimed.len(), table.tiers_used()), (256, 1));
        let (key, state) = (claimed[7].key(), claimed[7].state());
        claimed[7].release();
        assert!(table.find(key).next().is_none());
        let again = table.claim(key, key).unwrap();
        assert!(again.number() == claimed[7].number() && !again.is_still(key, state));
    }
}
