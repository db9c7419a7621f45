//! Explains the process's resident size, on a thread of its own so that no drain waits for it.
//!
//! A reading takes no lock of the JVM's or of glibc's, and the JVM does not know the thread.

mod glibc;
mod ledger;
mod malloc;
mod mappings;
mod pages;
mod stacks;
mod survey;

use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use jprof_sampler::clock;

pub use self::survey::Reading;
use self::survey::Survey;
use crate::jvm::direct_buffers::DirectBuffers;
use crate::jvm::statistics::Statistics;
use crate::jvm::{Jni, Jvm, layout};
use crate::sync::wait_until;
use crate::threads;

/// A reading, unless `/proc` failed, and what it took.
pub struct Answer {
    pub reading: Option<Reading>,
    /// When it was begun, by `clock::now()`.
    pub time: u64,
    /// Its nanoseconds of CPU.
    pub cost: u64,
}

/// The control thread's hold on that thread. Dropping it ends the thread.
pub struct Surveyor {
    requests: Option<Sender<Option<u64>>>,
    answers: Receiver<Answer>,
    direct_buffers: DirectBuffers,
    thread: JoinHandle<()>,
}

impl Surveyor {
    /// Starts the thread.
    pub fn start(jvm: &Jvm, statistics: Option<&'static Statistics>) -> Result<Surveyor, String> {
        let memory = layout::memory().map_err(|error| error.to_string())?;
        let mut survey = Survey::new(memory, statistics.map(|it| &it.regions), layout::vm(jvm).ok());
        let ((requests, asked), (answer, answers)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        let thread = threads::spawn("jprof-resident", move || {
            for direct_buffers in asked {
                let (time, cpu_time) = (clock::now(), clock::thread_cpu_time());
                let reading = survey.read(direct_buffers);
                _ = answer.try_send(Answer { reading, time, cost: clock::thread_cpu_time() - cpu_time });
            }
        })?;
        Ok(Surveyor { requests: Some(requests), answers, direct_buffers: DirectBuffers::default(), thread })
    }

    /// Has a reading taken. The last one's answer must have come.
    pub fn ask(&mut self, jni: Jni) {
        let direct_buffers = self.direct_buffers.bytes(jni);
        self.requests.iter().for_each(|requests| _ = requests.try_send(direct_buffers));
    }

    /// The answer, once it has come.
    pub fn answer(&self) -> Option<Answer> {
        self.answers.try_recv().ok()
    }
}

impl Drop for Surveyor {
    fn drop(&mut self) {
        self.requests = None;
        wait_until(|| self.thread.is_finished());
    }
}
