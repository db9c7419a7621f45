//! What every end-to-end test and measurement stands on: JDKs, fixtures, processes and profiles.

#[macro_use]
mod jdk;

mod cache;
mod collapsed;
mod compile;
pub mod gradle;
mod java;
mod jprof;
mod jvm;
pub mod maven;
mod process;
mod statistics;
mod tools;

pub use cache::{repository, scratch, user_cache};
pub use collapsed::{Collapsed, Stack};
pub use compile::{c_program, jni_library};
pub use java::Java;
pub use jdk::{JDK_VERSIONS, Jdk};
pub use jprof::{agent_library, jprof, jprof_binary, record};
pub use jvm::Jvm;
pub use process::{Output, PATIENCE, Process, Run, wait_until};
pub use rustix::process::Signal;
pub use statistics::{assert_share, sampling_error};
pub use tools::{skip, tool};
