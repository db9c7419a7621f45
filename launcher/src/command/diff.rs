//! `jprof diff`: what changed between recordings, beyond sampling noise.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use jprof_profile::analysis::{Change, Difference, Run, hides_idle};
use jprof_profile::formats::flamegraph::{Layout, Pair, Side};
use jprof_profile::model::{EventId, Nanos, Profile, ThreadState};
use jprof_profile::options::{Moment, Options, Selection, Setting, View};
use jprof_profile::transform::{merge, select, selected_time};
use serde::Serialize;

use crate::comparison_page::ComparisonPages;
use crate::console;
use crate::exit::{Exit, usage};
use crate::flags::{GraphFlags, NameFlags, SelectionFlags, TableFlags};
use crate::input::InputFlags;

/// Show which methods' shares changed between recordings, beyond sampling noise
#[derive(Args)]
#[command(
    override_usage = "jprof diff [OPTIONS] BASE NEW\n       jprof diff [OPTIONS] --base FILE... --new FILE..."
)]
#[command(after_help = "\
Examples:
  jprof diff before.jfr after.jfr
  jprof diff before.jfr after.jfr -f diff.html            also a differential flame graph
  jprof diff --base main-*.jfr --new pr-*.jfr --fail-above 2   exit 3 on a regression")]
pub struct Diff {
    /// The recording to compare against, and the one to judge
    #[arg(value_name = "BASE NEW", value_hint = ValueHint::FilePath)]
    pair: Vec<PathBuf>,
    /// Repeated runs to compare against; their spread counts as noise
    #[arg(long, value_name = "FILE", num_args = 1.., value_hint = ValueHint::FilePath)]
    base: Vec<PathBuf>,
    /// Repeated runs to judge
    #[arg(long, value_name = "FILE", num_args = 1.., value_hint = ValueHint::FilePath)]
    new: Vec<PathBuf>,
    /// With --base-to, the base's own range of time, in place of --from and --to
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    base_from: Option<String>,
    /// The end of the base's own range
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    base_to: Option<String>,
    /// Exit with 3 if a method's self or total share grew significantly, and by more than this many points
    #[arg(long, value_name = "POINTS", value_parser = parse_points, allow_negative_numbers = true)]
    fail_above: Option<f64>,
    /// Also write a differential flame graph to this .html file
    #[arg(short = 'f', long = "file", value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Output")]
    files: Vec<String>,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    graph: GraphFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    names: NameFlags,
}

fn parse_points(text: &str) -> Result<f64, &'static str> {
    let points = text.trim_end_matches('%').parse().ok().filter(|points| (0.0..=100.0).contains(points));
    points.ok_or("give percentage points from 0 to 100")
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    difference: &'a Difference,
    regressions: Vec<&'a str>,
}

/// One file, read and selected.
struct Recording {
    label: String,
    profile: Profile,
    event: EventId,
    /// For how long each event was recorded. The profile says how much of that was selected.
    recorded: Vec<Option<Nanos>>,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (base, new) = match (&self.pair[..], &self.base[..], &self.new[..]) {
            ([_, _], [], []) => self.pair.split_at(1),
            ([], base @ [_, ..], new @ [_, ..]) => (base, new),
            _ => {
                return Err(usage("diff compares two sides; give BASE NEW, or --base FILE... --new FILE..."));
            }
        };
        if self.input.arguments.with_args && self.files.is_empty() {
            return Err(usage(
                "only the page of diff names the programs; add -f FILE, or remove --with-args",
            ));
        }
        let settings = [self.selection.settings(), self.names.settings(), self.graph.settings()].concat();
        let mut view = Options::from_settings(&settings)?.view;
        let base_selection = self.base_selection(&view.selection)?;
        let pages = ComparisonPages::open(&self.files)?;
        let mut before = self.load(base, &base_selection)?;
        let base_count = before.len();
        before.extend(self.load(new, &view.selection)?);
        choose_event(&mut before);
        let after = before.split_off(base_count);
        // Each run now says how much of its time was selected.
        (view.selection.from, view.selection.to) = (None, None);
        let mut difference = Difference::of(&runs(&before), &runs(&after), &view)?;

        let is_regression = |method: &&Change| method.is_regression(self.fail_above.unwrap_or(0.0));
        let regressions: Vec<Change> = difference.methods.iter().filter(is_regression).cloned().collect();
        if !pages.is_empty() {
            let [base, new] = [before, after].map(|side| merged(side, &view));
            let side = |title, profile| Side { title, profile, event: EventId(0) };
            let sides = [side(&difference.base.label, &base), side(&difference.new.label, &new)];
            pages.write(&Pair { layout: Layout::Change, sides }, &difference, &view)?;
        }
        if self.table.json {
            difference.methods.truncate(self.table.rows());
            let regressions = regressions.iter().map(|method| method.name.as_str()).collect();
            console::print_json(&Document { difference: &difference, regressions })?;
        } else {
            console::print_sheet(|sheet| sheet.difference(&difference, self.table.rows()))?;
        }
        let Some((worst, limit)) = regressions.first().zip(self.fail_above) else { return Ok(Exit::DONE) };
        let growth = worst.growth().unwrap_or_default();
        console::note(format_args!(
            "regression: {} grew by {growth:.1} points, more than --fail-above {limit}",
            worst.name
        ));
        Ok(Exit::REGRESSION)
    }

    fn base_selection(&self, common: &Selection) -> anyhow::Result<Selection> {
        let given = [("from", &self.base_from), ("to", &self.base_to)].into_iter();
        let settings: Vec<_> =
            given.filter_map(|(key, value)| Some(Setting::new(key, value.as_ref()?))).collect();
        let own = Options::from_settings(&settings)?.view.selection;
        let range = if settings.is_empty() { common } else { &own };
        Ok(Selection { from: range.from, to: range.to, ..common.clone() })
    }

    /// One side's runs. Times count from the ends of the whole side, and runs outside them are left out.
    fn load(&self, files: &[PathBuf], selection: &Selection) -> anyhow::Result<Vec<Recording>> {
        let has_range = selection.from.is_some() || selection.to.is_some();
        // This selects everything, but has the loader check that there are times to select by.
        let all =
            Selection { from: has_range.then_some(Moment::AfterStart(Nanos(0))), ..Selection::default() };
        let load = |path: &PathBuf| {
            let profile = self.input.load(std::slice::from_ref(path), &all)?;
            let recorded = profile.events.iter().map(|event| event.coverage.recorded).collect();
            Ok(Recording { label: path.display().to_string(), profile, event: EventId(0), recorded })
        };
        let mut side = files.iter().map(load).collect::<anyhow::Result<Vec<_>>>()?;
        let origins = || side.iter().map(|recording| &recording.profile.origin);
        let start = origins().map(|origin| origin.start.0).min().unwrap_or(0);
        let end = origins().map(|origin| origin.start.0.saturating_add(origin.duration.0)).max().unwrap_or(0);
        let resolve = |moment| match moment {
            Moment::AfterStart(span) => Moment::Absolute(Nanos(start.saturating_add(span.0))),
            Moment::BeforeEnd(span) => Moment::Absolute(Nanos(end.saturating_sub(span.0))),
            Moment::Absolute(_) => moment,
        };
        let selection = Selection {
            from: selection.from.map(resolve),
            to: selection.to.map(resolve),
            ..selection.clone()
        };
        for Recording { profile, .. } in &mut side {
            select(profile, &selection);
            for event in profile.events.iter_mut().filter(|_| has_range) {
                event.coverage.recorded = Some(selected_time(&profile.origin, event, &selection));
            }
        }
        // A side with nothing left is the comparison's to report.
        let has_samples = |recording: &Recording| !recording.profile.samples.is_empty();
        if has_range && side.iter().any(has_samples) {
            side.retain(has_samples);
        }
        Ok(side)
    }
}

fn runs(recordings: &[Recording]) -> Vec<Run<'_>> {
    recordings
        .iter()
        .map(|Recording { label, profile, event, .. }| Run { label, profile, event: *event })
        .collect()
}

/// Picks the first event that every file has samples of. Where there is none, each file gets its own
/// first, and the comparison says that they differ.
fn choose_event(recordings: &mut [Recording]) {
    let sampled = |profile: &Profile| -> Vec<(EventId, String)> {
        let events = profile.each_event().filter(|&(id, _)| profile.samples_of(id).next().is_some());
        events.map(|(id, event)| (id, event.name.clone())).collect()
    };
    let events: Vec<_> = recordings.iter().map(|recording| sampled(&recording.profile)).collect();
    let is_shared = |name: &&String| events.iter().all(|other| other.iter().any(|(_, other)| other == *name));
    let shared: Vec<&String> = events[0].iter().map(|(_, name)| name).filter(is_shared).collect();
    if let [first, others @ ..] = &shared[..]
        && !others.is_empty()
    {
        let others: Vec<&str> = others.iter().map(|name| name.as_str()).collect();
        console::note(format_args!(
            "comparing {first}; -e picks another of the files' events: {}",
            others.join(", ")
        ));
    }
    for (recording, events) in recordings.iter_mut().zip(&events) {
        let chosen = events.iter().find(|(_, name)| shared.first() == Some(&name)).or(events.first());
        recording.event = chosen.map(|&(id, _)| id).unwrap_or_default();
    }
}

/// The samples that were compared, as one profile of one event.
fn merged(recordings: Vec<Recording>, view: &View) -> Profile {
    let mut all = Profile::default();
    for Recording { mut profile, event, recorded, .. } in recordings {
        let hidden = hides_idle(&profile, event, view).then_some(ThreadState::Idle);
        profile.samples.retain(|sample| sample.event == event && Some(sample.state) != hidden);
        profile.samples.iter_mut().for_each(|sample| sample.event = EventId(0));
        profile.events = vec![profile.events.swap_remove(event.0.into())];
        profile.events[0].coverage.recorded = recorded[usize::from(event.0)];
        // A file that does not name its event was taken to hold the others'.
        if let Some(first) = all.events.first() {
            (profile.events[0].name, profile.events[0].kind, profile.events[0].unit) =
                (first.name.clone(), first.kind, first.unit);
        }
        merge(&mut all, profile);
    }
    all
}
