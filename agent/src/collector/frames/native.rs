//! Keeps the handlers' table of loaded objects current, and gives ids to frames in them.

use std::sync::Mutex;

use jprof_profile::model::FrameId;
use jprof_profile::wire::{FrameRecord, LibraryRecord, Place};
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::sampler;
use jprof_walk::{Address, Memory, Object, Objects, Span};
use rustc_hash::FxHashMap;

use crate::collector::Tables;
use crate::libraries::{Libraries, Library};
use crate::sync::lock;

/// The published table, last, after those that a handler may still be reading. They outlive their recording.
static PUBLISHED: Mutex<Vec<Table>> = Mutex::new(Vec::new());

/// The objects that were loaded at one time. Neither part moves when the table does.
struct Table {
    /// What handlers are given. It borrows the other field, and is never handed out for longer than the table lives.
    view: Box<Objects<'static>>,
    _sorted: Vec<Object>,
}

impl Table {
    fn new(sorted: Vec<Object>, generation: u16) -> Table {
        // SAFETY: the vector is never changed, and is dropped after the view.
        let borrowed = unsafe { std::slice::from_raw_parts(sorted.as_ptr(), sorted.len()) };
        Table { view: Box::new(Objects { sorted: borrowed, generation }), _sorted: sorted }
    }
}

/// The cache of frames is outside the tables' limit of memory, so it starts again at this size.
const MAX_FRAMES: usize = 1 << 17;

pub struct NativeFrames {
    loaded: Libraries,
    /// Every library that has been loaded during the recording, by its object's number.
    records: Vec<LibraryRecord>,
    frames: FxHashMap<(u32, u64), FrameId>,
}

impl NativeFrames {
    pub fn new() -> NativeFrames {
        let mut frames =
            NativeFrames { loaded: Libraries::default(), records: Vec::new(), frames: FxHashMap::default() };
        frames.refresh();
        frames
    }

    /// Publishes a new table if a library has been loaded or unloaded, and says whether one has.
    pub fn refresh(&mut self) -> bool {
        let Some(memory) = SafeMemory::get() else { return false };
        let (mut published, has_changed) = (lock(&PUBLISHED), self.loaded.refresh(memory));
        if has_changed {
            let sorted = self
                .loaded
                .all()
                .iter()
                .filter_map(|library| object(memory, library, &mut self.records))
                .collect();
            let generation = published.last().map_or(0, |table| table.view.generation.wrapping_add(1));
            published.push(Table::new(sorted, generation));
            // SAFETY: the table is dropped only below, after another has been published and the handlers have left.
            published.last().inspect(|table| unsafe { sampler::publish_objects(&table.view) });
        }
        if published.len() > 1 && sampler::is_quiet() {
            let current = published.len() - 1;
            published.drain(..current);
        }
        has_changed
    }

    pub fn forget_ids(&mut self) {
        self.frames = FxHashMap::default();
    }

    /// The frame at a virtual address of an object's file.
    pub fn in_object(&mut self, object: u32, address: u64, tables: &mut Tables) -> Option<FrameId> {
        if self.frames.len() >= MAX_FRAMES {
            self.forget_ids();
        }
        let record = self.records.get(object as usize)?;
        Some(*self.frames.entry((object, address)).or_insert_with(|| {
            let owner = tables.library(record);
            tables.frame(FrameRecord {
                place: Place::Library.into(),
                owner,
                address,
                ..FrameRecord::default()
            })
        }))
    }

    /// The frame at an address that was in no object that the handler knew of. One may have just been loaded.
    pub fn at(&mut self, address: Address, tables: &mut Tables) -> FrameId {
        let (place, owner, address) = match self.loaded.at(address) {
            Some(library) => {
                (Place::Library, tables.library(&library.record), address.0.wrapping_sub(library.bias))
            }
            None => (Place::Generated, 0, address.0),
        };
        tables.frame(FrameRecord { place: place.into(), owner, address, ..FrameRecord::default() })
    }
}

/// `None` if the library has been unloaded already.
fn object(memory: SafeMemory, library: &Library, records: &mut Vec<LibraryRecord>) -> Option<Object> {
    let same = |known: &LibraryRecord| {
        known.path == library.record.path && known.build_id == library.record.build_id
    };
    let number = records.iter().position(same).unwrap_or_else(|| {
        records.push(library.record.clone());
        records.len() - 1
    });
    // Without a build id, the unwinding index's size and place are what most likely differ.
    let fingerprint_at = library.build_id_at.or(library.unwind_index.map(|index| index.plus(4)));
    let fingerprint_at = fingerprint_at.unwrap_or(Address(library.record.start));
    Some(Object {
        number: number as u32,
        code: Span { start: Address(library.code.start), end: Address(library.code.end) },
        bias: library.bias,
        eh_frame_hdr: library.unwind_index.unwrap_or_default(),
        fingerprint_at,
        fingerprint: memory.u64(fingerprint_at)?,
    })
}
