//! Turns recordings into a diagnosis, and writes them where `-f` says.

use std::cmp::Reverse;

use jprof_profile::analysis::diagnosis::{Diagnosis, Subject};
use jprof_profile::bounded::{Scratch, SpooledProfile};
use jprof_profile::model::{Coverage, Event, EventKind, Parts, Profile};
use jprof_profile::options::{Destination, Options, View};
use jprof_profile::output::Outputs;
use jprof_profile::transform::{self, Selected};

use super::plan::Plan;
use crate::console;

/// A JVM's recording under a plan: without the events that could not start, and with the plan's notes, which a kept
/// file thus has too.
pub fn completed(mut profile: Profile, plan: &Plan) -> SpooledProfile {
    let has_started = |event: &Event| event.coverage.engine != Coverage::NO_ENGINE;
    let mut kept = Vec::from_iter((0..profile.events.len()).filter(|&it| has_started(&profile.events[it])));
    // The notes on why none has started need an event to carry them.
    kept.extend((kept.is_empty() && !profile.events.is_empty()).then_some(0));
    if let Some(&first) = kept.first() {
        profile.events[first].coverage.notes.extend(plan.notes.iter().cloned());
    }
    let mut profile = profile.into();
    transform::keep_events(&mut profile, kept);
    profile
}

/// The rules' verdict, with the recording's notes on what it lacks.
pub fn diagnose(profile: &mut SpooledProfile, view: &View, subject: &Subject) -> anyhow::Result<Diagnosis> {
    let mut window = Selected::new(profile, &view.selection)?;
    window.set_scratch(Scratch::in_directory(None));
    let mut diagnosis = Diagnosis::of(&window, view, subject)?;
    let notes = window.each_event().flat_map(|(_, event)| &event.coverage.notes);
    for note in notes.filter(|note| note.starts_with(Coverage::NOT_RECORDED)) {
        if !diagnosis.notes.contains(note) {
            diagnosis.notes.push(note.clone());
        }
    }
    Ok(diagnosis)
}

/// Warns of a selection that finds nothing.
pub fn check_selection(profile: &mut SpooledProfile, view: &View) -> anyhow::Result<()> {
    if view.selection != Default::default() {
        Selected::new(profile, &view.selection)?.selection_warnings()?.into_iter().for_each(console::warn);
    }
    Ok(())
}

/// Checks, before anything is recorded, that the files can be written.
pub fn check_files(destination: &Destination, plan: &Plan, pid: u32) -> anyhow::Result<()> {
    let events = Options::from_settings(&plan.settings)?.destination.events;
    if !destination.files.is_empty() {
        Outputs::open(&Destination { events, ..destination.clone() }, pid)?;
    }
    Ok(())
}

/// Writes a recording to these files. A page or a summary leads with its diagnosis.
pub fn keep(
    profile: &mut SpooledProfile,
    diagnosis: &Diagnosis,
    files: &[String],
    view: &View,
    is_only_copy: bool,
) -> anyhow::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let mut destination = Destination { files: files.to_vec(), ..Destination::default() };
    destination.expect(profile.events());
    // A file that is refused now must not cost the others, nor the rescue of the recording.
    let (outputs, _) = Outputs::open_despite_refusals(&destination, profile.origin().pid)?;
    let mut outputs = if is_only_copy { outputs } else { outputs.without_rescue() };
    outputs.lead_with(diagnosis.clone());
    let written = outputs.write_parts(profile, view);
    outputs.take_warnings().iter().for_each(console::warn);
    written?.iter().for_each(|path| console::note(format_args!("wrote {}", path.display())));
    Ok(())
}

/// Puts the JVM that used the most CPU first.
pub fn sort_by_work(profiles: &mut [Profile]) {
    let cpu = |profile: &Profile| {
        profile.events.iter().find(|event| event.kind == EventKind::Cpu).and_then(|it| it.coverage.used_cpu)
    };
    profiles.sort_by_key(|profile| Reverse((cpu(profile), profile.origin.duration)));
}

/// One diagnosis for a command's JVMs: that of the first, and after its findings those of the others, each with its JVM.
pub fn combined(each: Vec<Diagnosis>) -> Diagnosis {
    let name =
        |it: &Diagnosis| format!("{} (pid {})", it.origin.main_name().unwrap_or("java"), it.origin.pid);
    let (count, mut each) = (each.len(), each.into_iter());
    let mut lead = each.next().unwrap_or_default();
    for other in each {
        let name = name(&other);
        for mut finding in other.findings {
            finding.text = format!("In {name}: {}", finding.text);
            lead.findings.push(finding);
        }
    }
    if count > 1 {
        lead.notes.push(format!(
            "The command ran {count} JVMs, and each was diagnosed apart. What names no JVM is about {}, which used the \
             most CPU.",
            name(&lead)
        ));
    }
    lead
}

#[cfg(test)]
mod tests {
    use jprof_profile::analysis::diagnosis::{Cause, Finding, Proof};
    use jprof_profile::model::Origin;

    use super::*;

    fn diagnosis(command: &str, pid: u32, percent: f64) -> Diagnosis {
        let finding = Finding {
            cause: Cause::Cpu,
            method: None,
            stack: Vec::new(),
            percent,
            error: None,
            text: "It is hot.".into(),
            next: String::new(),
            lines: Vec::new(),
            own: Vec::new(),
            proof: Proof::Timeline,
        };
        let origin = Origin { command: command.into(), pid, ..Origin::default() };
        Diagnosis { origin, findings: vec![finding], ..Diagnosis::default() }
    }

    #[test]
    fn the_findings_of_lesser_jvms_come_later_and_name_theirs() {
        let all = combined(vec![diagnosis("Worker", 7, 40.0), diagnosis("Wrapper", 5, 90.0)]);
        let texts = Vec::from_iter(all.findings.iter().map(|it| it.text.as_str()));
        assert_eq!(texts, ["It is hot.", "In Wrapper (pid 5): It is hot."]);
        assert!(all.origin.pid == 7 && all.notes[0].contains("about Worker (pid 7)"), "{all:?}");
        assert_eq!(combined(vec![diagnosis("Worker", 7, 40.0)]), diagnosis("Worker", 7, 40.0));
    }
}
