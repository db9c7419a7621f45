//! The constants that events refer to: each gets a key, and is written once, in the next checkpoint.
//!
//! The JDK takes a key that the chunk before had to mean what it meant there, so no key is given twice.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::encoder::Encoder;
use super::schema::Type;
use crate::bounded::{Fingerprint, Interner, fingerprint};
use crate::formats::jfr::{CHECKPOINT_EVENT, INEXACT_BIT, names};
use crate::model::{
    Attributes, FrameId, FrameKind, Function, FunctionId, Id, LabelSetId, Profile, RootPath, Sample, StackId,
    Thread, ThreadId, ThreadState,
};
use crate::transform::NO_FRAMES;

/// async-profiler's converter knows frame types by their position here, and fails on any other.
const FRAME_TYPES: [&str; 7] =
    ["Interpreted", "JIT compiled", "Inlined", "Native", "C++", "Kernel", "C1 compiled"];
const NATIVE: u8 = 3;
/// An id that no profile uses.
const NO_FUNCTION: FunctionId = FunctionId(u32::MAX);
/// The key of the state of a CPU sample.
pub const CPU_STATE_KEY: u64 = 1;
/// Above every thread id of the kernel's.
const FIRST_SPARE_THREAD_KEY: u64 = 1 << 22;
/// The greatest key that takes one byte.
const LAST_SHORT_KEY: u32 = 127;

/// A frame's fields, which take at most 14 bytes, and then their length; 0 if it has no key yet.
type EncodedFrame = [u8; 15];

/// The key of a thread state.
pub fn state_key(state: ThreadState) -> u64 {
    CPU_STATE_KEY + 1 + state as u64
}

/// The entries of one type that wait for a checkpoint.
#[derive(Clone, Default)]
struct Pool {
    count: usize,
    entries: Encoder,
}

/// The keys given out so far, and the entries not yet written.
#[derive(Clone, Default)]
pub struct Constants {
    pending: BTreeMap<Type, Pool>,
    threads: FxHashMap<ThreadId, (u64, Thread)>,
    /// The threads whose key is their kernel id, in this chunk and in the one before.
    kernel_ids: [FxHashMap<u64, Fingerprint>; 2],
    spare_thread_keys: u64,
    stacks: FxHashMap<(StackId, bool), u64>,
    stack_keys: u64,
    frames: Vec<EncodedFrame>,
    /// A function has a method of its own for each kind that no frame type can express.
    methods: FxHashMap<(FunctionId, Option<FrameKind>), u64>,
    /// Frames are most of a file, so methods keep their short keys from one chunk to the next.
    method_keys: Interner,
    classes: Interner,
    packages: Interner,
    symbols: Interner,
    label_sets: FxHashMap<LabelSetId, u32>,
    label_set_keys: u32,
    definitions: Interner,
    old_objects: u64,
    chains: FxHashMap<LabelSetId, [u64; 2]>,
}

impl Constants {
    /// The constants that every chunk has.
    pub fn new() -> Constants {
        let mut constants = Constants::default();
        constants.forget();
        constants
    }

    /// Forgets the profile's ids and what has been written, so that each constant is written again when used.
    pub fn forget(&mut self) {
        (self.pending, self.threads, self.stacks, self.frames, self.methods, self.label_sets) =
            Default::default();
        self.chains.clear();
        [&mut self.classes, &mut self.packages, &mut self.symbols, &mut self.definitions]
            .into_iter()
            .for_each(Interner::forget);
        for (key, name) in (0..).zip(FRAME_TYPES) {
            self.entry(Type::FrameKind, key).text(name);
        }
        self.entry(Type::ThreadState, CPU_STATE_KEY).text(names::CPU_STATE);
        for state in ThreadState::ALL {
            self.entry(Type::ThreadState, state_key(state)).text(names::state_name(state));
        }
    }

    pub fn begin_next_chunk(&mut self) {
        self.forget();
        self.method_keys.forget_if_large();
        self.kernel_ids = [FxHashMap::default(), std::mem::take(&mut self.kernel_ids[0])];
    }

    /// How many bytes wait for a checkpoint.
    pub fn pending_bytes(&self) -> usize {
        self.pending.values().map(|pool| pool.entries.bytes.len()).sum()
    }

    /// Gives any keys of one byte that are left to the methods that these samples' stacks have most.
    pub fn prefer_common_methods<'a>(
        &mut self,
        profile: &Profile,
        samples: impl Iterator<Item = &'a Sample>,
    ) {
        if self.method_keys.last() >= LAST_SHORT_KEY {
            return;
        }
        let mut through = vec![0u32; profile.stacks.id_limit()];
        samples.for_each(|sample| through[sample.stack.index()] = 1);
        let (mut uses, mut is_used) =
            (vec![0u64; profile.functions.len()], vec![false; profile.frames.len()]);
        for (stack, caller, frame) in profile.stacks.nodes().rev() {
            through[caller.index()] += through[stack.index()];
            uses[profile.frames[frame].function.index()] += u64::from(through[stack.index()]);
            is_used[frame.index()] |=
                through[stack.index()] > 0 && profile.frames[frame].kind != FrameKind::Class;
        }
        let mut used: Vec<FrameId> =
            profile.frames.iter().map(|(id, _)| id).filter(|id| is_used[id.index()]).collect();
        used.sort_by_key(|&frame| Reverse(uses[profile.frames[frame].function.index()]));
        for frame in used {
            if self.method_keys.last() >= LAST_SHORT_KEY {
                return;
            }
            self.frame(profile, frame);
        }
    }

    /// A thread's key, which async-profiler's converter shows as its tid.
    pub fn thread(&mut self, profile: &Profile, id: ThreadId) -> u64 {
        let unknown = Thread::default();
        let thread = profile.threads.get(id.index()).unwrap_or(&unknown);
        let key = match self.threads.get(&id) {
            Some((key, written)) if written == thread => return *key,
            Some((key, _)) => *key,
            None => self.new_thread_key(thread),
        };
        self.threads.insert(id, (key, thread.clone()));
        let entry = self.entry(Type::Thread, key).text(&thread.name).number(thread.os_id);
        let entry = if thread.java_id == 0 { entry.nothing() } else { entry.text(&thread.name) };
        entry.number(thread.java_id).nothing().number(thread.is_virtual);
        key
    }

    /// A stack trace's key.
    pub fn stack(&mut self, profile: &Profile, stack: StackId, inexact: bool) -> u64 {
        let next = (self.stack_keys + 1) << 1 | if inexact { INEXACT_BIT } else { 0 };
        let key = *self.stacks.entry((stack, inexact)).or_insert(next);
        if key == next {
            self.stack_keys += 1;
            self.encode_stack(profile, key, stack);
        }
        key
    }

    /// The keys of a sample's stack without its class frame and of that class, and the class's name.
    pub fn stack_and_class<'a>(&mut self, profile: &'a Profile, sample: &Sample) -> (u64, u64, &'a str) {
        match profile.stacks.pop(sample.stack) {
            Some((caller, leaf)) if profile.frames[leaf].kind == FrameKind::Class => {
                let name = profile.function_of(leaf).name.as_str();
                let class = self.class(&names::internal_class_name(name));
                (self.stack(profile, caller, sample.inexact), class, name)
            }
            _ => (self.stack(profile, sample.stack, sample.inexact), 0, ""),
        }
    }

    /// A label set's key; 0 for the empty set.
    pub fn label_set(&mut self, profile: &Profile, id: LabelSetId) -> u32 {
        if id == LabelSetId::EMPTY {
            return 0;
        }
        let next = self.label_set_keys + 1;
        let key = *self.label_sets.entry(id).or_insert(next);
        if key == next {
            self.label_set_keys = next;
            self.entry(Type::LabelSet, key.into()).json(&profile.label_sets[id]);
        }
        key
    }

    /// A sample's attributes, with a key in place of the id of its labels.
    pub fn attributes(&mut self, profile: &Profile, sample: &Sample) -> Attributes {
        Sample { labels: LabelSetId(self.label_set(profile, sample.labels)), ..*sample }.attributes()
    }

    /// The key of a marker schema or a counter.
    pub fn definition(&mut self, of: Type, name: &str, definition: &impl serde::Serialize) -> u32 {
        let (key, is_new) = self.definitions.number(&(u64::from(of), definition));
        if is_new {
            self.entry(of, key.into()).text(name).json(definition);
        }
        key
    }

    /// The key of a span's tag. async-profiler's converter takes one only from the pool.
    pub fn tag(&mut self, tag: &str) -> u32 {
        let (key, is_new) = self.definitions.number(&(u64::from(Type::Text), tag));
        if is_new {
            self.entry(Type::Text, key.into()).text(tag);
        }
        key
    }

    /// The key of the class with this internal name.
    fn class(&mut self, name: &str) -> u64 {
        let (key, is_new) = key_of(&mut self.classes, name);
        if is_new {
            let package = names::package_of(name).map_or(0, |package| self.package(package));
            let symbol = self.symbol(name);
            self.entry(Type::Class, key).nothing().number(symbol).number(package).nothing();
        }
        key
    }

    /// The keys of the last reference and of the root of the path in these labels; 0 if they have none.
    pub fn reference_chain(&mut self, profile: &Profile, labels: LabelSetId) -> [u64; 2] {
        const ACC_STATIC: u8 = 8;
        if let Some(&known) = self.chains.get(&labels) {
            return known;
        }
        let path = RootPath::of(&profile.label_sets[labels]).unwrap_or_default();
        let Some(first) = path.steps().first() else { return [0; 2] };
        let (is_static, mut referrer) = (!first.starts_with('['), 0);
        let fields = path.steps().iter().enumerate().skip(usize::from(!is_static));
        for (at, (class, field)) in fields.filter_map(|(at, step)| Some((at, step.rsplit_once('.')?))) {
            // As in the JDK's own chains, a static field is one of a `Class` object.
            let description = (at == 0).then(|| format!("Class Name: {class}"));
            let class = self.class(&if at == 0 { "java/lang/Class".into() } else { class.replace('.', "/") });
            referrer = self.old_object(class, description.as_deref(), referrer);
            self.entry(Type::OldObjectField, referrer).text(field).number(if at == 0 {
                ACC_STATIC
            } else {
                0
            });
            self.entry(Type::Reference, referrer).nothing().number(referrer).number(referrer).nothing();
        }
        self.old_objects += 1;
        let root = self.old_objects;
        self.entry(Type::RootSystem, root).text(if is_static { "Classes" } else { "Threads or JVM" });
        self.entry(Type::RootKind, root).text(if is_static {
            "Static Field"
        } else {
            first.trim_matches(['[', ']'])
        });
        self.entry(Type::GcRoot, root).text(first).number(root).number(root);
        *self.chains.entry(labels).or_insert([referrer, root])
    }

    /// The key of a new live object of this class, which the reference with the key `referrer` leads to.
    pub fn old_object(&mut self, class: u64, description: Option<&str>, referrer: u64) -> u64 {
        self.old_objects += 1;
        // JMC tells objects apart by address. The real one is unknown, so the key stands in for it.
        let key = self.old_objects;
        let entry = self.entry(Type::OldObject, key).number(key).number(class);
        if let Some(text) = description { entry.text(text) } else { entry.nothing() }.number(referrer);
        key
    }

    /// Writes a checkpoint with all that is new, and says whether there was anything.
    /// The checkpoint before it is `distance` bytes back; 0 if there is none.
    pub fn checkpoint(&mut self, distance: u64, out: &mut Encoder) -> bool {
        // The JDK rejects a pool without entries, and none is here until it has one.
        let pools = std::mem::take(&mut self.pending);
        if pools.is_empty() {
            return false;
        }
        out.event(CHECKPOINT_EVENT, |out| {
            out.nothing().nothing().number(distance.wrapping_neg()).number(true).count(pools.len());
            for (of, mut pool) in pools {
                out.type_id(of).count(pool.count).bytes.append(&mut pool.entries.bytes);
            }
            out
        });
        true
    }

    fn entry(&mut self, of: Type, key: u64) -> &mut Encoder {
        let pool = self.pending.entry(of).or_default();
        pool.count += 1;
        pool.entries.number(key)
    }

    fn new_thread_key(&mut self, thread: &Thread) -> u64 {
        let (wanted, print) =
            (u64::from(thread.os_id), fingerprint(&(&thread.name, thread.java_id, thread.is_virtual)));
        let is_free = self.kernel_ids.iter().all(|ids| ids.get(&wanted).is_none_or(|&owner| owner == print));
        if is_free && (1..FIRST_SPARE_THREAD_KEY).contains(&wanted) {
            self.kernel_ids[0].insert(wanted, print);
            return wanted;
        }
        self.spare_thread_keys += 1;
        FIRST_SPARE_THREAD_KEY + self.spare_thread_keys
    }

    fn encode_stack(&mut self, profile: &Profile, key: u64, stack: StackId) {
        let (mut frames, mut depth, mut root) = (Vec::new(), 0, None);
        for frame in profile.stacks.leaf_first(stack) {
            let [fields @ .., length] = self.frame(profile, frame);
            frames.extend_from_slice(&fields[..length.into()]);
            (depth, root) = (depth + 1, Some(frame));
        }
        let Some(root) = root else { return self.encode_empty_stack(key) };
        let is_cut = profile.function_of(root).name == Function::TRUNCATED;
        self.entry(Type::StackTrace, key).number(is_cut).count(depth).bytes.append(&mut frames);
    }

    fn frame(&mut self, profile: &Profile, id: FrameId) -> EncodedFrame {
        if let Some(&known @ [.., 1..=u8::MAX]) = self.frames.get(id.index()) {
            return known;
        }
        let mut fields = Encoder::default();
        self.encode_frame(profile, id, &mut fields);
        self.frames.resize(profile.frames.len(), EncodedFrame::default());
        let [bytes @ .., length] = &mut self.frames[id.index()];
        bytes[..fields.bytes.len()].copy_from_slice(&fields.bytes);
        *length = fields.bytes.len() as u8;
        self.frames[id.index()]
    }

    /// async-profiler's converter loses a sample that has no frames, so it gets a pseudo-frame.
    fn encode_empty_stack(&mut self, key: u64) {
        let method = self.method(NO_FUNCTION, &Function::named(NO_FRAMES), Some(FrameKind::Pseudo));
        self.entry(Type::StackTrace, key)
            .nothing()
            .count(1)
            .number(method)
            .nothing()
            .nothing()
            .number(NATIVE);
    }

    fn encode_frame(&mut self, profile: &Profile, id: FrameId, out: &mut Encoder) {
        let (frame, function) = (profile.frames[id], profile.function_of(id));
        let (frame_type, special_kind) = match frame.kind {
            FrameKind::Interpreted => (0u8, None),
            FrameKind::C2 => (1, None),
            FrameKind::Java => (1, Some(frame.kind)),
            FrameKind::Inlined => (2, None),
            FrameKind::Native => (if function.name.contains("::") { 4 } else { NATIVE }, None),
            FrameKind::Stub | FrameKind::Class | FrameKind::Pseudo => (NATIVE, Some(frame.kind)),
            FrameKind::Kernel => (5, None),
            FrameKind::C1 => (6, None),
        };
        let method = self.method(frame.function, function, special_kind);
        out.number(method).number(frame.line).number(frame.bci).number(frame_type);
    }

    fn method(&mut self, id: FunctionId, function: &Function, special_kind: Option<FrameKind>) -> u64 {
        if let Some(&key) = self.methods.get(&(id, special_kind)) {
            return key;
        }
        let Function { class, name, signature, file, modifiers } = function;
        let key = self.method_keys.number(&(class, name, signature, file, modifiers, special_kind)).0.into();
        self.methods.insert((id, special_kind), key);
        self.encode_method(key, function, special_kind);
        key
    }

    fn encode_method(&mut self, key: u64, function: &Function, special_kind: Option<FrameKind>) {
        let has_descriptor = names::is_descriptor(&function.signature);
        // A native function's library stands where a method's class does.
        let (owner, usual_file) = match function.class.as_str() {
            // JMC takes `[vdso]` for a malformed array.
            "" => (function.file.trim_matches(['[', ']']), false),
            class => (class, function.file == names::usual_source_file(class)),
        };
        let (class, name) = (self.class(owner), self.symbol(&function.name));
        let descriptor = self.symbol(if has_descriptor { &function.signature } else { names::NO_DESCRIPTOR });
        let entry = self.entry(Type::Method, key);
        entry.number(class).number(name).number(descriptor).number(function.modifiers).nothing();
        if special_kind.is_some() || !has_descriptor || !usual_file {
            let class = self.symbol(&function.class);
            let signature = self.symbol(&function.signature);
            let file = if usual_file { 0 } else { self.symbol(&function.file) };
            let kind = special_kind.map_or(0, |kind| kind as u64 + 1);
            self.entry(Type::MethodDetail, key).number(kind).number(class).number(signature).number(file);
        }
    }

    fn package(&mut self, name: &str) -> u64 {
        let (key, is_new) = key_of(&mut self.packages, name);
        if is_new {
            let symbol = self.symbol(name);
            self.entry(Type::Package, key).number(symbol);
        }
        key
    }

    fn symbol(&mut self, text: &str) -> u64 {
        let (key, is_new) = key_of(&mut self.symbols, text);
        if is_new {
            self.entry(Type::Symbol, key).text(text);
        }
        key
    }
}

/// A name's key, counting from 1 because 0 is null, and whether it is new.
fn key_of(keys: &mut Interner, name: &str) -> (u64, bool) {
    let (key, is_new) = keys.number(name);
    (key.into(), is_new)
}
