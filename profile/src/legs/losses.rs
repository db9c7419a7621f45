//! What a stopped recording has given up to stay small. Its totals are right all the same.

use serde::{Deserialize, Serialize};

use crate::analysis::figure;
use crate::model::Nanos;

/// The detail that is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    /// The span over which samples were added up.
    pub resolution: Option<Nanos>,
    /// Whether stalls and counters were reduced to their totals.
    pub timeline: bool,
    /// Whether samples may have lost their spans, labels and threads.
    pub context: bool,
    /// Whether stacks have lost their callers.
    pub callers: bool,
    /// How many spans and other markers were dropped.
    pub markers: u64,
    /// How many events were dropped, since a profile can have only so many.
    pub events: u64,
    /// Whether it had the JVM's own events, of `jfrsync`, which are not kept.
    pub jvm_events: bool,
}

impl Losses {
    /// A sentence that names them, if there are any.
    pub fn notes(&self) -> Vec<String> {
        let clauses = [
            self.resolution
                .map(|span| format!("its samples were added up over spans of {}", figure::time(span))),
            self.timeline.then(|| "only the totals of its stalls and counters were kept".into()),
            self.context.then(|| "samples may have lost their spans, labels and threads".into()),
            self.callers.then(|| "some stacks lost their callers".into()),
            (self.markers > 0).then(|| format!("it lost {}", figure::counted(self.markers, "span"))),
        ];
        let clauses =
            Some(clauses.into_iter().flatten().collect::<Vec<String>>()).filter(|it| !it.is_empty());
        let size = clauses.map(|clauses| {
            format!(
                "To keep the stopped recording small, {}; a higher --memlimit keeps more.",
                clauses.join(", and ")
            )
        });
        let events = (self.events > 0).then(|| {
            format!(
                "The samples of {} from before a resume found no room.",
                figure::counted(self.events, "event")
            )
        });
        let jvm = "The JVM's own events from before the stop are only in the JFR file that was written then.";
        size.into_iter().chain(events).chain(self.jvm_events.then(|| jvm.into())).collect()
    }
}
