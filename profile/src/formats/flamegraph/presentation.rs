//! What the browser needs besides the profile: names, the view's options, and the results of analysis.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::facts::{ThreadFacts, frame_facts};
use super::findings::{ShownDiagnosis, warnings_beside};
use super::write::Encoder;
use super::{Layout, Pair, Side};
use crate::analysis::application::Application;
use crate::analysis::diagnosis::Diagnosis;
use crate::analysis::figure::{amount, counted, percent, time};
use crate::analysis::{
    self, Change, Consumer, Difference, MIN_TOTAL, Resident, Retained, Shift, Stalls, Trust, hidden_state,
};
use crate::formats::text::describe_origin;
use crate::model::{Event, EventKind, EventSpec, FrameId, Nanos, Unit};
use crate::options::{DEFAULT_PERCENTILE, NameStyle, View};
use crate::transform::{Selected, drawn_name, name_key, printable, thread_root_name};

/// The most paths from GC roots that the page lists.
const MAX_PATHS: usize = 50;

/// The `Settings` of `page/recording.js`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Presentation {
    title: String,
    /// What was profiled, in phrases.
    subjects: Vec<String>,
    /// The names of frames and threads, sorted, which is also the order of a graph's boxes.
    labels: Vec<String>,
    frame_labels: Vec<usize>,
    thread_labels: Vec<usize>,
    frame_facts: Vec<u16>,
    thread_facts: Vec<ThreadFacts>,
    reverse: bool,
    icicle: bool,
    opens_tree: bool,
    classic: bool,
    min_width: f64,
    per_thread: bool,
    total: bool,
    enough_samples: u64,
    min_total: f64,
    slow_percentile: f64,
    /// The row of the table of kinds for each event.
    kinds: Vec<&'static EventSpec>,
    events: Vec<EventNotes>,
    jvm: Option<JvmNotes>,
    memory: Option<MemoryNotes>,
    comparison: Option<Comparison>,
    diagnosis: Option<ShownDiagnosis>,
}

/// What held the JVM up.
#[derive(Serialize)]
struct JvmNotes {
    facts: Vec<String>,
    warnings: Vec<String>,
}

/// The resident size.
#[derive(Serialize)]
struct MemoryNotes {
    facts: Vec<String>,
    verdict: String,
    rows: Vec<[String; 4]>,
}

/// An event's trust summary, and how it opens.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct EventNotes {
    facts: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
    hide_idle: bool,
    mostly_idle: bool,
    recorded: Option<Nanos>,
    /// Each [`Consumer`]'s name, and whether it is shown when it has no samples. Empty if the event has no split.
    split: Vec<(&'static str, bool)>,
    retained: Vec<HeldBy>,
}

/// A path from a GC root, in words.
#[derive(Serialize)]
struct HeldBy {
    /// Its growth, bytes and age.
    figures: [String; 3],
    /// Each step, without packages and with them.
    steps: Vec<(String, String)>,
    objects: String,
}

impl HeldBy {
    /// The first paths, and always the bytes that have none.
    fn leading(paths: &[Retained]) -> Vec<HeldBy> {
        let shown = paths.iter().enumerate().filter(|(at, it)| *at < MAX_PATHS || it.path.is_empty());
        let in_words = |(_, it): (_, &Retained)| HeldBy {
            figures: [it.describe_growth(), amount(it.bytes, Unit::Bytes), time(it.age_ns)],
            steps: readable(it.short_steps()).into_iter().zip(readable(&it.path)).collect(),
            objects: printable(&it.describe_objects()).into_owned(),
        };
        shown.map(in_words).collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Comparison {
    side_by_side: bool,
    titles: [String; 2],
    summary: String,
    warnings: Vec<String>,
    /// The methods that changed beyond noise.
    changes: Vec<Changed>,
    /// Every method, with the errors of its changes of self and of total.
    errors: Vec<(String, f32, f32)>,
}

#[derive(Serialize)]
struct Changed {
    name: String,
    own: Shift,
    total: Shift,
}

pub(super) fn title_of_profile(window: &Selected, view: &View) -> String {
    let names: Vec<&str> = window.events.iter().map(|event| event.name.as_str()).collect();
    let default =
        if names.is_empty() { "Profile".to_owned() } else { format!("Profile: {}", names.join(", ")) };
    printable(view.graph.title.as_ref().unwrap_or(&default)).into_owned()
}

pub(super) fn title_of_pair(pair: &Pair, view: &View) -> String {
    let default = format!("{} → {}", pair.sides[0].title, pair.sides[1].title);
    printable(view.graph.title.as_ref().unwrap_or(&default)).into_owned()
}

impl Presentation {
    pub fn of_profile(
        encoder: &Encoder,
        retained: &[Retained],
        diagnosis: Option<&Diagnosis>,
        view: &View,
    ) -> Presentation {
        let window = encoder.window;
        let notes = |(id, event): (_, &Event)| {
            let (trust, recorded) = (Trust::of_window(window, id), event.coverage.recorded);
            let consumers = Consumer::ALL.into_iter().filter(|_| event.kind.spec().has_split());
            EventNotes {
                split: consumers.map(|consumer| (consumer.name(), consumer.is_seen_by(&trust))).collect(),
                hide_idle: hidden_state(event, view).is_some(),
                mostly_idle: trust.is_mostly_idle,
                recorded,
                retained: HeldBy::leading(if event.kind == EventKind::Live { retained } else { &[] }),
                ..EventNotes::of(trust)
            }
        };
        let style = view.shown_names();
        Presentation {
            subjects: readable(describe_origin(&window.origin)),
            events: window.each_event().map(notes).collect(),
            jvm: Stalls::of_window(window).map(|it| JvmNotes {
                facts: readable(it.facts()),
                warnings: readable(warnings_beside(&it, diagnosis)),
            }),
            diagnosis: diagnosis.map(|it| ShownDiagnosis::of(it, encoder, style)),
            memory: Resident::of_window(window).map(|it| MemoryNotes {
                facts: it.facts(),
                rows: it.rows(),
                verdict: it.verdict,
            }),
            ..Presentation::new(encoder, title_of_profile(window, view), style, view)
        }
    }

    pub fn of_pair(encoder: &Encoder, pair: &Pair, difference: &Difference, view: &View) -> Presentation {
        let titles = pair.sides.map(|side| printable(side.title).into_owned());
        let page = Presentation::new(encoder, title_of_pair(pair, view), difference.names, view);
        let name = |change: &Change| printable(&change.name).into_owned();
        let changes: Vec<Changed> = (difference.methods.iter())
            .filter(|change| change.own.significant || change.total.significant)
            .map(|change| Changed { name: name(change), own: change.own, total: change.total })
            .collect();
        let errors = (difference.methods.iter())
            .map(|change| (name(change), change.own.error as f32, change.total.error as f32))
            .collect();
        let side_by_side = pair.layout == Layout::SideBySide;
        let summary = match (side_by_side, changes.len() as u64) {
            (_, 0) => "No method's share differs by more than sampling noise.".to_owned(),
            (false, changed) => {
                format!("{} changed by more than sampling noise.", counted(changed, "method"))
            }
            (true, changed) => format!(
                "The samplers disagree on {} of self time, and on {} by more than sampling noise.",
                percent(difference.disagreement),
                counted(changed, "method")
            ),
        };
        let origins = pair.sides.map(|side| describe_origin(&side.profile.origin));
        let shared = origins[0].clone().filter(|_| origins[0] == origins[1]);
        let events = [(0, &difference.base), (1, &difference.new)].map(|(side, totals)| {
            let Side { profile, event, .. } = pair.sides[side];
            let mut trust = Trust::of(profile, event);
            // Samplers are compared on a part of their samples, which cannot be held against the CPU time used.
            trust.used_cpu_ns = trust.used_cpu_ns.filter(|_| !side_by_side);
            let mut notes = EventNotes::of(trust);
            let origin = origins[side].clone().filter(|_| shared.is_none());
            notes
                .facts
                .splice(..0, readable([describe_totals(totals, difference.unit)].into_iter().chain(origin)));
            notes
        });
        let warnings = readable(&difference.warnings);
        Presentation {
            subjects: readable([difference.event.clone()].into_iter().chain(shared)),
            events: events.into(),
            comparison: Some(Comparison { side_by_side, titles, summary, warnings, changes, errors }),
            ..page
        }
    }

    fn new(encoder: &Encoder, title: String, style: NameStyle, view: &View) -> Presentation {
        let profile = encoder.profile();
        // A function's frames mostly differ only in their lines, so each name and role is made once.
        let (mut distinct, mut known) = (Vec::new(), FxHashMap::default());
        let position = |&id: &FrameId| {
            *known.entry(name_key(profile, id, style)).or_insert_with(|| {
                distinct.push(id);
                distinct.len() as u32 - 1
            })
        };
        let positions: Vec<u32> = encoder.frames().iter().map(position).collect();
        drop(known);
        let frames = distinct.iter().map(|&frame| drawn_name(profile, frame, style));
        let threads = encoder.threads().iter().map(|&thread| thread_root_name(profile, thread));
        let (labels, mut numbers) = sorted_labels(frames.chain(threads));
        let application = Application::of(&encoder.window.origin);
        let facts: Vec<u16> = distinct.iter().map(|&it| frame_facts(&application, profile, it)).collect();
        Presentation {
            title,
            subjects: Vec::new(),
            labels,
            thread_labels: numbers.split_off(distinct.len()),
            frame_labels: positions.iter().map(|&at| numbers[at as usize]).collect(),
            frame_facts: positions.iter().map(|&at| facts[at as usize]).collect(),
            thread_facts: encoder.threads().iter().map(|&thread| ThreadFacts::of(profile, thread)).collect(),
            reverse: view.graph.reverse,
            icicle: view.graph.is_icicle(),
            opens_tree: view.graph.opens_tree,
            classic: view.is_classic,
            min_width: view.graph.min_width,
            per_thread: view.per_thread,
            total: view.total,
            enough_samples: analysis::ENOUGH_SAMPLES,
            min_total: MIN_TOTAL,
            slow_percentile: view.slow.unwrap_or(DEFAULT_PERCENTILE),
            kinds: encoder.window.events.iter().map(|event| event.kind.spec()).collect(),
            events: Vec::new(),
            jvm: None,
            memory: None,
            comparison: None,
            diagnosis: None,
        }
    }
}

impl EventNotes {
    fn of(trust: Trust) -> EventNotes {
        EventNotes {
            facts: readable(trust.facts()),
            warnings: readable(trust.warnings),
            notes: readable(trust.notes),
            ..EventNotes::default()
        }
    }
}

fn readable(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    texts.into_iter().map(|text| printable(text.as_ref()).into_owned()).collect()
}

fn describe_totals(side: &analysis::Side, unit: Unit) -> String {
    let parts = [
        (side.runs > 1).then(|| counted(side.runs as u64, "run")),
        (side.duration_ns != Nanos(0)).then(|| time(side.duration_ns)),
        Some(counted(side.samples, "sample")),
        (unit != Unit::Count).then(|| format!("{} in all", amount(side.weight, unit))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// The distinct names in order, and where each of the given names is among them.
fn sorted_labels(names: impl Iterator<Item = String>) -> (Vec<String>, Vec<usize>) {
    let mut seen = FxHashMap::default();
    let mut number = |name: String| {
        let next = seen.len();
        *seen.entry(printable(&name).into_owned()).or_insert(next)
    };
    let numbers: Vec<usize> = names.map(&mut number).collect();
    let mut sorted: Vec<(String, usize)> = seen.into_iter().collect();
    sorted.sort_unstable();
    let mut ranks = vec![0; sorted.len()];
    for (rank, (_, number)) in sorted.iter().enumerate() {
        ranks[*number] = rank;
    }
    (
        sorted.into_iter().map(|(name, _)| name).collect(),
        numbers.into_iter().map(|number| ranks[number]).collect(),
    )
}
