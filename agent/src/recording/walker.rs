//! Chooses the code that walks stacks, and sets the JVM up for it.

use jprof_profile::model::Coverage;
use jprof_profile::options::Sampling;
use jprof_walk::Address;

use crate::jvm::Jvm;
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::jni::Jni;
use crate::jvm::method_ids::MethodIds;
use crate::signal::capture::Capture;

/// What the chosen walker holds in the JVM.
pub struct Walker {
    method_ids: Option<MethodIds>,
}

impl Walker {
    /// The walker that the options ask for, and its part in the handler.
    pub fn choose(
        jvm: &Jvm,
        jni: Jni,
        java_threads: JavaThreads,
        sampling: &Sampling,
    ) -> Result<(Walker, Capture), String> {
        let agct =
            jvm.symbol(c"AsyncGetCallTrace").ok_or("this JVM has no AsyncGetCallTrace; use HotSpot")?;
        let walker = Walker { method_ids: Some(MethodIds::create(jvm, jni)?) };
        let Sampling { depth, native_frames, .. } = *sampling;
        Ok((walker, Capture { agct: Address(agct as u64), java_threads, depth, native_frames }))
    }

    /// Says which walker ran.
    pub fn describe(&self, coverage: &mut Coverage) {
        coverage.walker = "agct".into();
    }

    /// Gives back what it holds.
    pub fn close(&mut self) {
        self.method_ids = None;
    }
}
