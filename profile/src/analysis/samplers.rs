//! The unbiased and the safepoint sampler over one window, compared like with like.

use serde::Serialize;

use super::difference::Timing;
use super::figure::share;
use super::{Difference, DifferenceError, Run, Trust};
use crate::model::{EventId, EventKind, Id, Pauses, Profile, StackId, Stacks, ThreadState};
use crate::options::View;
use crate::transform::root_value;

const ACC_NATIVE: u16 = 0x100;

/// How two samplers disagree. The difference's base is `cpu`, and its new side `safepoint`.
#[derive(Clone, Debug, Serialize)]
pub struct Samplers {
    /// Each method under both, the largest misattribution of self first.
    #[serde(flatten)]
    pub difference: Difference,
    /// The disagreement that two unbiased samplers would show with this many samples.
    pub expected_disagreement: f64,
    /// The pauses that the safepoint sampler caused.
    pub pauses: Option<Pauses>,
    /// What was left out of the `cpu` side and of the `safepoint` side.
    pub left_out: [LeftOut; 2],
    /// The trust summaries of both sides, before anything was left out.
    pub trust: [Trust; 2],
    /// The events of both sides.
    #[serde(skip)]
    pub events: [EventId; 2],
}

/// The percentages of a sampler's weight that the other sampler cannot be held against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct LeftOut {
    /// With no Java frame: the collector and the compilers, which a safepoint sampler never sees.
    pub outside_java: f64,
    /// In a `native` method, where the JVM calls a thread runnable even while it is blocked.
    pub in_native_methods: f64,
}

impl Samplers {
    /// Compares a recording of both events, and reduces it to what was compared: the Java frames of
    /// samples that were running Java code.
    pub fn compare(profile: &mut Profile, view: &View) -> Result<Samplers, DifferenceError> {
        let find = |kind, name| {
            let found = profile.each_event().find(|(_, event)| event.kind == kind).map(|(id, _)| id);
            found.ok_or_else(|| {
                DifferenceError(format!("nothing was recorded for {name}; is the command a JVM?"))
            })
        };
        let events = [find(EventKind::Cpu, "cpu")?, find(EventKind::Safepoint, "safepoint")?];
        let trust = events.map(|event| Trust::of(profile, event));
        let left_out = keep_java(profile, events, view.selection.by.as_deref());
        let [cpu, safepoint] = [("cpu", events[0]), ("safepoint", events[1])].map(|(label, event)| Run {
            label,
            profile,
            event,
        });
        if let Some(empty) =
            [cpu, safepoint].iter().find(|run| profile.samples_of(run.event).next().is_none())
        {
            return Err(DifferenceError(format!(
                "the {} sampler saw no Java code running, so there is nothing to compare; put the JVM under load, \
                 or record for longer",
                empty.label
            )));
        }
        let mut difference = Difference::measure(&[cpu], &[safepoint], view, Timing::SameWindow)?;
        difference.methods.sort_by(|a, b| {
            b.own.significant.cmp(&a.own.significant).then(b.own.change.abs().total_cmp(&a.own.change.abs()))
        });
        // The mean size of a normal error is 0.41 of its 95% margin, and disagreement is half their sum.
        let expected_disagreement =
            difference.methods.iter().map(|method| 0.41 * method.own.error / 2.0).sum();
        Ok(Samplers { difference, expected_disagreement, pauses: trust[1].pauses, left_out, trust, events })
    }
}

fn keep_java(profile: &mut Profile, events: [EventId; 2], by: Option<&str>) -> [LeftOut; 2] {
    let old: Stacks = std::mem::take(&mut profile.stacks);
    let mut java = vec![StackId::EMPTY; old.id_limit()];
    for (stack, caller, frame) in old.nodes() {
        let caller = java[caller.index()];
        let is_java = profile.frames[frame].kind.is_java() || profile.is_inlined_code(frame);
        let is_root = by.is_some_and(|key| root_value(key, &profile.function_of(frame).name).is_some());
        java[stack.index()] = if is_java || is_root { profile.stacks.push(caller, frame) } else { caller };
    }
    let mut samples = std::mem::take(&mut profile.samples);
    let (mut all, mut outside, mut native) = ([0u64; 2], [0u64; 2], [0u64; 2]);
    samples.retain_mut(|sample| {
        let Some(side) = events.iter().position(|&event| event == sample.event) else { return false };
        sample.stack = java[sample.stack.index()];
        all[side] = all[side].saturating_add(sample.weight);
        let is_code = |&(caller, _): &(StackId, _)| by.is_none() || caller != StackId::EMPTY;
        let reason =
            match profile.stacks.pop(sample.stack).filter(is_code).map(|(_, leaf)| profile.function_of(leaf))
            {
                None => &mut outside,
                Some(leaf)
                    if leaf.modifiers & ACC_NATIVE != 0 || sample.state.broader() != ThreadState::Running =>
                {
                    &mut native
                }
                Some(_) => return true,
            };
        reason[side] = reason[side].saturating_add(sample.weight);
        false
    });
    profile.samples = samples;
    [0, 1].map(|side| LeftOut {
        outside_java: share(outside[side], all[side]),
        in_native_methods: share(native[side], all[side]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::profile_of;
    use crate::model::{Event, Frame, FrameKind, Function, Sample};

    #[test]
    fn only_running_java_code_is_compared() {
        let mut profile = profile_of(&[
            ("start_thread;T.driver;T.culprit;page_fault_[k]", 900),
            ("start_thread;T.driver;T.bystander", 100),
            ("start_thread;G1ConcurrentMark::mark", 1000),
            ("T.driver;T.bystander", 1000),
        ]);
        profile.events.push(Event { kind: EventKind::Safepoint, ..profile.events[0].clone() });
        profile.samples[3].event = EventId(1);
        let accept = Function { class: "Net".into(), modifiers: ACC_NATIVE, ..Function::named("accept") };
        let frame =
            Frame { function: profile.functions.intern(accept), kind: FrameKind::Java, line: 0, bci: 0 };
        let stack = profile.stacks.intern([profile.frames.intern(frame)]);
        profile.samples.extend([Sample { stack, ..profile.samples[3] }; 3]);

        let (mut split, mut view) = (profile.clone(), View::default());
        view.selection.by = Some("tenant".into());
        crate::transform::select(&mut split, &view.selection);
        let split = Samplers::compare(&mut split, &view).unwrap();
        assert!(split.difference.methods.iter().any(|method| method.name == "[no tenant]"));

        let samplers = Samplers::compare(&mut profile, &View::default()).unwrap();
        assert_eq!(split.left_out, samplers.left_out);
        let methods = samplers.difference.methods.iter();
        let rows: Vec<_> =
            methods.map(|method| format!("{} {:.0}", method.name, method.own.change)).collect();
        assert_eq!(rows, ["T.bystander 90", "T.culprit -90", "T.driver 0"]);
        assert_eq!(samplers.difference.disagreement.round(), 90.0);
        assert_eq!((samplers.left_out[0].outside_java, samplers.left_out[1].in_native_methods), (50.0, 75.0));
    }
}
