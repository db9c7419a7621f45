//! speedscope's JSON: a sampled profile per event, or with `per_thread` per event and thread.

use std::cell::RefCell;
use std::io::{self, BufWriter, Write};

use indexmap::IndexSet;
use serde::{Serialize, Serializer};

use super::tables::{Group, Tables};
use crate::model::{Event, Id, Profile, Sample, Unit};
use crate::options::View;
use crate::transform::thread_root_name;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sampled<'a> {
    r#type: &'static str,
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Stacks<'a>,
    weights: Vec<u64>,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
}

/// The frames so far. One is a name and a file, so that the lines and overloads of a method are one box.
struct Frames<'a> {
    tables: Tables<'a>,
    numbered: IndexSet<[usize; 2]>,
}

/// Stacks that are spelled out only as they are written, since together they can be gigabytes.
struct Stacks<'a>(&'a RefCell<Frames<'a>>, Vec<Group>);

impl Serialize for Stacks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Frames { tables, numbered } = &mut *self.0.borrow_mut();
        serializer.collect_seq(self.1.iter().map(|&group| {
            let root_first = tables.locations_of(group).into_iter().rev();
            let entries =
                root_first.map(|number| tables.functions[tables.locations[number - 1].function - 1]);
            entries.map(|[name, _, file]| numbered.insert_full([name, file]).0).collect::<Vec<_>>()
        }))
    }
}

/// Writes every event, with its samples in the order of time.
pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let frames = RefCell::new(Frames { tables: Tables::new(profile, view), numbered: IndexSet::new() });
    let mut profiles = Vec::new();
    for (id, event) in profile.each_event() {
        let mut samples: Vec<&Sample> = profile.samples_of(id).collect();
        let thread = |sample: &Sample| view.per_thread.then_some(sample.thread);
        samples.sort_by_key(|sample| (thread(sample).map(Id::index), sample.time));
        for samples in samples.chunk_by(|left, right| thread(left) == thread(right)) {
            let root = thread(samples[0]).map(|thread| format!(" {}", thread_root_name(profile, thread)));
            profiles.push(sampled(event.name.clone() + &root.unwrap_or_default(), event, samples, &frames));
        }
        if samples.is_empty() {
            profiles.push(sampled(event.name.clone(), event, &[], &frames));
        }
    }
    let mut out = BufWriter::new(out);
    let name = serde_json::to_string(view.graph.title.as_ref().unwrap_or(&profile.origin.command))?;
    write!(out, r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","name":{name},"#)?;
    write!(out, r#""exporter":"jprof@{}","profiles":"#, env!("CARGO_PKG_VERSION"))?;
    serde_json::to_writer(&mut out, &profiles)?;
    out.write_all(br#","shared":{"frames":"#)?;
    let Frames { tables, numbered } = &*frames.borrow();
    let named =
        |&[name, file]: &[usize; 2]| Frame { name: &tables.strings[name], file: &tables.strings[file] };
    serde_json::to_writer(&mut out, &numbered.iter().map(named).collect::<Vec<_>>())?;
    out.write_all(b"}}\n")?;
    out.flush()
}

fn sampled<'a>(
    name: String,
    event: &Event,
    samples: &[&Sample],
    frames: &'a RefCell<Frames<'a>>,
) -> Sampled<'a> {
    let sum = |samples: &[&Sample]| samples.iter().map(|sample| sample.weight).fold(0, u64::saturating_add);
    let runs = samples.chunk_by(|left, right| left.stack == right.stack);
    let (groups, weights) = runs
        .map(|run| (Group { stack: run[0].stack, thread: Some(run[0].thread), state: None }, sum(run)))
        .unzip();
    let unit = match event.unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Count => "none",
    };
    Sampled {
        r#type: "sampled",
        name,
        unit,
        start_value: 0,
        end_value: sum(samples),
        samples: Stacks(frames, groups),
        weights,
    }
}
