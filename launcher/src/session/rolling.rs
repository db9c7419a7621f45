//! `--last` and `--when` in the foreground. The launcher keeps the slices, so they outlast a JVM that is killed.

use jprof_profile::assemble::Assembler;
use jprof_profile::model::{Id, Incident, Sample};
use jprof_profile::options::Rolling;
use jprof_profile::rolling::{Recent, Ring, describe_firings, describe_plan};
use jprof_profile::wire::Record;

use super::Outcome;

/// The recent past of a foreground recording.
pub struct Slices {
    rolling: Rolling,
    ring: Ring,
    samples: u64,
    /// Whether any window has been handed out.
    has_output: bool,
    is_finished: bool,
}

impl Slices {
    pub fn new(rolling: Rolling) -> Slices {
        Slices { ring: Ring::new(&rolling), rolling, samples: 0, has_output: false, is_finished: false }
    }

    /// Takes a record, and gives a window if one is to be written now.
    ///
    /// The caller gives headers and batches to the assembler too, which thus reads the JVM's files while they exist.
    pub fn apply(&mut self, record: &Record, assembler: &mut Assembler) -> Option<Recent> {
        match record {
            Record::Incident => return self.ring.take_unwritten().inspect(|_| self.has_output = true),
            Record::WindowEnd => {
                let slice = assembler.take();
                let is_new = |it: &&Sample| {
                    slice.events.get(it.event.index()).is_some_and(|it| !it.kind.spec().is_snapshot)
                };
                self.samples = slice
                    .samples
                    .iter()
                    .filter(is_new)
                    .fold(self.samples, |sum, it| sum.saturating_add(it.count));
                assembler.keep_symbols_for(self.ring.count() + 1);
            }
            _ => {}
        }
        self.ring.apply(record.clone());
        None
    }

    /// The window that the end of the recording is to write, at the first call only.
    pub fn finish(&mut self, outcome: &Outcome) -> Option<Recent> {
        if std::mem::replace(&mut self.is_finished, true) {
            return None;
        } else if self.rolling.conditions.is_empty() {
            return self.ring.recent(Vec::new());
        }
        let header = self.ring.header()?;
        let mut incidents = header.firings.pending.clone();
        incidents.extend(outcome.sudden_death().map(|how| Incident {
            condition: "death".into(),
            time: header.offset.saturating_add(header.origin.duration),
            observed: format!("the JVM {how}"),
        }));
        self.has_output |= !incidents.is_empty();
        self.ring.recent(Some(incidents).filter(|incidents| !incidents.is_empty())?)
    }

    /// The samples of all the complete slices so far.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// What the recording does.
    pub fn plan(&self) -> String {
        describe_plan(&self.rolling)
    }

    /// How often the conditions have held, if there are any and the recording has begun.
    pub fn closing_remark(&self) -> Option<String> {
        let firings = describe_firings(&self.rolling, &self.ring.header()?.firings)?;
        Some(if self.has_output { firings } else { format!("{firings}, so nothing is written") })
    }
}
