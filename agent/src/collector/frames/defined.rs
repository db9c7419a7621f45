//! What one ring's walks have defined: a mirror of the caches in its workspace.

use std::cell::RefCell;
use std::rc::Rc;

use jprof_profile::model::{FrameId, FrameKind, Function, FunctionId};
use jprof_walk::{Address, Compilation, Definition, Definitions, Id};
use rustc_hash::FxHashMap;

use crate::collector::Tables;
use crate::jvm::decode_text;
use crate::jvm::methods::{Code, Method};

const ACC_NATIVE: u16 = 0x100;
/// HotSpot's compilation level for C2, and for Graal in its place.
const TOP_TIER: u8 = 4;

/// A blob of stubs.
pub struct Blob {
    pub start: Address,
    pub name: String,
}

/// A method, and its ids in the tables of one window.
struct KnownMethod {
    method: Method,
    window: u64,
    function: Option<FunctionId>,
    /// Its interpreted frames, sorted by bytecode index.
    interpreted: Vec<(u16, FrameId)>,
}

struct PcDesc {
    code: Compilation,
    scopes: Vec<(Rc<RefCell<KnownMethod>>, u16)>,
    window: u64,
    /// Empty until a stack of that window has the `PcDesc`.
    frames: Vec<FrameId>,
}

/// Definitions by slot. One that was replaced is kept for the rest of its record, whose frames may refer to it.
struct Slots<T> {
    current: FxHashMap<usize, (Id, T)>,
    replaced: FxHashMap<Id, T>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Slots { current: FxHashMap::default(), replaced: FxHashMap::default() }
    }
}

impl<T> Slots<T> {
    fn insert(&mut self, id: Id, value: T) {
        self.replaced.extend(self.current.insert(id.slot(), (id, value)));
    }

    #[inline]
    fn get(&mut self, id: Id) -> Option<&mut T> {
        match self.current.get_mut(&id.slot()) {
            Some((current, value)) if *current == id => Some(value),
            _ => self.replaced.get_mut(&id),
        }
    }
}

#[derive(Default)]
pub struct Defined {
    methods: Slots<Rc<RefCell<KnownMethod>>>,
    pc_descs: Slots<PcDesc>,
    blobs: Slots<Blob>,
    /// Counts the times that the tables' ids became void.
    window: u64,
}

impl KnownMethod {
    fn enter(&mut self, window: u64) {
        if self.window != window {
            (self.window, self.function, self.interpreted) = (window, None, Vec::new());
        }
    }

    /// The frame at a bytecode index, or somewhere in the method.
    fn frame(&mut self, kind: FrameKind, bci: Option<u16>, tables: &mut Tables) -> FrameId {
        let function = *self.function.get_or_insert_with(|| tables.method(&self.method));
        let kind = if self.method.function.modifiers & ACC_NATIVE != 0 { FrameKind::Java } else { kind };
        bci.inspect(|&bci| tables.place_in_code(function, bci.into(), self.method.code));
        let line = bci.map_or(0, |bci| self.method.line_at(bci.into()));
        tables.function_frame(function, kind, line, bci.unwrap_or(0).into())
    }
}

impl PcDesc {
    /// The frame of the scope with this index, from the innermost.
    fn frame(&self, index: usize, has_line: bool, window: u64, tables: &mut Tables) -> FrameId {
        let kind = match self.code.tier {
            _ if index + 1 < self.scopes.len() => FrameKind::Inlined,
            TOP_TIER.. => FrameKind::C2,
            _ => FrameKind::C1,
        };
        let (mut method, bci) = (self.scopes[index].0.borrow_mut(), self.scopes[index].1);
        method.enter(window);
        method.frame(kind, has_line.then_some(bci), tables)
    }
}

impl Defined {
    /// Takes in the definitions of the next record.
    pub fn learn(&mut self, definitions: Definitions) {
        self.methods.replaced.clear();
        self.pc_descs.replaced.clear();
        self.blobs.replaced.clear();
        for (id, definition) in definitions {
            match definition {
                Definition::Method { names, modifiers, code, lines } => {
                    let [class, name, signature, file] = names.map(decode_text);
                    let function =
                        Function { class: external_class_name(class), name, signature, file, modifiers };
                    let lines = lines
                        .iter()
                        .map(|&row| Definition::line(row))
                        .map(|(bci, line)| (bci.into(), line.into()));
                    let method = Method { function, code: Code::InMemory(code), lines: lines.collect() };
                    let known =
                        KnownMethod { method, window: self.window, function: None, interpreted: Vec::new() };
                    self.methods.insert(id, Rc::new(RefCell::new(known)));
                }
                Definition::PcDesc { code, scopes } => {
                    let scopes = scopes.iter().map(|&row| Definition::scope(row));
                    let scopes =
                        scopes.map(|(method, bci)| Some((Rc::clone(self.methods.get(method)?), bci)));
                    if let Some(scopes) = scopes.collect() {
                        self.pc_descs
                            .insert(id, PcDesc { code, scopes, window: self.window, frames: Vec::new() });
                    }
                }
                Definition::Blob { start, name } => {
                    self.blobs.insert(id, Blob { start, name: decode_text(name) })
                }
            }
        }
    }

    pub fn forget_ids(&mut self) {
        self.window += 1;
    }

    /// The code that a `PcDesc` is in.
    pub fn compilation(&mut self, pc_desc: Id) -> Option<Compilation> {
        self.pc_descs.get(pc_desc).map(|pc_desc| pc_desc.code)
    }

    pub fn blob(&mut self, id: Id) -> Option<&Blob> {
        self.blobs.get(id).map(|blob| &*blob)
    }

    pub fn interpreted_frame(&mut self, method: Id, bci: u16, tables: &mut Tables) -> Option<FrameId> {
        let mut method = self.methods.get(method)?.borrow_mut();
        method.enter(self.window);
        Some(match method.interpreted.binary_search_by_key(&bci, |&(bci, _)| bci) {
            Ok(index) => method.interpreted[index].1,
            Err(index) => {
                let frame = method.frame(FrameKind::Interpreted, Some(bci), tables);
                method.interpreted.insert(index, (bci, frame));
                frame
            }
        })
    }

    /// The frames of a place in compiled code, innermost first.
    #[inline]
    pub fn pc_desc_frames(&mut self, id: Id, tables: &mut Tables) -> Option<&[FrameId]> {
        let pc_desc = self.pc_descs.get(id)?;
        if pc_desc.window != self.window || pc_desc.frames.is_empty() {
            let frames =
                (0..pc_desc.scopes.len()).map(|index| pc_desc.frame(index, true, self.window, tables));
            (pc_desc.frames, pc_desc.window) = (frames.collect(), self.window);
        }
        Some(&pc_desc.frames)
    }

    /// The frame of the method that a `PcDesc`'s code was compiled from, with no line.
    pub fn outermost_frame(&mut self, id: Id, tables: &mut Tables) -> Option<FrameId> {
        let pc_desc = self.pc_descs.get(id)?;
        Some(pc_desc.frame(pc_desc.scopes.len().checked_sub(1)?, false, self.window, tables))
    }
}

/// Inside the JVM, a hidden class has a `+` before its address. JVMTI, and so the other walker, gives a `.`.
fn external_class_name(mut name: String) -> String {
    if let Some(plus) =
        name.rfind("+0x").filter(|plus| name[plus + 3..].bytes().all(|byte| byte.is_ascii_hexdigit()))
    {
        name.replace_range(plus..=plus, ".");
    }
    name
}
