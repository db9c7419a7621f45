//! `jprof load`: load any agent into a JVM.

use std::path::Path;

use anyhow::{Context, bail};
use clap::{Args, ValueHint};

use crate::exit::Exit;
use crate::{attach, console};

/// Load a native or Java agent into a JVM, also in a container or as another user
#[derive(Args)]
#[command(after_help = "Unlike asprof's, it takes no true or false after LIBRARY.\n\n\
                        Examples:\n  jprof load 4121 /opt/agents/libcounter.so out=/tmp/counts\n  \
                        jprof load MyService agent.jar verbose")]
pub struct Load {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    /// A library or a jar, by its path as the JVM sees it; or a name, as for -agentlib
    #[arg(value_hint = ValueHint::FilePath)]
    library: String,
    /// The agent's options
    #[arg(allow_hyphen_values = true)]
    options: Option<String>,
}

impl Load {
    /// Returns once the agent's entry point has.
    pub fn run(self) -> anyhow::Result<Exit> {
        let jvm = attach::find(&self.target)?;
        let (reply, pid) = (attach::operate(&jvm, "load", &self.arguments()?)?, jvm.process.pid);
        let (status, message, library) = (reply.status, reply.message()?, &self.library);
        match attach::load_result(status, &message) {
            0 => console::inform(format_args!("JVM {pid} has loaded {library}")),
            result if status == 0 && message.trim_end().ends_with(&result.to_string()) => {
                bail!("{library} returned {result} in JVM {pid}; the JVM's own output may have the cause")
            }
            _ if message.trim().is_empty() => {
                bail!(
                    "JVM {pid} could not load {library}; check that its user can read that path, under its root"
                )
            }
            _ => bail!("JVM {pid} could not load {library}: {}", message.trim()),
        }
        Ok(Exit::DONE)
    }

    /// The library, whether that is a path, and its options. A jar is an option of the JDK's agent `instrument`.
    fn arguments(&self) -> anyhow::Result<[String; 3]> {
        let (name, options) = (&self.library, self.options.clone());
        if !(name.contains('/') || name.ends_with(".so") || name.ends_with(".jar")) {
            return Ok([name.clone(), "false".into(), options.unwrap_or_default()]);
        }
        // The JVM has another working directory.
        let path = std::path::absolute(name).ok().as_deref().and_then(Path::to_str).map(String::from);
        let path =
            path.with_context(|| format!("cannot name the current directory; make {name} absolute"))?;
        Ok(match options {
            _ if !name.ends_with(".jar") => [path, "true".into(), options.unwrap_or_default()],
            Some(options) => ["instrument".into(), "false".into(), format!("{path}={options}")],
            None => ["instrument".into(), "false".into(), path],
        })
    }
}
