//! What every end-to-end test and measurement stands on: JDKs, fixtures, processes and profiles.

#[macro_use]
mod jdk;

mod cache;
mod collapsed;
mod compile;
mod cpu_limit;
pub mod faults;
mod footprint;
pub mod gradle;
mod java;
mod jprof;
mod jvm;
pub mod maven;
mod memory_cgroup;
pub mod peak;
mod process;
mod recording;
mod statistics;
mod tools;
pub mod trial;

pub use cache::{repository, scratch, user_cache};
pub use collapsed::{Collapsed, Stack};
pub use compile::{c_program, jni_library};
pub use cpu_limit::CpuLimit;
pub use footprint::Footprint;
pub use java::Java;
pub use jdk::{JDK_VERSIONS, Jdk};
pub use jprof::{agent_library, asprof_layout, jprof, jprof_binary, record};
pub use jvm::Jvm;
pub use memory_cgroup::MemoryCgroup;
pub use process::{Output, PATIENCE, Process, Run, wait_until};
pub use recording::{Recorded, Recording};
pub use rustix::process::Signal;
pub use statistics::{assert_share, sampling_error};
pub use tools::{linux_is_at_least, may_use_bpf, perf_sees_kernel, skip, tool};
