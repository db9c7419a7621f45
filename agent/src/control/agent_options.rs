//! Checks the options that the agent is given with no launcher: by `-agentpath`, `jcmd` or the Java API.

use jprof_profile::options::{Options, Setting};

use super::files;

/// Refuses options that are mistyped, or that would do nothing. What the machine refuses is not found here.
pub fn check(settings: &[Setting]) -> Result<Options, String> {
    let options = Options::from_settings(settings).map_err(|error| error.0)?;
    match settings.iter().find(|setting| setting.key != "connect") {
        Some(other) if options.connect.is_some() => Err(format!("option '{}' cannot be given with connect", other.key)),
        Some(other) if !options.start => Err(format!("option '{}' does nothing without start; add start", other.key)),
        _ if options.destination.files.is_empty() && options.destination.format.is_some() => {
            Err("a format needs a file, because the agent never writes to the application's output; add file=NAME".into())
        }
        _ => files::check(&options).map(|()| options),
    }
}
