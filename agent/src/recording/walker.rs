//! Chooses the code that walks stacks, and sets the JVM up for it.

use jprof_profile::model::Coverage;
use jprof_profile::options::{self, Sampling};
use jprof_sampler::capture::{AsyncGetCallTrace, Capture, Choice};
use jprof_walk::{Address, LayoutError, OopMaps};

use crate::jvm::java_thread::JavaThreads;
use crate::jvm::method_ids::MethodIds;
use crate::jvm::{Jni, Jvm, debug_info, layout};

const _: () = assert!(options::MAX_DEPTH <= jprof_sampler::MAX_DEPTH);

/// What the chosen walker holds in the JVM.
pub struct Walker {
    choice: Choice,
    /// Why the own walker cannot run.
    layout_error: Option<LayoutError>,
    method_ids: Option<MethodIds>,
}

impl Walker {
    /// The walker that the options ask for, and its part in the handler.
    pub fn choose(
        jvm: &'static Jvm,
        jni: Jni,
        java_threads: JavaThreads,
        sampling: &Sampling,
    ) -> Result<(Walker, Capture), String> {
        let vm = layout::vm(jvm);
        let agct = || {
            let function =
                jvm.symbol(c"AsyncGetCallTrace").ok_or("this JVM has no AsyncGetCallTrace; use HotSpot");
            // SAFETY: it is libjvm's export.
            function.map(|function| unsafe { AsyncGetCallTrace::at(Address(function as u64)) })
        };
        let choice = match (sampling.walker, vm) {
            (options::Walker::Auto | options::Walker::Vm, Ok(_)) => Choice::Vm,
            (options::Walker::Check, Ok(_)) => Choice::Both(agct()?),
            (options::Walker::Oracle, Ok(_)) => {
                let maps = layout::tables(jvm).and_then(|tables| OopMaps::read(&tables));
                Choice::Oracle(maps.map_err(|error| format!("the oracle cannot run: {error}"))?)
            }
            (options::Walker::Auto | options::Walker::Agct, _) => Choice::Agct(agct()?),
            (_, Err(error)) => {
                return Err(format!("jprof's own walker cannot run: {error}; use --walker agct"));
            }
        };
        let method_ids = (!choice.is_own()).then(|| MethodIds::create(jvm, jni)).transpose()?;
        let Sampling { depth, native_frames, .. } = *sampling;
        let capture =
            Capture { vm: vm.ok(), choice, java_threads: java_threads.layout, depth, native_frames };
        Ok((Walker { choice, layout_error: vm.err(), method_ids }, capture))
    }

    /// Says which walker ran.
    pub fn describe(&self, coverage: &mut Coverage) {
        coverage.walker = if matches!(self.choice, Choice::Agct(_)) { "agct" } else { "vm" }.into();
        coverage.inexact_known = self.layout_error.is_none();
        if let Some(error) = self.layout_error {
            coverage.notes.push(format!("Only AsyncGetCallTrace walked Java stacks, because {error}."));
            if !debug_info::is_all_exact() {
                let note = "Code that was compiled before the attach may be shown as the wrong inlined method; \
                            start the JVM with -agentpath.";
                coverage.notes.push(note.into());
            }
            if self.method_ids.as_ref().is_some_and(MethodIds::were_lacking) {
                coverage.notes.push(
                    "There were too many methods to give each an id, so some frames have no names.".into(),
                );
            }
        }
    }

    /// Gives back what it holds.
    pub fn close(&mut self) {
        self.method_ids.iter().for_each(MethodIds::cancel);
    }
}
