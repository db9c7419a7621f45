//! `--walker check`: compares the two walkers' Java frames, and roots the stack in the verdict.

use jprof_profile::model::{FrameId, FrameKind, Function, FunctionId};
use jprof_profile::wire::Place;
use jprof_walk::End;

use super::UNKNOWN_METHOD;
use crate::collector::Tables;

/// Adds the verdict to the own walker's stack. Where the methods differ, the other stack is added before it.
pub fn add_verdict(
    own: &mut Vec<FrameId>,
    end: End,
    by_agct: Result<Vec<FrameId>, &str>,
    tables: &mut Tables,
) {
    let verdict = match (matches!(end, End::Broken(_)), &by_agct) {
        (true, Err(_)) => "both failed",
        (true, Ok(_)) => "vm failed",
        (false, _)
            if java_frames(own, tables).is_empty() && !by_agct.as_ref().is_ok_and(|all| !all.is_empty()) =>
        {
            "no Java frames"
        }
        (false, Err(_)) => "agct failed",
        (false, Ok(theirs)) => compare(&java_frames(own, tables), &java_frames(theirs, tables), end),
    };
    if let (DIFFERENT | DIFFERENT_PLACES, Ok(theirs)) = (verdict, by_agct) {
        own.push(tables.named_frame("[vm]", FrameKind::Marker));
        own.extend(theirs);
    }
    own.push(tables.named_frame(&format!("[check: {verdict}]"), FrameKind::Marker));
}

const DIFFERENT: &str = "differ";
const DIFFERENT_PLACES: &str = "bytecodes differ";

fn compare(own: &[(&Function, u32)], theirs: &[(&Function, u32)], end: End) -> &'static str {
    let pairs = || own.iter().zip(theirs);
    if theirs.is_empty() || theirs.iter().any(|(function, _)| function.name == UNKNOWN_METHOD) {
        "agct failed"
    } else if own.len() != theirs.len() && end != End::Truncated || !pairs().all(|(a, b)| is_same(a.0, b.0)) {
        DIFFERENT
    } else if pairs().skip(1).any(|(a, b)| a.1 != b.1) {
        // The top frame is left out: in the interpreter, the own walker has its bytecode from a register.
        DIFFERENT_PLACES
    } else {
        "agree"
    }
}

/// Before JDK 15, JVMTI adds a slash and a number to the name of a lambda's class.
fn is_same(own: &Function, theirs: &Function) -> bool {
    let suffix = theirs.class.strip_prefix(&own.class);
    suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with(['/', '.']))
        && own.name == theirs.name
        && own.signature == theirs.signature
}

/// Each Java frame's method and bytecode index.
fn java_frames<'t>(frames: &[FrameId], tables: &'t Tables) -> Vec<(&'t Function, u32)> {
    let records = frames.iter().map(|&frame| &tables.frames[frame]);
    let java = records.filter(|frame| frame.place() == Place::Function && frame.kind().is_java());
    java.map(|frame| (&tables.functions[FunctionId(frame.owner)], frame.bci)).collect()
}
