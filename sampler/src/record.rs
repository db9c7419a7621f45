//! Writes and reads the words of a record.

use core::sync::atomic::{AtomicU64, Ordering};

/// The words in a ring; a power of two.
pub const CAPACITY: usize = 1 << 16;

/// A record in the making.
pub struct Writer<'a> {
    pub(crate) words: &'a [AtomicU64; CAPACITY],
    pub(crate) position: usize,
    pub(crate) limit: usize,
    /// Whether the record is not wanted after all. The workspace is then as if it had not been begun.
    pub(crate) is_abandoned: bool,
}

impl Writer<'_> {
    /// Appends a word. If the ring is full, the whole record is dropped in the end.
    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        if let Some(cell) = self.words.get(self.position % CAPACITY).filter(|_| self.position < self.limit) {
            cell.store(word, Ordering::Relaxed);
        }
        self.position = self.position.wrapping_add(1);
    }

    /// Appends a word of length, and the bytes packed into words.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.push(bytes.len() as u64);
        for chunk in bytes.chunks(size_of::<u64>()) {
            self.push(chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }
}

/// The words of a record, taken from the front.
pub struct Reader<'a>(pub &'a [u64]);

impl<'a> Reader<'a> {
    /// The next word.
    pub fn word(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    /// A word of length, and that many words.
    pub fn counted(&mut self) -> Option<&'a [u64]> {
        let count = self.word()? as usize;
        self.0.split_off(..count)
    }

    /// A word of length, and that many bytes packed into words.
    pub fn bytes(&mut self) -> Option<impl Iterator<Item = u8> + use<'a>> {
        let length = self.word()? as usize;
        let words = self.0.split_off(..length.div_ceil(size_of::<u64>()))?;
        Some(words.iter().flat_map(|word| word.to_le_bytes()).take(length))
    }
}
