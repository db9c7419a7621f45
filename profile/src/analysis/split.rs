//! Splits running time among the application, libraries, the JDK, the JIT, the collector and the kernel.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Trust;
use super::application::Owner;
use super::methods::{Mass, Methods};
use crate::model::{FrameId, FrameKind, Id, Profile, Thread, ThreadState};

/// Who used a sample's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Consumer {
    /// The user's code.
    Application,
    /// Libraries, in Java or on native threads of their own.
    Libraries,
    /// The class library, and the JVM's work other than compiling and collecting.
    Jdk,
    /// The compilers.
    Jit,
    /// The garbage collector.
    Gc,
    /// The kernel, on behalf of any thread but the compilers' and the collector's.
    Kernel,
}

/// How HotSpot's functions begin, where they show whose thread or operation a stack is.
const FUNCTIONS: [(&str, Consumer); 18] = [
    ("CompileBroker::", Consumer::Jit),
    ("NMethodSweeper::", Consumer::Jit),
    ("ConcurrentGCThread::", Consumer::Gc),
    ("ConcurrentMarkSweepThread::", Consumer::Gc),
    ("ConcurrentMarkThread::", Consumer::Gc),
    ("ConcurrentG1RefineThread::", Consumer::Gc),
    ("GangWorker::", Consumer::Gc),
    ("GCTaskThread::", Consumer::Gc),
    ("WorkerThread::", Consumer::Gc),
    ("VM_G1", Consumer::Gc),
    ("VM_GenCollect", Consumer::Gc),
    ("VM_Parallel", Consumer::Gc),
    ("VM_Serial", Consumer::Gc),
    ("VM_Shenandoah", Consumer::Gc),
    ("VM_Z", Consumer::Gc),
    ("VM_CollectForMetadata", Consumer::Gc),
    ("SafepointSynchronize::", Consumer::Jdk),
    ("VM_Operation::evaluate", Consumer::Jdk),
];
/// How the names of HotSpot's threads begin, for a JVM without symbols. The kernel cuts them at 15 bytes.
const THREADS: [(&str, Consumer); 19] = [
    ("C1 Comp", Consumer::Jit),
    ("C2 Comp", Consumer::Jit),
    ("JVMCI", Consumer::Jit),
    ("Sweeper thread", Consumer::Jit),
    ("GC Thread#", Consumer::Gc),
    ("GC task thread", Consumer::Gc),
    ("ParGC Thread#", Consumer::Gc),
    ("Gang worker#", Consumer::Gc),
    ("G1 ", Consumer::Gc),
    ("CMS ", Consumer::Gc),
    ("Concurrent Mark", Consumer::Gc),
    ("Shenandoah ", Consumer::Gc),
    ("ZWorker", Consumer::Gc),
    ("ZDriver", Consumer::Gc),
    ("ZDirector", Consumer::Gc),
    ("ZStat", Consumer::Gc),
    ("XWorker", Consumer::Gc),
    ("XDriver", Consumer::Gc),
    // Most of its work is the collector's. Where it has symbols, they decide.
    ("VM Thread", Consumer::Gc),
];

impl Consumer {
    /// Every one, in the order in which they are shown.
    pub const ALL: [Consumer; 6] =
        [Self::Application, Self::Libraries, Self::Jdk, Self::Jit, Self::Gc, Self::Kernel];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["application", "libraries", "JDK", "JIT", "GC", "kernel"][self as usize]
    }

    /// Whether a recording is known to show it. The JDK's recorder samples only Java threads.
    pub fn is_seen_by(self, trust: &Trust) -> bool {
        match self {
            Consumer::Kernel => trust.kernel_frames == Some(true),
            Consumer::Jit | Consumer::Gc => trust.used_cpu_ns.or(trust.agent_cpu_ns).is_some(),
            _ => true,
        }
    }

    /// What a frame says of its stack, if anything. The innermost Java method or telling function decides.
    pub fn of_frame(owner: Owner, profile: &Profile, frame: FrameId) -> Option<Consumer> {
        let name = &profile.function_of(frame).name;
        match (owner, profile.frames[frame].kind) {
            (Owner::Application, _) => Some(Consumer::Application),
            (Owner::Library, _) => Some(Consumer::Libraries),
            (Owner::Jdk, _) => Some(Consumer::Jdk),
            (_, FrameKind::Native) => starting(&FUNCTIONS, name),
            _ => None,
        }
    }

    /// What a thread's name says of its stacks, if anything.
    pub fn of_thread(thread: &Thread) -> Option<Consumer> {
        starting(&THREADS, &thread.name)
    }
}

fn starting(table: &[(&str, Consumer)], name: &str) -> Option<Consumer> {
    table.iter().find(|(start, _)| name.starts_with(start)).map(|&(_, consumer)| consumer)
}

/// What the frames of a stack say.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// Of the innermost Java method, or with none, of the innermost telling function.
    consumer: Option<Consumer>,
    has_java: bool,
    has_jvm: bool,
    has_native: bool,
    in_kernel: bool,
}

impl Evidence {
    fn consumer(self, thread: Option<Consumer>) -> Consumer {
        match (self.consumer, thread) {
            // Graal can run as Java code on a compiler thread.
            (_, Some(Consumer::Jit)) => Consumer::Jit,
            (Some(jvm @ (Consumer::Jit | Consumer::Gc)), _) | (None, Some(jvm)) => jvm,
            _ if self.in_kernel => Consumer::Kernel,
            (Some(consumer), _) => consumer,
            _ if self.has_native && !self.has_jvm => Consumer::Libraries,
            _ => Consumer::Jdk,
        }
    }
}

/// Whether a frame is the JVM's own native code, or a stub that it generated.
pub fn is_jvm_code(profile: &Profile, frame: FrameId) -> bool {
    let function = profile.function_of(frame);
    profile.frames[frame].kind == FrameKind::Stub
        || function.file == "libjvm.so"
        || ["libjvm.so", "thread_native_entry", "java_start"].iter().any(|mark| function.name.contains(mark))
}

impl Methods<'_> {
    /// The running samples of each [`Consumer`].
    pub(super) fn split(&self) -> [Mass; Consumer::ALL.len()] {
        let (profile, tree) = (self.profile, &self.tree);
        let said: Vec<_> = (tree.frames.iter().zip(&self.roles))
            .map(|(frame, role)| {
                frame.map(|it| (Consumer::of_frame(role.owner, profile, it), is_jvm_code(profile, it)))
            })
            .collect();
        let mut evidence = vec![Evidence::default(); tree.nodes.id_limit()];
        for (node, caller, name) in tree.nodes.nodes() {
            let (above, kind) = (evidence[caller.index()], tree.kinds[name.index()]);
            let (consumer, is_jvm) = said[name.index()].unwrap_or_default();
            evidence[node.index()] = Evidence {
                consumer: consumer.filter(|_| kind.is_java() || !above.has_java).or(above.consumer),
                has_java: above.has_java || kind.is_java(),
                has_jvm: above.has_jvm || is_jvm,
                has_native: above.has_native || kind == FrameKind::Native,
                in_kernel: above.in_kernel || kind == FrameKind::Kernel,
            };
        }
        let mut split = [Mass::default(); Consumer::ALL.len()];
        let mut threads = FxHashMap::default();
        for &(node, sample) in
            self.samples.iter().filter(|(_, sample)| sample.state.broader() == ThreadState::Running)
        {
            let thread = *threads
                .entry(sample.thread)
                .or_insert_with(|| profile.threads.get(sample.thread.index()).and_then(Consumer::of_thread));
            split[evidence[node.index()].consumer(thread) as usize] += sample.into();
        }
        split
    }
}
