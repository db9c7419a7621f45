//! Reads the records that `jprof_sampler::capture` writes, and gives each frame its id.

mod by_id;
mod check;
mod defined;
mod last_walk;
mod native;
mod oracle;
mod stubs;

use jprof_profile::model::{FrameId, FrameKind, Function};
use jprof_profile::options::Walker;
use jprof_sampler::capture::end_of_word;
use jprof_sampler::record::Reader;
use jprof_walk::{Compilation, Definitions, End, Frame};

use self::by_id::MethodsById;
use self::defined::Defined;
use self::last_walk::LastWalk;
use self::native::NativeFrames;
use self::stubs::StubNames;
use super::Tables;
use crate::jvm::methods::MethodId;
use crate::jvm::{Jni, Jvm};

/// The name of a Java frame whose method could not be named in time.
const UNKNOWN_METHOD: &str = "[unknown method]";
/// Stands for native frames that could not be unwound, between frames that were.
const GAP: &str = "[unknown native frames]";

/// AsyncGetCallTrace's errors, from -1 on.
const REFUSALS: [&str; 10] = [
    "no_class_load",
    "gc_active",
    "unknown_not_java",
    "not_walkable_not_java",
    "unknown_java",
    "not_walkable_java",
    "unknown_state",
    "thread_exit",
    "deoptimization",
    "safepoint",
];

/// What AsyncGetCallTrace gave: pairs of a bytecode index and a jmethodID, or the name of its error.
type ByAgct<'a> = Result<&'a [[u64; 2]], &'static str>;

/// The code of a sample's top Java frame, where that lacks the debug information to say what ran.
#[derive(Clone, Copy)]
pub struct Inexact {
    /// The code.
    pub code: Compilation,
    /// Whether the method is in doubt too, and not only the line.
    pub may_be_inlined: bool,
}

/// What is remembered from one record to the next.
pub struct FrameDecoder {
    /// What each ring's walks have defined.
    defined: Vec<Defined>,
    last_walks: Vec<LastWalk>,
    by_id: MethodsById,
    native: NativeFrames,
    stubs: StubNames,
    walker: Walker,
}

impl FrameDecoder {
    /// A decoder that has seen nothing. It tells the handlers of the loaded libraries.
    pub fn new(jvm: &'static Jvm, jni: Jni, walker: Walker) -> FrameDecoder {
        FrameDecoder {
            defined: Vec::new(),
            last_walks: Vec::new(),
            by_id: MethodsById::new(jvm, jni),
            native: NativeFrames::new(),
            stubs: StubNames::new(jvm),
            walker,
        }
    }

    /// Says whether a library has been loaded or unloaded since the last call.
    pub fn catch_up_with_libraries(&mut self) -> bool {
        let has_changed = self.native.refresh();
        if has_changed {
            // An address that was in no library may be in one now.
            self.last_walks.iter_mut().for_each(LastWalk::forget_ids);
        }
        has_changed
    }

    /// Every id of the tables has become void.
    pub fn forget_ids(&mut self) {
        self.defined.iter_mut().for_each(Defined::forget_ids);
        self.last_walks.iter_mut().for_each(LastWalk::forget_ids);
        self.by_id.forget_ids();
        self.native.forget_ids();
    }

    /// Appends the frames of a record from this ring, and says if the top Java frame is inexact.
    pub fn decode(
        &mut self,
        ring: usize,
        record: Reader,
        tables: &mut Tables,
        leaf_first: &mut Vec<FrameId>,
    ) -> Option<Inexact> {
        if ring >= self.defined.len() {
            self.defined.resize_with(ring + 1, Defined::default);
            self.last_walks.resize_with(ring + 1, LastWalk::default);
        }
        let mut walk = std::mem::take(&mut self.last_walks[ring]);
        let inexact = self.try_decode(ring, &mut walk, record, tables, leaf_first);
        self.last_walks[ring] = walk;
        inexact.unwrap_or_else(|| {
            leaf_first.push(broken("damaged record", tables));
            None
        })
    }

    fn try_decode(
        &mut self,
        ring: usize,
        walk: &mut LastWalk,
        mut record: Reader,
        tables: &mut Tables,
        out: &mut Vec<FrameId>,
    ) -> Option<Option<Inexact>> {
        self.defined[ring].learn(Definitions(&Vec::from_iter(record.bytes()?)));
        walk.advance(record.word()? as usize, record.counted()?, |word, frames| {
            Frame::of_word(word).into_iter().for_each(|frame| self.append(ring, frame, tables, frames))
        });
        let end = end_of_word(record.word()?)?;
        let other_top = Frame::of_word(record.word()?);
        let by_agct: Option<ByAgct> = record.word().map(|error| match error.checked_sub(1) {
            None => Ok(record.0.as_chunks().0),
            Some(index) => Err(*REFUSALS.get(index as usize).unwrap_or(&"fault")),
        });
        let frames = walk.words().filter_map(Frame::of_word);
        let top = frames.clone().find(is_java);
        let inexact = match top {
            Some(Frame::Inexact { pc_desc, may_be_inlined }) => {
                self.defined[ring].compilation(pc_desc).map(|code| Inexact { code, may_be_inlined })
            }
            _ => None,
        };

        let start = out.len();
        out.extend(walk.frames());
        let mut theirs = Vec::new();
        let by_id = by_agct.and_then(Result::ok).unwrap_or_default();
        theirs.extend(by_id.iter().map(|&[bci, id]| self.by_id(MethodId(id), bci as u32, tables)));
        // AsyncGetCallTrace gives inexact code the methods of its next safepoint, which may never have run.
        let is_guess = inexact.is_some() && !matches!(end, End::Broken(_));
        if self.walker != Walker::Check
            && !is_guess
            && check::is_agct_sound(&out[start..], end, &theirs, tables)
        {
            let native = frames.take_while(|frame| !is_java(frame)).count();
            out.truncate(start + native);
            if matches!(end, End::Broken(_)) && native == walk.words().len() && native > 0 {
                out.push(tables.named_frame(GAP, FrameKind::Pseudo));
            }
            out.append(&mut theirs);
            return Some(inexact);
        }
        match end {
            End::Root => {}
            End::Truncated => out.push(tables.named_frame(Function::TRUNCATED, FrameKind::Pseudo)),
            End::Java => out.push(broken(by_agct.and_then(Result::err).unwrap_or("no_java_frame"), tables)),
            End::Broken(reason) => out.push(broken(reason.text(), tables)),
        }
        if let (Walker::Oracle, Some((truth, late))) = (self.walker, top.zip(other_top)) {
            let by_next_safepoint =
                if let Frame::Inexact { pc_desc, .. } = late { Frame::Compiled(pc_desc) } else { late };
            let [truth, late, by_next_safepoint] = [truth, late, by_next_safepoint].map(|frame| {
                let mut frames = Vec::new();
                self.append(ring, frame, tables, &mut frames);
                frames
            });
            oracle::add_verdicts(out, &truth, &late, &by_next_safepoint, tables);
        }
        if self.walker == Walker::Check {
            let mut shifted = Vec::new();
            let callers = frames.filter(is_java).skip(1);
            other_top
                .into_iter()
                .chain(callers)
                .for_each(|frame| self.append(ring, frame, tables, &mut shifted));
            check::add_verdict(out, other_top.map(|_| &shifted[..]), end, theirs, tables);
        }
        Some(inexact)
    }

    #[inline]
    fn append(&mut self, ring: usize, frame: Frame, tables: &mut Tables, out: &mut Vec<FrameId>) {
        let defined = &mut self.defined[ring];
        let id = match frame {
            Frame::Compiled(pc_desc) => match defined.pc_desc_frames(pc_desc, tables) {
                Some(frames) => return out.extend_from_slice(frames),
                None => None,
            },
            Frame::Inexact { pc_desc, may_be_inlined } => {
                out.extend(may_be_inlined.then(|| tables.named_frame(Function::INLINED, FrameKind::Pseudo)));
                defined.outermost_frame(pc_desc, tables)
            }
            Frame::Unrecorded => Some(tables.named_frame(Function::INLINED, FrameKind::Pseudo)),
            Frame::Interpreted { method, bci } => defined.interpreted_frame(method, bci, tables),
            Frame::Stub { blob, offset } => defined
                .blob(blob)
                .map(|blob| tables.named_frame(self.stubs.name(blob, offset), FrameKind::Stub)),
            Frame::Library { object, address } => self.native.in_object(object, address, tables),
            Frame::Foreign(address) => Some(self.native.at(address, tables)),
            Frame::ContinuationEntry => Some(continuation_entry(tables)),
            Frame::Gap => Some(tables.named_frame(GAP, FrameKind::Pseudo)),
        };
        out.push(id.unwrap_or_else(|| tables.named_frame(UNKNOWN_METHOD, FrameKind::Java)));
    }

    /// The frame at a bytecode index of a method that is known by its jmethodID.
    pub fn by_id(&mut self, id: MethodId, bci: u32, tables: &mut Tables) -> FrameId {
        self.by_id.frame(id, bci, tables)
    }
}

fn is_java(frame: &Frame) -> bool {
    matches!(
        frame,
        Frame::Compiled(_) | Frame::Inexact { .. } | Frame::Interpreted { .. } | Frame::ContinuationEntry
    )
}

fn broken(reason: &str, tables: &mut Tables) -> FrameId {
    tables.named_frame(&Function::broken_name(reason), FrameKind::Pseudo)
}

fn continuation_entry(tables: &mut Tables) -> FrameId {
    const PRIVATE_STATIC_NATIVE: u16 = 0x10a;
    let function = tables.function(Function {
        class: "jdk/internal/vm/Continuation".into(),
        name: "enterSpecial".into(),
        signature: "(Ljdk/internal/vm/Continuation;ZZ)V".into(),
        file: "Continuation.java".into(),
        modifiers: PRIVATE_STATIC_NATIVE,
    });
    tables.function_frame(function, FrameKind::Java, 0, 0)
}
