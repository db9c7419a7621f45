//! An event's samples split by the root frames of `--by`, each part with its leading methods and sites.

use std::io;

use serde::Serialize;

use super::batches::shown;
use super::methods::{Mass, Method, Share};
use super::sites::{Site, Sum};
use crate::bounded::Run;
use crate::model::{EventId, FrameId, Id, Profile, Sample, StackId};
use crate::options::View;
use crate::transform::{Selected, root_value};

/// The samples with one value of the label.
#[derive(Clone, Debug, Serialize)]
pub struct LabelGroup {
    /// Their root frame: `[KEY=VALUE]`, or `[no KEY]`.
    pub name: String,
    /// The value.
    pub value: Option<String>,
    /// Their part of the event.
    #[serde(flatten)]
    pub share: Share,
    /// Their methods by self, with shares of these samples; `None` for all but the heaviest groups.
    pub methods: Option<Vec<Method>>,
    /// Their sites, likewise.
    pub sites: Option<Vec<Site>>,
}

/// The root frame of each of a profile's stacks.
pub(super) struct Roots<'a> {
    profile: &'a Profile,
    frames: Vec<Option<FrameId>>,
}

impl<'a> Roots<'a> {
    pub fn of(profile: &'a Profile) -> Roots<'a> {
        let mut frames = vec![None; profile.stacks.id_limit()];
        for (stack, caller, frame) in profile.stacks.nodes() {
            frames[stack.index()] =
                if caller == StackId::EMPTY { Some(frame) } else { frames[caller.index()] };
        }
        Roots { profile, frames }
    }

    pub fn name_of(&self, sample: &Sample) -> &'a str {
        self.frames[sample.stack.index()].map_or("", |frame| &self.profile.function_of(frame).name)
    }
}

/// The heaviest groups, as yet without their tables; none without `--by`.
pub(super) fn groups(
    window: &Selected,
    id: EventId,
    view: &View,
    rows: usize,
) -> io::Result<Vec<LabelGroup>> {
    let Some(key) = &view.selection.by else { return Ok(Vec::new()) };
    let (event, mut sums, mut whole) = (window.event(id), window.sorter::<String, Sum>(), Mass::default());
    window.each_part(|part| {
        let roots = Roots::of(part.profile);
        let samples = shown(part, id, &event, view).into_iter().map(|sample| (roots.name_of(sample), sample));
        super::sites::sums(part.profile, samples, window.origin.duration).into_iter().try_for_each(
            |(name, sum)| {
                whole += sum.mass;
                sums.add(name.to_owned(), sum)
            },
        )
    })?;
    let mut ranked = window.sorter();
    for entry in sums.finish()?.entries() {
        let (name, sum) = entry?;
        ranked.add((sum.mass.rank(), name), sum)?;
    }
    let group = |((_, name), sum): ((_, String), Sum)| LabelGroup {
        value: root_value(key, &name).flatten().map(str::to_owned),
        name,
        share: sum.mass.share_of(whole),
        methods: None,
        sites: None,
    };
    ranked.finish()?.entries().take(rows).map(|entry| entry.map(group)).collect()
}
