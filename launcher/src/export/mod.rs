//! Sends each window to Pyroscope or an OpenTelemetry collector, without ever holding up the recording.

mod backlog;
mod endpoint;
mod environment;
mod feed;
mod flags;
mod forward;
mod labels;
mod limits;
mod payload;
mod protocol;
mod proxy;
mod queue;
mod sample_labels;

use std::sync::Arc;

use anyhow::bail;
use jprof_profile::analysis::figure;
use jprof_profile::options::Options;

pub use feed::Feed;
pub use flags::{CREDENTIAL_VARIABLES, ExportFlags};

use crate::console;
use crate::exit::usage;
use crate::target::{Jvm, Process};
use feed::Server;
use labels::Labels;

/// How jprof came to a JVM, which decides whose `OTEL_` settings win.
#[derive(Clone, Copy)]
pub enum Relation {
    /// jprof's were set for this recording, so they win.
    Attached,
    /// The JVM inherited jprof's, so any that differ were set for it, and they win.
    Started,
}

/// The servers of one recording; there may be none.
pub struct Exporter {
    servers: Arc<[Server]>,
    from_flags: Labels,
    from_environment: Labels,
    options: Options,
}

impl Exporter {
    /// Checks the flags and the environment. Nothing is sent, or even looked up, until there is a window.
    pub fn start(flags: &ExportFlags, options: &Options) -> anyhow::Result<Exporter> {
        let from_flags = flags.labels()?;
        let endpoints = flags.endpoints()?;
        if options.sampling.rolling.is_some() && !endpoints.is_empty() {
            return Err(usage(
                "--pyroscope and --otlp send all of a recording, and --last and --when keep only its recent past; use --loop",
            ));
        }
        let servers = endpoints.into_iter().map(Server::start).collect::<Result<Arc<[_]>, _>>()?;
        let from_environment = if servers.is_empty() { Labels::new() } else { environment::own_resource() };
        Ok(Exporter { servers, from_flags, from_environment, options: options.clone() })
    }

    /// Whether the servers take the place of the summary that a recording without outputs prints.
    pub fn is_only_output(&self, options: &Options) -> bool {
        !self.servers.is_empty()
            && options.destination.files.is_empty()
            && options.destination.format.is_none()
    }

    /// What takes one JVM's samples to the servers, if there are any.
    pub fn feed(&self, process: &Process, relation: Relation) -> Option<Feed> {
        self.servers.first()?;
        let of_jvm = Jvm::inspect_again(process).map(|jvm| environment::jvm_resource(&jvm));
        let (of_jvm, own) = (of_jvm.unwrap_or_default(), self.from_environment.clone());
        let labels = match relation {
            Relation::Attached => [self.from_flags.clone(), own, of_jvm],
            Relation::Started => [self.from_flags.clone(), of_jvm, own],
        };
        Some(Feed::new(self.servers.clone(), labels::merge(labels.concat()), &self.options))
    }

    /// Waits for as long as the servers keep taking windows, and fails if any window was not sent whole.
    pub fn finish(self) -> anyhow::Result<()> {
        self.servers.iter().for_each(|server| server.queue.close());
        let mut failures = Vec::new();
        for Server { queue, .. } in self.servers.iter() {
            let tally = queue.drain();
            let sent = figure::counted(tally.windows - tally.dropped, "window");
            let sent = format!("sent {sent} to {}", queue.server);
            match tally.dropped {
                0 => console::inform(sent),
                dropped => failures.push(format!("{sent} and dropped {dropped}: {}", tally.last_loss)),
            }
        }
        if !failures.is_empty() {
            bail!("{}; check the server, or add -f to keep a copy of each window", failures.join("; "));
        }
        Ok(())
    }
}
