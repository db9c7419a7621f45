//! Sends each window to Pyroscope or an OpenTelemetry collector, without ever holding up the recording.

mod endpoint;
mod flags;
mod payload;
mod queue;

use anyhow::bail;
use jprof_profile::analysis::figure;
use jprof_profile::model::Profile;
use jprof_profile::options::{Options, Selection, View};
use jprof_profile::transform;

pub use flags::{CREDENTIAL_VARIABLES, ExportFlags};

use crate::console;
use payload::Protocol;
use queue::Queue;

/// The servers of one recording; there may be none.
pub struct Exporter {
    servers: Vec<(Protocol, Queue)>,
    labels: Vec<(String, String)>,
    view: View,
}

impl Exporter {
    /// Checks the flags and the environment. Nothing is sent, or even looked up, until there is a window.
    pub fn start(flags: &ExportFlags, options: &Options) -> anyhow::Result<Exporter> {
        let (labels, mut servers) = (flags.labels()?, Vec::new());
        for endpoint in flags.endpoints()? {
            servers.push((endpoint.protocol, Queue::start(endpoint)?));
        }
        Ok(Exporter { servers, labels, view: options.view.clone() })
    }

    /// Whether the servers take the place of the summary that a recording without outputs prints.
    pub fn is_only_output(&self, options: &Options) -> bool {
        !self.servers.is_empty()
            && options.destination.files.is_empty()
            && options.destination.format.is_none()
    }

    /// Queues a window's selected samples for every server.
    pub fn send(&self, window: &Profile) {
        let selected = (!self.servers.is_empty() && self.view.selection != Selection::default()).then(|| {
            let mut selected = window.clone();
            transform::select(&mut selected, &self.view.selection);
            selected
        });
        for (protocol, queue) in &self.servers {
            queue.push(protocol.requests(selected.as_ref().unwrap_or(window), &self.view, &self.labels));
        }
    }

    /// Waits for as long as the servers keep taking windows, and fails if any window was not sent.
    pub fn finish(self) -> anyhow::Result<()> {
        self.servers.iter().for_each(|(_, queue)| queue.close());
        let mut failures = Vec::new();
        for (_, queue) in self.servers {
            let (server, tally) = (queue.server.clone(), queue.drain());
            let sent = format!("sent {} to {server}", figure::counted(tally.sent, "window"));
            match tally.dropped {
                0 => console::note(sent),
                dropped => failures.push(format!("{sent} and dropped {dropped}: {}", tally.last_failure)),
            }
        }
        if !failures.is_empty() {
            bail!("{}; check the server, or add -f to keep a copy of each window", failures.join("; "));
        }
        Ok(())
    }
}
