//! `--walker oracle`: scores what a late attach would have made of a sample in exact code.
//!
//! `DebugNonSafepoints` changes no instruction, so exact code that is read at its safepoints alone is the code
//! that a late attach finds, with the truth at hand.

use jprof_profile::model::{FrameId, FrameKind};

use crate::collector::Tables;

/// Adds two roots: the verdict on jprof's frames, and that on the next safepoint's, which AsyncGetCallTrace gives.
/// All frames are those of the top compiled method, innermost first.
pub fn add_verdicts(
    stack: &mut Vec<FrameId>,
    truth: &[FrameId],
    late: &[FrameId],
    by_next_safepoint: &[FrameId],
    tables: &mut Tables,
) {
    for (rule, frames) in [("next safepoint", by_next_safepoint), ("jprof", late)] {
        let name = format!("[{rule}: {}]", verdict(truth, frames, tables));
        stack.push(tables.named_frame(&name, FrameKind::Pseudo));
    }
}

fn verdict(truth: &[FrameId], frames: &[FrameId], tables: &Tables) -> &'static str {
    let methods = |frames: &[FrameId]| -> Vec<u32> {
        let records = frames.iter().map(|&frame| tables.frames[frame]);
        records.filter(|frame| frame.kind() != FrameKind::Pseudo).map(|frame| frame.owner).collect()
    };
    let (truth, named) = (methods(truth), methods(frames));
    match named.len() < frames.len() {
        true if truth.ends_with(&named) => "unnamed",
        false if truth == named => "right",
        _ => "wrong",
    }
}
