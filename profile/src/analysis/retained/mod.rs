//! What holds the live objects: their samples grouped by the path from a GC root, the fastest-growing first.

mod ages;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use self::ages::{Births, TICKS};
use super::application::Application;
use super::figure::{amount, percent, share};
use crate::model::{EventId, EventKind, FrameId, FrameKind, Growth, Nanos, Profile, RootPath, StackId, Unit};
use crate::options::{NameStyle, View};
use crate::transform::{Selected, frame_name};

/// The most paths that are told apart. Further ones count by their roots.
const MAX_PATHS: usize = 4096;
/// No rate is given for fewer samples.
const LEAST_SAMPLES: u64 = 4;
/// What growth is worth in the ranking if it did not last the whole recording, and so may be a cache's.
const UNCERTAIN: f64 = 0.1;

/// The survivors that one path holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Retained {
    /// The root, and then each field as `pkg.Class.field`. It is empty for the survivors that have no known path.
    pub path: Vec<String>,
    /// The bytes that they stand for.
    pub bytes: u64,
    /// Their percentage of the live bytes.
    pub percent: f64,
    /// Their samples.
    pub samples: u64,
    /// The steady growth that their ages show.
    pub bytes_per_second: u64,
    /// Their mean age at the end of the recording.
    pub age_ns: Nanos,
    /// The Java methods, from the root, of the stack that allocated most of them.
    pub stack: Vec<String>,
    /// The class that it allocated.
    pub class: Option<String>,
    /// The innermost method of that stack that is nearest to the application, with its line.
    pub site: Option<String>,
}

/// One path's samples.
#[derive(Default)]
struct Sums {
    row: Retained,
    births: Births,
    /// The bytes whose allocation site was judged to grow.
    growing: u64,
    /// The bytes of the stack in `row`.
    heaviest: u64,
}

impl Retained {
    /// Those of a window's live objects; `None` if it was recorded without `--roots`.
    pub fn in_window(window: &Selected, view: &View) -> io::Result<Option<Vec<Retained>>> {
        let mut each = window.each_event().map(|(id, _)| Retained::of_event(window, id, view));
        each.find_map(Result::transpose).transpose()
    }

    /// The same for one event.
    pub fn of_event(window: &Selected, id: EventId, view: &View) -> io::Result<Option<Vec<Retained>>> {
        let (event, range) = (window.event(id), window.selected_range());
        if event.kind != EventKind::Live {
            return Ok(None);
        }
        let length = range.end.min(window.origin.duration).0.saturating_sub(range.start.0).max(1);
        let tick_nanos = length as f64 / f64::from(TICKS);
        let (application, mut paths) = (Application::of(&window.origin), BTreeMap::<RootPath, Sums>::new());
        window.each_stored_part(|part| {
            let profile = part.profile;
            let mut by_labels = FxHashMap::<_, Vec<_>>::default();
            part.samples_of(id).for_each(|sample| by_labels.entry(sample.labels).or_default().push(sample));
            let mut stacks = BTreeMap::<RootPath, BTreeMap<StackId, u64>>::new();
            for (labels, samples) in by_labels {
                let labels = &profile.label_sets[labels];
                let path = RootPath::of(labels).unwrap_or_default();
                let path = if paths.len() < MAX_PATHS || paths.contains_key(&path) {
                    path
                } else {
                    path.shortened()
                };
                let (sums, stacks) =
                    (paths.entry(path.clone()).or_default(), stacks.entry(path).or_default());
                let grows = Growth::of(labels) == Some(Growth::Growing);
                for sample in samples {
                    let tick = (sample.time.0.saturating_sub(range.start.0) as f64 / tick_nanos) as u32;
                    sums.births.add(tick.min(TICKS - 1), sample.weight, sample.count);
                    sums.row.bytes = sums.row.bytes.saturating_add(sample.weight);
                    sums.growing = sums.growing.saturating_add(if grows { sample.weight } else { 0 });
                    let bytes = stacks.entry(sample.stack).or_default();
                    *bytes = bytes.saturating_add(sample.weight);
                }
            }
            for (path, stacks) in stacks {
                if let Some((sums, (stack, bytes))) =
                    paths.get_mut(&path).zip(stacks.into_iter().max_by_key(|it| it.1))
                    && bytes > sums.heaviest
                {
                    sums.heaviest = bytes;
                    sums.row.name_stack(profile, stack, &application, NameStyle { dots: true, ..view.names });
                }
            }
            Ok(())
        })?;
        let was_walked = event.coverage.pauses.is_some() || paths.keys().any(|path| !path.steps().is_empty());
        Ok(was_walked.then(|| ranked(paths, tick_nanos)))
    }

    fn name_stack(&mut self, profile: &Profile, stack: StackId, application: &Application, style: NameStyle) {
        let kind = |frame: &FrameId| profile.frames[*frame].kind;
        let mut java: Vec<FrameId> =
            profile.stacks.leaf_first(stack).filter(|it| kind(it).is_java()).collect();
        java.reverse();
        let class = profile.stacks.leaf_first(stack).next().filter(|leaf| kind(leaf) == FrameKind::Class);
        let site = java.iter().max_by_key(|&&frame| application.role(profile, frame).owner as u8);
        self.class = class.map(|leaf| frame_name(profile, leaf, style));
        self.site = site.map(|&frame| frame_name(profile, frame, NameStyle { lines: true, ..style }));
        self.stack = java.into_iter().map(|frame| frame_name(profile, frame, style)).collect();
    }

    /// Its growth, as `+2.5 MiB/s`; empty if it has none.
    pub fn describe_growth(&self) -> String {
        match self.bytes_per_second {
            0 => String::new(),
            rate => format!("+{}/s", amount(rate, Unit::Bytes)),
        }
    }

    /// Its steps, in which classes have no package.
    pub fn short_steps(&self) -> Vec<String> {
        self.path.iter().map(|step| without_package(step)).collect()
    }

    /// What was allocated where, or else why there is no path.
    pub fn describe_objects(&self) -> String {
        let class = self.class.as_deref().unwrap_or("objects");
        match &self.site {
            _ if self.path.is_empty() => {
                format!("no path was found to {} of the bytes", percent(self.percent))
            }
            Some(site) => format!("{class}, allocated in {site}"),
            None => class.to_owned(),
        }
    }
}

/// `Cart.items` for `shop.Cart.items`, also at the end of a root such as `[local in shop.Main.run]`.
fn without_package(step: &str) -> String {
    let (words, member) = step.split_at(step.rfind(' ').map_or(0, |space| space + 1));
    let start = member.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1);
    format!("{words}{}", &member[start..])
}

fn ranked(paths: BTreeMap<RootPath, Sums>, tick_nanos: f64) -> Vec<Retained> {
    let whole = paths.values().fold(0u64, |whole, sums| whole.saturating_add(sums.row.bytes));
    // The application may have been idle at either end of the recording.
    let extents = paths.values().map(|sums| sums.births.extent());
    let active = extents.reduce(|all, it| all.start.min(it.start)..all.end.max(it.end)).unwrap_or(0..TICKS);
    let rank = |(path, Sums { row, births, growing, .. }): (RootPath, Sums)| {
        let steady = births.growth(0..TICKS);
        let uncertain = births.growth(active.clone()).max(growing as f64 * births.persistence());
        let is_telling =
            births.samples >= LEAST_SAMPLES && steady * births.samples as f64 >= row.bytes as f64;
        let seconds = tick_nanos * f64::from(TICKS) / 1e9;
        let row = Retained {
            path: path.steps().to_vec(),
            percent: share(row.bytes, whole),
            samples: births.samples,
            bytes_per_second: if is_telling { (steady / seconds) as u64 } else { 0 },
            age_ns: Nanos((births.byte_ticks() * tick_nanos / row.bytes.max(1) as f64) as u64),
            ..row
        };
        ((!row.path.is_empty(), steady.max(UNCERTAIN * uncertain) as u64, births.byte_ticks() as u128), row)
    };
    let mut rows: Vec<_> = paths.into_iter().map(rank).collect();
    rows.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    rows.into_iter().map(|(_, row)| row).collect()
}
