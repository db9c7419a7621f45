//! A thread that samples the virtual threads that are off any carrier, where no signal or hook reaches them.

use std::ffi::CStr;

use super::Setup;
use super::worker::Worker;
use crate::jvm::Jni;
use crate::jvm::virtual_threads::VirtualThreads;

/// How such a thread runs.
pub struct Schedule {
    /// Its name.
    pub name: &'static CStr,
    /// The mean nanoseconds between its ticks.
    pub interval: u64,
    /// With deep stacks, ticks are skipped to stay within one part in this many of a processor.
    pub duty: u64,
}

/// Starts a thread that runs `sample` at each tick, with the nanoseconds that the tick stands for. It ticks seldom until
/// the application has had a virtual thread.
pub fn start(
    setup: &Setup,
    Schedule { name, interval, duty }: Schedule,
    mut threads: VirtualThreads,
    mut sample: impl FnMut(Jni, &mut VirtualThreads, u64) + Send + 'static,
) -> Result<Worker, String> {
    Worker::start(interval, |ticks| {
        setup.jvm.spawn(setup.jni, name, move |jni| {
            let mut ticks = ticks.using_at_most_one_part_in(duty);
            while let Some(span) = ticks.next() {
                sample(jni, &mut threads, span);
                if !threads.were_seen {
                    ticks.back_off();
                }
            }
        })
    })
}
