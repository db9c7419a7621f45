//! `jprof ps`: the JVMs here.

use clap::Args;
use jprof_profile::transform::printable;

use crate::exit::Exit;
use crate::target::Runtime;
use crate::{console, target};

/// List the JVMs here, those in containers too
#[derive(Args)]
pub struct Ps {}

impl Ps {
    /// Prints a line for each JVM, and touches none.
    pub fn run(self) -> anyhow::Result<Exit> {
        let mut text = format!("{:>7}  {:<10}  {:<12}  MAIN\n", "PID", "USER", "VERSION");
        for jvm in target::all()? {
            let process = &jvm.process;
            let main = Some(jvm.arguments.main.clone())
                .filter(|main| !main.is_empty())
                .unwrap_or_else(|| process.name());
            let remark = match jvm.runtime {
                Runtime::OpenJ9 => "  (OpenJ9)",
                Runtime::Hidden => "  (needs sudo)",
                _ if jvm.is_attach_disabled() => "  (attach disabled)",
                _ if !process.shares_files() => "  (container)",
                _ => "",
            };
            let version = jvm.version().unwrap_or_else(|| "?".into());
            let line = format!("{:>7}  {:<10}  {version:<12}  {main}{remark}", process.pid, process.user);
            text += &format!("{}\n", printable(&line));
        }
        console::print(text)?;
        Ok(Exit::DONE)
    }
}
