//! Turns a command into the settings that make jprof do what async-profiler would.

use super::{Action, Command, Refusal, event_name};
use crate::options::{Format, SHORTEST_INTERVAL, Setting};

/// async-profiler's interval for `lock` and `nativelock`, in nanoseconds.
const LOCK_INTERVAL: u64 = 10_000;
/// That of `wall`, beside another event.
const WALL_INTERVAL: u64 = 50_000_000;
const TIMED_EVENTS: [&str; 5] = ["cpu", "cpu-clock", "ctimer", "itimer", "wall"];

/// A recording in jprof's terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Translation {
    /// What to record, and the file that gets it if there is one. `start` and `resume` are not among them.
    pub settings: Vec<Setting>,
    /// What to tell of the options that have no effect in this recording, a clause each.
    pub warnings: Vec<String>,
}

impl Command {
    /// The recording that `start` or `resume` asks for.
    pub fn recording(&self) -> Result<Translation, Refusal> {
        let is_jfr = self.format == Some(Format::Jfr);
        if self.added.len() + usize::from(self.event.is_some()) + usize::from(!self.traces.is_empty()) > 1
            && !is_jfr
        {
            return Err(Refusal::state("Only JFR output supports multiple events"));
        }
        if self.event.as_deref() == Some("wall") && self.added.contains_key("wall") {
            return Err(Refusal::state("Cannot start wall clock with the selected event"));
        }
        if is_jfr && self.file.is_none() {
            return Err(Refusal::state("Flight Recorder output file is not specified"));
        }
        let mut translation = Translation { settings: self.sampling.clone(), warnings: Vec::new() };
        self.translate_event(&mut translation);
        self.translate_added_events(&mut translation);
        self.translate_file(&mut translation);
        self.drop_idle_gates(&mut translation);
        Ok(translation)
    }

    /// The format and the view of `stop` or `dump`, without the file. Of the recording's own, only `threads` counts.
    ///
    /// Clients repeat a recording's options in every command, so those say nothing here.
    pub fn output(&self, begun: &[Setting]) -> Option<Vec<Setting>> {
        let format = match self.format? {
            Format::Jfr => return Some(vec![Setting::flag("jfr")]),
            Format::Text => self.rows.clone(),
            other => vec![Setting::flag(other.name())],
        };
        let threads = begun.iter().filter(|setting| setting.key == "threads").cloned().collect();
        Some([format, vec![Setting::flag("classic")], threads, self.view.clone()].concat())
    }

    /// Whether a JFR `stop` or `dump` only asks that the recording's own file be brought up to date.
    pub fn means_own_file(&self, begun: &[Setting]) -> bool {
        let is_own = |file: &String| begun.contains(&Setting::new("file", file));
        self.format == Some(Format::Jfr) && self.file.as_ref().is_none_or(is_own)
    }

    /// The setting that begins the recording.
    pub fn beginning(&self) -> Setting {
        Setting::flag(if self.action == Some(Action::Resume) { "resume" } else { "start" })
    }

    fn translate_event(&self, Translation { settings, warnings }: &mut Translation) {
        let is_default = self.added.is_empty() && self.traces.is_empty();
        let event = self.event.as_deref().or(is_default.then_some("cpu"));
        settings.extend(event.map(|name| Setting::new("event", event_name::translate(name))));
        settings.extend(self.switches.contains(&"all").then(|| Setting::flag("all")));
        match (event, self.interval) {
            (Some(name), Some(interval)) if TIMED_EVENTS.contains(&name) && interval < SHORTEST_INTERVAL => {
                warnings.push(format!("the interval of {name} is raised to {SHORTEST_INTERVAL} ns"));
                settings.push(Setting::new("interval", SHORTEST_INTERVAL.to_string()));
            }
            (Some(_), Some(interval)) => settings.push(Setting::new("interval", interval.to_string())),
            (None, Some(_)) => warnings.push(
                "option 'interval' is only for cpu, wall and perf events, as in async-profiler; write alloc=SIZE or lock=TIME"
                    .into(),
            ),
            (_, None) => {}
        }
        // async-profiler takes the stack of every call unless it is given a time.
        let timed = |it: &String| if it.contains(':') { it.clone() } else { format!("{it}:0") };
        settings.extend(self.traces.iter().map(|pattern| Setting::new("trace", timed(pattern))));
        if event.is_none() && self.added.is_empty() {
            settings.push(Setting::new("event", "trace"));
        }
    }

    fn translate_added_events(&self, Translation { settings, warnings }: &mut Translation) {
        for (&name, &given) in &self.added {
            let interval = match name {
                "wall" => Some(given.filter(|&it| it > 0).unwrap_or(WALL_INTERVAL).max(SHORTEST_INTERVAL)),
                "lock" | "nativelock" => Some(given.unwrap_or(LOCK_INTERVAL)),
                _ => given.filter(|&bytes| bytes > 0),
            };
            settings.push(Setting { key: name.into(), value: interval.map(|it| it.to_string()) });
        }
        for (switch, event) in [("live", "alloc"), ("nofree", "nativemem")] {
            match (self.switches.contains(&switch), self.added.contains_key(event)) {
                // A JFR file has the allocations as well as their survivors.
                (true, true) if switch == "live" && self.format == Some(Format::Jfr) => {
                    settings.push(Setting::new("optional", "live"))
                }
                (true, true) => settings.push(Setting::flag(switch)),
                (true, false) => warnings.push(format!("option '{switch}' does nothing without {event}")),
                (false, _) => {}
            }
        }
    }

    /// async-profiler takes these in any recording, and jprof refuses them where they have no effect.
    fn drop_idle_gates(&self, Translation { settings, warnings }: &mut Translation) {
        let has_wall = self.event.as_deref() == Some("wall") || self.added.contains_key("wall");
        let has_windows = settings.iter().any(|setting| ["begin", "end"].contains(&&*setting.key));
        settings.retain(|Setting { key, .. }| {
            let lacking = match key.as_str() {
                "filter" | "ithread" | "xthread" if !has_wall => "wall",
                "nostop" if !has_windows => "begin or end",
                _ => return true,
            };
            warnings.push(format!("option '{key}' does nothing without {lacking}"));
            false
        });
    }

    fn translate_file(&self, Translation { settings, warnings }: &mut Translation) {
        let is_looping = settings.iter().any(|setting| setting.key == "loop");
        let (threads, others): (Vec<_>, Vec<_>) =
            self.view.iter().cloned().partition(|it| it.key == "threads");
        settings.extend(threads);
        if let Some(file) = &self.file {
            settings.push(Setting::new("file", file));
            settings.extend(self.output(&[]).into_iter().flatten().filter(|it| it.key != "threads"));
            settings.extend(is_looping.then(|| Setting::flag("overwrite")));
        }
        if self.format == Some(Format::Jfr) {
            settings.push(Setting::flag("inplace"));
            settings.extend(self.jfr.clone());
            let filters = others.iter().filter(|it| ["include", "exclude"].contains(&&*it.key));
            warnings.extend(
                filters.map(|it| format!("option '{}' is not for JFR, which gets every sample", it.key)),
            );
        } else {
            warnings.extend(self.jfr.iter().map(|it| format!("option '{}' is only for JFR", it.key)));
        }
    }
}
