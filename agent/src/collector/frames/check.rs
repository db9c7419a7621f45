//! Compares the two walkers' Java frames: to rescue AsyncGetCallTrace's samples, and for `--walker check`.

use jprof_profile::model::{FrameId, FrameKind, Function, FunctionId};
use jprof_profile::wire::Place;
use jprof_walk::End;

use super::UNKNOWN_METHOD;
use crate::collector::Tables;

const DIFFER: &str = "differ";

#[derive(Clone, Copy)]
struct JavaFrame<'t> {
    function: &'t Function,
    bci: u32,
    kind: FrameKind,
}

/// Whether AsyncGetCallTrace's frames are to be kept. It reports success even where it has stopped at a frame that
/// it distrusts, and its ids may be missing or stale. Then the own walker's stack is better, if that is whole.
pub fn is_agct_sound(own: &[FrameId], end: End, by_agct: &[FrameId], tables: &Tables) -> bool {
    if by_agct.is_empty() || end != End::Root {
        return !by_agct.is_empty();
    }
    let (ours, theirs) = (java_frames(own, tables), java_frames(by_agct, tables));
    is_named(&theirs) && ours.last().zip(theirs.last()).is_none_or(|(own, other)| is_same_method(own, other))
}

/// Adds the verdict to the own walker's stack. Where the two differ, the other stack is added before it.
///
/// `shifted` is the own stack with its top compiled frame named by the next instruction, as AsyncGetCallTrace does.
pub fn add_verdict(
    own: &mut Vec<FrameId>,
    shifted: Option<&[FrameId]>,
    end: End,
    by_agct: Vec<FrameId>,
    tables: &mut Tables,
) {
    let (ours, theirs) = (java_frames(own, tables), java_frames(&by_agct, tables));
    let shifted = shifted.map_or_else(|| ours.clone(), |shifted| java_frames(shifted, tables));
    let is_same = |own: &[JavaFrame]| {
        (own.len() == theirs.len() || end == End::Truncated) && match_so_far(own, &theirs)
    };
    let from_frame_pointer = ours.len().checked_sub(theirs.len()).and_then(|skipped| ours.get(skipped..));
    let verdict = match (matches!(end, End::Broken(_)), theirs.is_empty() || !is_named(&theirs)) {
        (true, true) => "both failed",
        (true, false) => "vm failed",
        (false, true) if ours.is_empty() => "no Java frames",
        (false, true) => "agct failed",
        _ if is_same(&ours) => "agree",
        _ if is_same(&shifted) => "agct blames next instruction",
        _ if theirs.len() < shifted.len() && match_so_far(&shifted, &theirs) => "agct stopped early",
        // Until a callee has set the frame pointer, that still leads to the nearest interpreted frame.
        _ if from_frame_pointer
            .is_some_and(|rest| is_same(rest) && rest.first().is_some_and(has_frame_pointer)) =>
        {
            "agct skipped top frames"
        }
        _ => DIFFER,
    };
    if verdict == DIFFER {
        own.push(tables.named_frame("[vm]", FrameKind::Pseudo));
        own.extend(by_agct);
    }
    own.push(tables.named_frame(&format!("[check: {verdict}]"), FrameKind::Pseudo));
}

fn has_frame_pointer(frame: &JavaFrame) -> bool {
    matches!(frame.kind, FrameKind::Interpreted | FrameKind::Java)
}

fn is_named(frames: &[JavaFrame]) -> bool {
    frames.iter().all(|frame| frame.function.name != UNKNOWN_METHOD)
}

/// The top frame's bytecode index is left out: in the interpreter, only the own walker reads it from its register.
fn match_so_far(own: &[JavaFrame], theirs: &[JavaFrame]) -> bool {
    own.iter()
        .zip(theirs)
        .enumerate()
        .all(|(index, (a, b))| is_same_method(a, b) && (a.bci == b.bci || index == 0))
}

/// Before JDK 15, JVMTI adds a slash and a number to the name of a lambda's class.
fn is_same_method(own: &JavaFrame, theirs: &JavaFrame) -> bool {
    let (own, theirs) = (own.function, theirs.function);
    let suffix = theirs.class.strip_prefix(&own.class);
    suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with(['/', '.']))
        && own.name == theirs.name
        && own.signature == theirs.signature
}

fn java_frames<'t>(frames: &[FrameId], tables: &'t Tables) -> Vec<JavaFrame<'t>> {
    let records = frames.iter().map(|&frame| &tables.frames[frame]);
    let java = records.filter(|frame| frame.place() == Place::Function && frame.kind().is_java());
    java.map(|frame| JavaFrame {
        function: &tables.functions[FunctionId(frame.owner)],
        bci: frame.bci,
        kind: frame.kind(),
    })
    .collect()
}
