//! Learns the classes of sampled objects. A hook sees only an object's memory, which gets its header just afterwards.
//!
//! The header is read by the control thread, or at the start of a collection if that comes first and may move the object.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};

use jprof_walk::{Address, ClassWord};

use crate::jvm::headers::Headers;

/// The most samples between two drains.
const CAPACITY: usize = 1 << 14;
/// In place of a class: the header has not been read, or it moved before it was.
const UNREAD: u64 = 0;
const LOST: u64 = u64::MAX;
/// The class follows the mark word.
const CLASS_OFFSET: u64 = 8;

#[derive(Default)]
struct Entry {
    /// 0 while the entry is free.
    object: AtomicU64,
    bytes: AtomicU64,
    class: AtomicU64,
    collections: AtomicU32,
}

/// A sampled object.
pub struct NewObject {
    /// Its size.
    pub bytes: u64,
    /// Its class, unless that is unknown.
    pub class: Option<ClassWord>,
}

/// The objects whose samples are in the rings, by the tags in their headers.
pub struct NewObjects {
    headers: Headers,
    collections: &'static AtomicU32,
    next: AtomicUsize,
    entries: Box<[Entry]>,
}

impl NewObjects {
    /// `collections` is the heap's count of them.
    pub fn new(headers: Headers, collections: &'static AtomicU32) -> NewObjects {
        let entries = (0..CAPACITY).map(|_| Entry::default()).collect();
        NewObjects { headers, collections, next: AtomicUsize::new(0), entries }
    }

    /// Notes an object, and gives its tag if there is room.
    ///
    /// # Safety
    /// The calling thread is in the JVM, has just been given this memory, and has yet to initialise it.
    pub unsafe fn add(&self, object: u64, bytes: u64) -> Option<u64> {
        let tag = self.next.fetch_add(1, SeqCst) % CAPACITY;
        let entry = &self.entries[tag];
        entry.object.compare_exchange(0, object, SeqCst, SeqCst).ok()?;
        // To HotSpot's concurrent collectors too, an object with no class is one that is not ready.
        // SAFETY: the caller's promise, and every object has this word.
        unsafe { AtomicU64::from_ptr((object + CLASS_OFFSET) as *mut u64) }.store(0, SeqCst);
        entry.bytes.store(bytes, SeqCst);
        entry.class.store(UNREAD, SeqCst);
        entry.collections.store(self.collections.load(SeqCst), SeqCst);
        Some(tag as u64)
    }

    fn read_header(&self, entry: &Entry) {
        let object = entry.object.load(SeqCst);
        if object != 0 && entry.class.load(SeqCst) == UNREAD {
            let class = self.headers.class_at(Address(object)).map_or(UNREAD, |class| class.0);
            // A collection is counted before it moves anything.
            let has_stayed = self.collections.load(SeqCst) == entry.collections.load(SeqCst);
            let _ =
                entry.class.compare_exchange(UNREAD, if has_stayed { class } else { LOST }, SeqCst, SeqCst);
        }
    }

    /// Reads every header, at the start of a collection. This neither allocates nor waits.
    pub fn read_headers(&self) {
        self.entries.iter().for_each(|entry| self.read_header(entry));
    }

    /// Whether an object has got its header.
    pub fn is_ready(&self, tag: u64) -> bool {
        let entry = &self.entries[tag as usize % CAPACITY];
        self.read_header(entry);
        entry.class.load(SeqCst) != UNREAD
    }

    /// Gives what is known of an object, and frees its tag.
    pub fn take(&self, tag: u64) -> NewObject {
        let entry = &self.entries[tag as usize % CAPACITY];
        let (bytes, class) = (entry.bytes.load(SeqCst), entry.class.load(SeqCst));
        entry.object.store(0, SeqCst);
        NewObject { bytes, class: (class != UNREAD && class != LOST).then_some(ClassWord(class)) }
    }

    /// The name of a class, as JVMTI gives it; empty if it has been unloaded.
    pub fn name(&self, class: ClassWord) -> String {
        self.headers.name(class).unwrap_or_default()
    }

    /// Frees every tag.
    pub fn clear(&self) {
        self.entries.iter().for_each(|entry| entry.object.store(0, SeqCst));
    }
}
