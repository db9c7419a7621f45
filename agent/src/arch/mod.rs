//! All of the agent that depends on the processor. Each has a folder, which provides the names that are exported here.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
use self::x86_64 as target;

pub use target::Action;
#[cfg(not(test))]
pub(crate) use target::jump_to;
