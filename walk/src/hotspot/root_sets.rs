//! The references from outside the Java heap: those of classes, of JNI's handles and of threads' stacks.

use core::iter::successors;

use super::shapes::Slots;
use super::tables::Tables;
use crate::memory::{Address, Memory, Span};

/// Longer than any of these lists; ends one that was freed while it was read.
const MAX_LINKS: usize = 1 << 22;
/// The tables do not describe `OopStorage`. One of its first words leads to an array of blocks, each of which begins
/// with its references. That holds from JDK 11 to 27, and is checked against a known handle.
const STORAGE_WORDS: i64 = 4;
const ARRAY_COUNT: u64 = 8;
const ARRAY_BLOCKS: u64 = 24;
const BLOCK_SLOTS: u32 = 64;
/// Java frames hold return addresses, so a run of this many zero bytes is beyond the deepest.
const UNUSED_STACK: u64 = 16 << 10;

/// Where a thread's Java frames are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JavaFrames {
    /// In this span, which is empty if it has none.
    In(Span),
    /// It is running Java code, so only the processor knows.
    Unknown,
}

/// The offsets that lead to the roots.
#[derive(Clone, Copy, Debug)]
pub struct RootSets {
    first_loader: Address,
    next_loader: u64,
    loader_object: u64,
    first_class: u64,
    next_class: u64,
    loader_of_class: u64,
    layout_helper: u64,
    mirror: u64,
    /// From an `InstanceKlass` to the objects that its constant pool has resolved.
    constants: [u64; 3],
    /// Where the pointer to the array of blocks of global handles is.
    global_blocks: Address,
    local_blocks: u64,
    local_top: u64,
    local_next: u64,
    stack_base: u64,
    stack_size: u64,
    last_java_sp: u64,
    state: u64,
    in_java: u32,
}

fn storage_blocks(memory: &impl Memory, pointer: Address) -> impl Iterator<Item = Address> {
    let array = memory.structure(pointer).unwrap_or(Address::NULL);
    let count = array.non_null().and_then(|array| memory.u64(array.plus(ARRAY_COUNT)));
    let count = count.filter(|&count| count < MAX_LINKS as u64).unwrap_or(0);
    (0..count).map_while(move |index| memory.structure(array.plus(ARRAY_BLOCKS).element(index, 8)))
}

impl RootSets {
    /// Finds the offsets. `global` is the slot of any global handle.
    pub fn read(tables: &Tables<impl Memory>, global: Address) -> Option<RootSets> {
        let offset = |owner, field| tables.offset(owner, field).ok();
        let in_thread = |field| offset("JavaThread", field).or_else(|| offset("Thread", field));
        let storage = tables.pointer("JNIHandles", "_global_handles").ok()?;
        let has_global = |&pointer: &Address| {
            storage_blocks(tables.memory, pointer).any(|block| global.since(block) / 8 < BLOCK_SLOTS.into())
        };
        Some(RootSets {
            first_loader: tables.address("ClassLoaderDataGraph", "_head").ok()?,
            next_loader: offset("ClassLoaderData", "_next")?,
            loader_object: offset("ClassLoaderData", "_class_loader")?,
            first_class: offset("ClassLoaderData", "_klasses")?,
            next_class: offset("Klass", "_next_link")?,
            loader_of_class: offset("Klass", "_class_loader_data")?,
            layout_helper: offset("Klass", "_layout_helper")?,
            mirror: offset("Klass", "_java_mirror")?,
            constants: [
                offset("InstanceKlass", "_constants")?,
                offset("ConstantPool", "_cache")?,
                offset("ConstantPoolCache", "_resolved_references")?,
            ],
            global_blocks: (0..STORAGE_WORDS).map(|word| storage.words(word)).find(has_global)?,
            local_blocks: in_thread("_active_handles")?,
            local_top: offset("JNIHandleBlock", "_top")?,
            local_next: offset("JNIHandleBlock", "_next")?,
            stack_base: in_thread("_stack_base")?,
            stack_size: in_thread("_stack_size")?,
            last_java_sp: in_thread("_anchor")?.checked_add(offset("JavaFrameAnchor", "_last_Java_sp")?)?,
            state: in_thread("_thread_state")?,
            in_java: tables.constant("_thread_in_Java").ok()? as u32,
        })
    }

    /// Each `ClassLoaderData` of the bootstrap loader. Any other lives only as long as something uses one of its classes.
    pub fn boot_loaders<'a>(&'a self, memory: &'a impl Memory) -> impl Iterator<Item = Address> {
        let all =
            successors(memory.structure(self.first_loader), |it| memory.structure(it.plus(self.next_loader)));
        all.take(MAX_LINKS).filter(|loader| memory.u64(loader.plus(self.loader_object)) == Some(0))
    }

    /// The `ClassLoaderData` of a `Klass`.
    pub fn loader_of(&self, memory: &impl Memory, class: Address) -> Option<Address> {
        memory.structure(class.plus(self.loader_of_class))
    }

    /// What a `ClassLoaderData` keeps alive: each class's `Class`, and its resolved constants.
    pub fn of_loader<'a>(&'a self, memory: &'a impl Memory, loader: Address) -> impl Iterator<Item = Slots> {
        let first = memory.structure(loader.plus(self.first_class));
        let classes =
            successors(first, |class| memory.structure(class.plus(self.next_class))).take(MAX_LINKS);
        let handles = classes.flat_map(move |class| {
            let is_instance = memory.int(class.plus(self.layout_helper)).is_some_and(|helper| helper > 0);
            let follow = |at: Address, &offset| memory.structure(at.plus(offset));
            let constants = is_instance.then(|| self.constants.iter().try_fold(class, follow));
            [memory.structure(class.plus(self.mirror)), constants.flatten()]
        });
        handles.flatten().map(Slots::root)
    }

    /// JNI's global handles. Those that are not in use are null.
    pub fn global_handles(&self, memory: &impl Memory) -> impl Iterator<Item = Slots> {
        storage_blocks(memory, self.global_blocks)
            .map(|block| Slots { count: BLOCK_SLOTS, ..Slots::root(block) })
    }

    /// A thread's local handles, which are mixed with the links of their free list.
    pub fn local_handles<'a>(
        &'a self,
        memory: &'a impl Memory,
        thread: Address,
    ) -> impl Iterator<Item = Slots> {
        let capacity = (self.local_top / 8) as u32;
        let used = move |block: &Address| memory.u32(block.plus(self.local_top)).unwrap_or(0).min(capacity);
        let next = move |block: &Address| {
            (used(block) == capacity).then(|| memory.structure(block.plus(self.local_next)))?
        };
        let blocks = successors(memory.structure(thread.plus(self.local_blocks)), next).take(MAX_LINKS);
        blocks.map(move |block| Slots { count: used(&block), ..Slots::root(block) })
    }

    fn stack_of(&self, memory: &impl Memory, thread: Address) -> Option<Span> {
        let end = memory.structure(thread.plus(self.stack_base))?;
        Some(Span { start: Address(end.0.checked_sub(memory.u64(thread.plus(self.stack_size))?)?), end })
    }

    /// Where a thread's Java frames are at this moment.
    pub fn java_frames(&self, memory: &impl Memory, thread: Address) -> JavaFrames {
        let is_in_java = || memory.u32(thread.plus(self.state)) == Some(self.in_java);
        let (was_in_java, sp) = (is_in_java(), memory.structure(thread.plus(self.last_java_sp)));
        match (sp, self.stack_of(memory, thread)) {
            (Some(start), Some(stack)) if stack.contains(start) => JavaFrames::In(Span { start, ..stack }),
            (None, Some(_)) if was_in_java || is_in_java() => JavaFrames::Unknown,
            _ => JavaFrames::In(Span::default()),
        }
    }

    /// All of a thread's stack that it has ever used.
    pub fn used_stack(&self, memory: &impl Memory, thread: Address) -> Span {
        let stack = self.stack_of(memory, thread).unwrap_or_default();
        let (mut start, mut at) = (stack.end, stack.end);
        while at > stack.start && start.since(at) < UNUSED_STACK {
            at = at.words(-1);
            match memory.u64(at) {
                Some(0) => {}
                Some(_) => start = at,
                None => break,
            }
        }
        Span { start, ..stack }
    }
}
