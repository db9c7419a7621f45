//! Puts the root frame of `--by` under each sample's stack.

use rustc_hash::FxHashMap;

use super::SpanIndex;
use crate::model::{FrameId, FrameKind, Profile, SpanId, SpanKind, StackId, Stacks};

/// The key of `--by` that stands for the name of a sample's innermost span, tasks aside.
pub const BY_SPAN: &str = "span";
/// The name of a span whose marker is missing, as when it ends in a later window.
const UNKNOWN_SPAN: &str = "unknown";

/// `[KEY=VALUE]`, or `[no KEY]` for the samples without that label.
fn root_name(key: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("[no {key}]"), |value| format!("[{key}={value}]"))
}

/// What a frame's name says if it is a root of `--by KEY`: the label's value, or that there is none.
pub fn root_value<'a>(key: &str, name: &'a str) -> Option<Option<&'a str>> {
    let text = name.strip_prefix('[')?.strip_suffix(']')?;
    match text.strip_prefix(key).and_then(|rest| rest.strip_prefix('=')) {
        Some(value) => Some(Some(value)),
        None => (text.strip_prefix("no ") == Some(key)).then_some(None),
    }
}

/// Gives every sample a new stack. With `spans`, a sample that lacks the label goes by its span's name.
///
/// A stack that has such a root already, as one that was read back from collapsed text may, keeps it.
pub(super) fn add_roots(profile: &mut Profile, key: &str, spans: Option<&SpanIndex>) {
    let owners = spans.map(|index| {
        index.inherit(
            |at, above| if index.spans()[at].kind == SpanKind::Task { above.flatten() } else { Some(at) },
        )
    });
    let (old, label_sets) = (std::mem::take(&mut profile.stacks), std::mem::take(&mut profile.label_sets));
    let mut samples = std::mem::take(&mut profile.samples);
    let (mut roots, mut copies) = (FxHashMap::<Option<&str>, FrameId>::default(), Copies::default());
    for sample in &mut samples {
        let of_span = || {
            let (index, owners) = spans.zip(owners.as_ref())?;
            let Some(position) = index.position(sample.span) else {
                return (sample.span != SpanId::NONE).then_some(UNKNOWN_SPAN);
            };
            Some(index.name(&index.spans()[owners[position]?]))
        };
        let value = label_sets[sample.labels].get(key).or_else(of_span);
        let root = *roots
            .entry(value)
            .or_insert_with(|| profile.named_frame(&root_name(key, value), FrameKind::Pseudo));
        sample.stack = copies.under(root, sample.stack, &old, profile, key);
    }
    (profile.samples, profile.label_sets) = (samples, label_sets);
}

/// The stacks that have been copied under each root.
#[derive(Default)]
struct Copies {
    known: FxHashMap<(FrameId, StackId), StackId>,
    path: Vec<FrameId>,
}

impl Copies {
    fn under(
        &mut self,
        root: FrameId,
        stack: StackId,
        old: &Stacks,
        profile: &mut Profile,
        key: &str,
    ) -> StackId {
        *self.known.entry((root, stack)).or_insert_with(|| {
            self.path.extend(old.leaf_first(stack));
            if self
                .path
                .last()
                .is_none_or(|&first| root_value(key, &profile.function_of(first).name).is_none())
            {
                self.path.push(root);
            }
            profile.stacks.intern(self.path.drain(..).rev())
        })
    }
}
