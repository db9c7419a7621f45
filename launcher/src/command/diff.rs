//! `jprof diff`: what changed between recordings, beyond sampling noise.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use jprof_profile::analysis::{Change, Comparison, Difference, DifferenceError, Drawn};
use jprof_profile::bounded::Scratch;
use jprof_profile::formats::flamegraph::{Layout, Pair, Side};
use jprof_profile::model::EventId;
use jprof_profile::options::{Options, Selection, Setting, View};
use jprof_profile::transform::{Selected, decimals_of, raise_decimals};
use serde::Serialize;

use crate::comparison_page::ComparisonPages;
use crate::console;
use crate::exit::{Exit, usage};
use crate::flags::{GraphFlags, NameFlags, SelectionFlags, TableFlags};
use crate::input::{InputFlags, Inputs, Range};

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

/// One side's files.
struct Runs<'a> {
    inputs: Inputs<'a>,
    files: Vec<usize>,
    /// The view under the side's own range of time.
    view: View,
}

/// What a pass over both sides has found.
struct Compared {
    difference: Result<Difference, DifferenceError>,
    /// The sides for the page, if one is asked for.
    drawn: [Drawn; 2],
    /// The name of the event that was compared in each file that has it.
    event: Option<String>,
    /// The events that every file has, and that both sides have samples of.
    shared: Vec<String>,
    /// The most decimal places that any file's counts have. Files with fewer must be read again.
    decimals: u8,
    /// Of the first file in which the selection finds nothing.
    remarks: Vec<String>,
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
        let open = |files, selection| -> anyhow::Result<Runs> {
            let mut inputs = self.input.open(files, Scratch::in_directory(None))?;
            let Range { files, selection, .. } = inputs.range(selection)?;
            Ok(Runs { inputs, files, view: View { selection, ..view.clone() } })
        };
        let mut sides = [open(base, &base_selection)?, open(new, &view.selection)?];
        // The first file's first event is nearly always the one to compare, so one pass does.
        let mut compared = compare(&mut sides, None, 0, !pages.is_empty())?;
        sides.iter().try_for_each(|side| side.inputs.check_flags())?;
        if let [first, others @ ..] = &compared.shared.clone()[..] {
            if !others.is_empty() {
                let others = others.join(", ");
                console::note(format_args!(
                    "comparing {first}; -e picks another of the files' events: {others}"
                ));
            }
            if compared.event.as_ref() != Some(first) || compared.decimals > 0 {
                let decimals = compared.decimals;
                drop(compared);
                compared = compare(&mut sides, Some(first.clone()), decimals, !pages.is_empty())?;
            }
        }
        // A remark adds to the error only where it lists the spans or the labels that there are.
        let lists_choices = view.selection.goes_by_spans() || !view.selection.labels.is_empty();
        if compared.difference.is_err() && lists_choices || view.selection.by.is_some() {
            compared.remarks.iter().for_each(console::warn);
        }
        let mut difference = compared.difference?;
        // Each side says how much of its time was selected.
        (view.selection.from, view.selection.to) = (None, None);

        let is_regression = |method: &&Change| method.is_regression(self.fail_above.unwrap_or(0.0));
        let regressions = difference.methods.iter().filter(is_regression);
        let regressions: Vec<(String, f64)> =
            regressions.map(|method| (method.name.clone(), method.growth().unwrap_or_default())).collect();
        if !pages.is_empty() {
            let [base, new] = compared.drawn.map(Drawn::finish);
            let side = |title, profile| Side { title, profile, event: EventId(0) };
            let sides = [side(&difference.base.label, &base), side(&difference.new.label, &new)];
            pages.write(&Pair { layout: Layout::Change, sides }, &difference, &view)?;
        }
        if self.table.json {
            difference.methods.truncate(self.table.rows());
            let regressions = regressions.iter().map(|(name, _)| name.as_str()).collect();
            console::print_json(&Document { difference: &difference, regressions })?;
        } else {
            console::print_sheet(|sheet| sheet.difference(&difference, self.table.rows()))?;
        }
        let Some(((worst, growth), limit)) = regressions.first().zip(self.fail_above) else {
            return Ok(Exit::DONE);
        };
        console::note(format_args!(
            "regression: {worst} grew by {growth:.1} points, more than --fail-above {limit}"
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
}

/// Reads each file once. One that lacks `event` gives its own first, and the comparison says that they differ.
fn compare(
    sides: &mut [Runs; 2],
    mut event: Option<String>,
    mut decimals: u8,
    draws: bool,
) -> anyhow::Result<Compared> {
    let (mut comparison, mut drawn) = (Ok(Comparison::new(&sides[1].view)), <[Drawn; 2]>::default());
    let (mut shared, mut sampled) = (None::<Vec<String>>, <[BTreeSet<String>; 2]>::default());
    let mut remarks = Vec::new();
    for (side, Runs { inputs, files, view }) in sides.iter_mut().enumerate() {
        for &file in files.iter() {
            let label = inputs.path(file).display().to_string();
            inputs.with(file, |profile| {
                raise_decimals(profile, decimals);
                decimals = decimals.max(decimals_of(&profile.current.events));
                let mut window = Selected::new(profile, &view.selection)?;
                window.set_scratch(Scratch::in_directory(None));
                let names = || window.each_event().map(|(id, event)| (id, &event.name));
                let with_samples = || names().filter(|&(id, _)| window.has_samples(id));
                let first = with_samples().next();
                if remarks.is_empty() {
                    remarks =
                        window.selection_warnings()?.iter().map(|text| format!("{label}: {text}")).collect();
                }
                if let Some((_, name)) = first {
                    event.get_or_insert_with(|| name.clone());
                    let shared =
                        shared.get_or_insert_with(|| names().map(|(_, name)| name.clone()).collect());
                    shared.retain(|known| names().any(|(_, name)| name == known));
                    sampled[side].extend(with_samples().map(|(_, name)| name.clone()));
                }
                let chosen = names().find(|&(_, name)| Some(name) == event.as_ref()).or(first);
                let id = chosen.map(|(id, _)| id).unwrap_or_default();
                if let Ok(so_far) = &mut comparison
                    && let Err(error) = so_far.add(side, &label, &window, id, view)
                {
                    comparison = Err(error);
                }
                if draws && window.has_samples(id) {
                    drawn[side].add(&window, id, view)?;
                }
                Ok(())
            })?;
        }
    }
    let mut shared = shared.unwrap_or_default();
    shared.retain(|name| sampled.iter().all(|side| side.contains(name)));
    Ok(Compared {
        difference: comparison.and_then(Comparison::finish),
        drawn,
        event,
        shared,
        decimals,
        remarks,
    })
}
