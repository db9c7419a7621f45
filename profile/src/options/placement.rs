//! The options about where a sampled thread ran: its processor, and its scheduling policy.

use super::{EventRequest, OptionError, Setting};
use crate::model::EventKind;

/// The sampler reads 12 bits of a processor's number.
const PROCESSORS: u16 = 1 << 12;

/// `--target-cpu`, `--record-cpu` and `--sched`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Placement {
    /// The only processor on which `cpu` and perf events are sampled.
    pub target: Option<u16>,
    /// Whether their samples say which processor they are from.
    pub shows_processor: bool,
    /// Whether every sample says which scheduling policy its thread has.
    pub shows_policy: bool,
}

impl Placement {
    /// Whether the samples of such an event are taken on a processor.
    pub fn applies_to(kind: EventKind) -> bool {
        matches!(kind, EventKind::Cpu | EventKind::PerfEvent)
    }

    /// Takes a setting, and says whether it was one of these.
    pub(super) fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        match setting.key.as_str() {
            "target-cpu" => {
                let text = setting.text()?;
                let bad = || OptionError(format!("bad processor '{text}'; give its number, from 0"));
                self.target = Some(text.parse().ok().filter(|&number| number < PROCESSORS).ok_or_else(bad)?);
            }
            "record-cpu" => self.shows_processor = setting.switch()?,
            "sched" => self.shows_policy = setting.switch()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Refuses an option that none of the events could honour.
    pub(super) fn check(&self, events: &[EventRequest]) -> Result<(), OptionError> {
        let native = events.iter().map(|it| it.as_native_function().unwrap_or_else(|| it.clone()));
        self.check_settled(&native.collect::<Vec<_>>())
    }

    /// The same, once it is known which of them are native functions.
    pub fn check_settled(&self, events: &[EventRequest]) -> Result<(), OptionError> {
        let applies = |it: &EventRequest| Placement::applies_to(it.event.kind);
        let given = [("target-cpu", self.target.is_some()), ("record-cpu", self.shows_processor)];
        match given.iter().find(|(_, is_given)| *is_given && !events.iter().any(applies)) {
            Some((option, _)) => {
                Err(OptionError(format!("{option} is only supported with cpu and perf events; add -e cpu")))
            }
            None => Ok(()),
        }
    }
}
