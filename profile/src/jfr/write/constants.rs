//! The constants that events refer to: each gets a key, and is written once, in the next checkpoint.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::encoder::Encoder;
use super::schema::Type;
use crate::jfr::{CHECKPOINT_EVENT, INEXACT_BIT, names};
use crate::model::{
    FrameId, FrameKind, Function, FunctionId, Id, Profile, StackId, Thread, ThreadId, ThreadState,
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

/// The key of a thread state.
pub fn state_key(state: ThreadState) -> u64 {
    CPU_STATE_KEY + 1 + state as u64
}

/// The entries of one type that wait for a checkpoint.
#[derive(Default)]
struct Pool {
    count: usize,
    entries: Encoder,
}

/// The keys given out so far, and the entries not yet written.
#[derive(Default)]
pub struct Constants {
    pending: BTreeMap<Type, Pool>,
    threads: FxHashMap<ThreadId, (u64, Thread)>,
    thread_keys: FxHashSet<u64>,
    stacks: FxHashMap<(StackId, bool), u64>,
    pending_stacks: Vec<(u64, StackId)>,
    /// A function has a method of its own for each kind that no frame type can express.
    methods: FxHashMap<(FunctionId, Option<FrameKind>), u64>,
    classes: FxHashMap<String, u64>,
    packages: FxHashMap<String, u64>,
    symbols: FxHashMap<String, u64>,
    old_objects: u64,
}

impl Constants {
    /// The constants that every recording has.
    pub fn new() -> Constants {
        let mut constants = Constants::default();
        for (key, name) in (0..).zip(FRAME_TYPES) {
            constants.entry(Type::FrameKind, key).text(name);
        }
        constants.entry(Type::ThreadState, CPU_STATE_KEY).text(names::CPU_STATE);
        for state in ThreadState::ALL {
            constants.entry(Type::ThreadState, state_key(state)).text(names::state_name(state));
        }
        constants
    }

    /// A thread's key, which async-profiler's converter shows as its tid.
    pub fn thread(&mut self, profile: &Profile, id: ThreadId) -> u64 {
        let unknown = Thread::default();
        let thread = profile.threads.get(id.index()).unwrap_or(&unknown);
        let key = match self.threads.get(&id) {
            Some((key, written)) if written == thread => return *key,
            Some((key, _)) => *key,
            None => {
                let wanted = u64::from(thread.os_id);
                let is_free =
                    (1..FIRST_SPARE_THREAD_KEY).contains(&wanted) && self.thread_keys.insert(wanted);
                if is_free { wanted } else { FIRST_SPARE_THREAD_KEY + u64::from(id.0) }
            }
        };
        self.threads.insert(id, (key, thread.clone()));
        let entry = self.entry(Type::Thread, key).text(&thread.name).number(thread.os_id);
        let entry = if thread.java_id == 0 { entry.nothing() } else { entry.text(&thread.name) };
        entry.number(thread.java_id).nothing().number(thread.is_virtual);
        key
    }

    /// A stack trace's key.
    pub fn stack(&mut self, stack: StackId, inexact: bool) -> u64 {
        let next = (self.stacks.len() as u64 + 1) << 1 | if inexact { INEXACT_BIT } else { 0 };
        *self.stacks.entry((stack, inexact)).or_insert_with(|| {
            self.pending_stacks.push((next, stack));
            next
        })
    }

    /// The key of the class with this internal name.
    pub fn class(&mut self, name: &str) -> u64 {
        let (key, is_new) = key_of(&mut self.classes, name);
        if is_new {
            let package = names::package_of(name).map_or(0, |package| self.package(package));
            let symbol = self.symbol(name);
            self.entry(Type::Class, key).nothing().number(symbol).number(package).nothing();
        }
        key
    }

    /// The key of a new live object of this class.
    pub fn old_object(&mut self, class: u64) -> u64 {
        self.old_objects += 1;
        // JMC tells objects apart by address. The real one is unknown, so the key stands in for it.
        let key = self.old_objects;
        self.entry(Type::OldObject, key).number(key).number(class).nothing().nothing();
        key
    }

    /// Writes a checkpoint with all that is new, and says whether there was anything.
    /// The checkpoint before it is `distance` bytes back; 0 if there is none.
    pub fn checkpoint(&mut self, profile: &Profile, distance: u64, out: &mut Encoder) -> bool {
        self.encode_stacks(profile);
        // The JDK rejects a pool without entries, and none is here until it has one.
        let pools = std::mem::take(&mut self.pending);
        if pools.is_empty() {
            return false;
        }
        out.event(CHECKPOINT_EVENT, |out| {
            out.nothing().nothing().number(distance.wrapping_neg()).number(true).count(pools.len());
            for (of, mut pool) in pools {
                out.number(of).count(pool.count).bytes.append(&mut pool.entries.bytes);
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

    fn encode_stacks(&mut self, profile: &Profile) {
        let stacks = std::mem::take(&mut self.pending_stacks);
        let mut uses = vec![0u64; profile.frames.len()];
        for frame in stacks.iter().flat_map(|&(_, stack)| profile.stacks.leaf_first(stack)) {
            uses[frame.index()] += 1;
        }
        // Frames are most of a file, so the most used methods get the keys that take one byte.
        let mut used: Vec<usize> = (0..uses.len()).filter(|&frame| uses[frame] > 0).collect();
        let function_of = |frame: usize| profile.frames[FrameId::from_index(frame)].function.index();
        let mut function_uses = vec![0u64; profile.functions.len()];
        used.iter().for_each(|&frame| function_uses[function_of(frame)] += uses[frame]);
        used.sort_by_key(|&frame| Reverse(function_uses[function_of(frame)]));
        let (mut encoded, mut places) = (Encoder::default(), vec![0..0; uses.len()]);
        for frame in used {
            let start = encoded.bytes.len();
            self.encode_frame(profile, FrameId::from_index(frame), &mut encoded);
            places[frame] = start..encoded.bytes.len();
        }
        let mut frames = Vec::new();
        for (key, stack) in stacks {
            frames.clear();
            frames.extend(profile.stacks.leaf_first(stack));
            if frames.is_empty() {
                self.encode_empty_stack(key);
                continue;
            }
            let is_cut =
                frames.last().is_some_and(|&root| profile.function_of(root).name == Function::TRUNCATED);
            let entry = self.entry(Type::StackTrace, key).number(is_cut).count(frames.len());
            for frame in &frames {
                entry.bytes.extend_from_slice(&encoded.bytes[places[frame.index()].clone()]);
            }
        }
    }

    /// async-profiler's converter loses a sample that has no frames, so it gets a marker.
    fn encode_empty_stack(&mut self, key: u64) {
        let method = self.method(NO_FUNCTION, &Function::named(NO_FRAMES), Some(FrameKind::Marker));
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
            FrameKind::Stub | FrameKind::Class | FrameKind::Marker => (NATIVE, Some(frame.kind)),
            FrameKind::Kernel => (5, None),
            FrameKind::C1 => (6, None),
        };
        let method = self.method(frame.function, function, special_kind);
        out.number(method).number(frame.line).number(frame.bci).number(frame_type);
    }

    fn method(&mut self, id: FunctionId, function: &Function, special_kind: Option<FrameKind>) -> u64 {
        let next = self.methods.len() as u64 + 1;
        let key = *self.methods.entry((id, special_kind)).or_insert(next);
        if key == next {
            self.encode_method(key, function, special_kind);
        }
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
fn key_of(keys: &mut FxHashMap<String, u64>, name: &str) -> (u64, bool) {
    if let Some(&key) = keys.get(name) {
        return (key, false);
    }
    let key = keys.len() as u64 + 1;
    keys.insert(name.to_owned(), key);
    (key, true)
}
