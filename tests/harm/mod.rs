//! The agent under hardship: the application runs on, and a profile is written or its loss is told.

mod exits;
mod faults;
mod limits;
mod losses;
mod memory;

use crate::harness::{Run, jprof, wait_until};

fn status(pid: &str) -> String {
    jprof("status").arg(pid).run().success().stdout
}

/// Waits until `status` says this, and gives all that it says.
#[track_caller]
fn await_status(pid: &str, text: &str) -> String {
    let mut said = String::new();
    wait_until(text, || {
        said = status(pid);
        said.contains(text)
    });
    said
}
