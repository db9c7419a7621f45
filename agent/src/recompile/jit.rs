//! Has the JIT compile one method again, if that is safe now. This may block, so it has a thread of its own.

use std::time::{Duration, Instant};

use jprof_profile::model::Function;
use jprof_walk::{Compilation, Vm};
use rustc_hash::FxHashMap;

use super::census::Hot;
use super::obstacle::Obstacle;
use crate::jvm::compiled::{CompiledCode, ON_CALL, Source};
use crate::jvm::flags::{self, Flag};
use crate::jvm::jni::Jni;
use crate::jvm::white_box::{Subject, WhiteBox};
use crate::jvm::{Jvm, layout};
use crate::signal::fault::SafeMemory;

/// More methods than this in the compiler's queue could keep ours waiting.
const LONGEST_QUEUE: i32 = 5;
/// The JVM begins to evict code when less than one part in this many of a code heap is free.
const HEAP_RESERVE: u64 = 10;
/// New code may be this many times as large as the old, since more may be inlined into it.
const GROWTH: u64 = 4;
/// JDK 8 stops compiling when less than `CodeCacheMinimumFreeSpace` is left.
const LEAST_FREE_BYTES: u64 = 500 << 10;
/// What C2 needs for a method, and for each kilobyte of its code, on the slow side.
const COMPILE_TIME: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(10));
/// How many times as long the interpreter takes.
const INTERPRETER_SLOWDOWN: f64 = 20.0;
const LONGEST_COMPILATION: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(2);

/// A piece of code to replace.
#[derive(Clone)]
pub struct Job {
    pub hot: Hot,
    /// Its part of the samples.
    pub share: f64,
    /// The most of the application's work that may be lost while the method has no code.
    pub most_loss: Duration,
}

/// What became of a job.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// New calls, and loops that begin, get exact code. A frame that is running may still have the old.
    Replaced,
    /// No frame has the old code any more.
    Discarded,
    /// The code is gone, or the JIT is about to replace it by itself.
    Unneeded,
}

/// The JVM's compilers.
pub struct Jit {
    jvm: &'static Jvm,
    jni: Jni,
    vm: &'static Vm,
    white_box: &'static WhiteBox,
    compiled: CompiledCode,
    /// Reads false once the JVM has given up compiling for good.
    use_compiler: Flag,
    /// Without tiers, HotSpot does not expect a method that it compiles to have code.
    is_tiered: bool,
    compiles_loops: bool,
    /// The code that is known to have a successor, with the time that it took to make that.
    replaced: FxHashMap<Compilation, Duration>,
}

/// The tier above which this JVM does not go.
pub fn top_tier(jvm: &Jvm) -> u8 {
    flags::size(jvm, "TieredStopAtLevel").map_or(4, |tier| tier as u8)
}

impl Jit {
    /// Fails for a compiler that is not HotSpot's own, and for a debug build, which asserts what is bent here.
    pub fn find(jvm: &'static Jvm, jni: Jni) -> Option<Jit> {
        let is_on = |name| Flag::named(jvm, name).is_some_and(|flag| flag.is_set());
        let is_debug =
            [c"java.vm.version", c"jdk.debug"].iter().any(|&name| jvm.jvmti.property(name).contains("debug"));
        if is_debug || is_on("UseJVMCICompiler") || !is_on("DebugNonSafepoints") {
            return None;
        }
        Some(Jit {
            jvm,
            jni,
            vm: layout::vm(jvm).ok()?,
            compiled: CompiledCode::find(jvm).ok()?,
            use_compiler: Flag::named(jvm, "UseCompiler")?,
            is_tiered: is_on("TieredCompilation"),
            compiles_loops: is_on("UseOnStackReplacement") && is_on("UseLoopCounter"),
            replaced: FxHashMap::default(),
            white_box: WhiteBox::find(jvm, jni)?,
        })
    }

    /// Does a job, on a machine where a busy thread gets `processor_share` of a processor.
    ///
    /// Where it can, it has new code made while the old still runs. That leaves a running frame as it is, so a
    /// loop's code is discarded when it comes up again, and so is a method that has not been seen to return.
    pub fn run(&mut self, job: &Job, processor_share: f64) -> Result<Outcome, Obstacle> {
        let Hot { code, returns, .. } = job.hot;
        let Some(source) = self.compiled.source_of(code) else { return Ok(Outcome::Unneeded) };
        if !self.compiled.entrant(source).contains(&code) {
            // The samples may be from before it was replaced, unless it comes up again.
            return self
                .replaced
                .insert(code, Duration::ZERO)
                .map_or(Ok(Outcome::Unneeded), |_| Err(Obstacle::OutOfReach));
        }
        self.check_compiler(code)?;
        let subject = self.subject(&job.hot.method, source).ok_or(Obstacle::NotCompilable)?;
        if subject.is_queued() {
            return Ok(Outcome::Unneeded);
        }
        let on_stack = source.entry != ON_CALL;
        let check_method = |on_stack| subject.is_compilable(code.tier, on_stack).then_some(());
        check_method(on_stack).ok_or(Obstacle::NotCompilable)?;
        let rehearsal = self.replaced.get(&code).copied();
        if rehearsal.is_none() && (on_stack || returns && self.is_tiered) {
            let began = Instant::now();
            let enqueued = self.compiled.as_lower_tier(code, || subject.enqueue(code.tier, source.entry));
            if enqueued.is_none() {
                return Ok(Outcome::Unneeded);
            }
            self.wait_for_code(&subject, source, code)?;
            self.replaced.insert(code, began.elapsed());
            return Ok(Outcome::Replaced);
        }

        // Asking for the code that is there compiles nothing, but makes HotSpot apply a directive that excludes it.
        subject.enqueue(code.tier, source.entry);
        check_method(on_stack).ok_or(Obstacle::NotCompilable)?;
        if on_stack || !returns {
            check_method(true).filter(|()| self.compiles_loops).ok_or(Obstacle::NoOnStackReplacement)?;
        }
        let estimate = || {
            let kilobytes = (self.compiled.size_of(code) >> 10) as u32;
            (COMPILE_TIME.0 + COMPILE_TIME.1 * kilobytes).div_f64(processor_share.max(0.001))
        };
        if loss(rehearsal.unwrap_or_else(estimate), job.share) > job.most_loss {
            return Err(Obstacle::TooCostly);
        }
        subject.discard(on_stack);
        subject.enqueue(code.tier, source.entry);
        self.wait_for_code(&subject, source, code).map(|()| Outcome::Discarded)
    }

    fn check_compiler(&self, code: Compilation) -> Result<(), Obstacle> {
        if !self.use_compiler.is_set() {
            return Err(Obstacle::JitOff);
        }
        let piece = GROWTH * self.compiled.size_of(code);
        let in_all = |heap_bytes: u64| (heap_bytes / HEAP_RESERVE).max(LEAST_FREE_BYTES) + piece;
        if !self.vm.code_heap_has_room(&SafeMemory, code.nmethod, piece, in_all) {
            return Err(Obstacle::CodeCacheFull);
        }
        if self.white_box.queue_length(self.jni, code.tier) > LONGEST_QUEUE {
            return Err(Obstacle::LongQueue);
        }
        Ok(())
    }

    /// Several loaders may each have a class of the name, so the id must be the one that the code's method has.
    fn subject(&self, method: &Function, source: Source) -> Option<Subject> {
        let (jni, jvmti, wanted) = (self.jni, self.jvm.jvmti, plain_name(&method.class));
        jni.frame(|| {
            let classes = jvmti.loaded_classes(jni).into_iter();
            let mut named = classes
                .filter(|&class| jvmti.class_name(class).is_some_and(|name| plain_name(&name) == wanted));
            named.find_map(|class| {
                let ids = jvmti.methods_of(class);
                let id = self.compiled.id_of(source.method).filter(|id| ids.contains(id))?;
                Some(self.white_box.subject(jni, jni.global(class)?, id))
            })
        })
    }

    fn wait_for_code(&self, subject: &Subject, source: Source, old: Compilation) -> Result<(), Obstacle> {
        let began = Instant::now();
        while began.elapsed() < LONGEST_COMPILATION {
            let was_queued = subject.is_queued();
            let entrant = self.compiled.entrant(source);
            // New code that has met a case that it was not compiled for is gone again, and the JIT goes on from there.
            if entrant.iter().any(|code| code.id > old.id) || !was_queued && !entrant.contains(&old) {
                return Ok(());
            }
            if !was_queued {
                break;
            }
            std::thread::sleep(POLL);
        }
        Err(Obstacle::NoResult)
    }
}

/// The work that is lost while a method with this share of the time is interpreted.
fn loss(outage: Duration, share: f64) -> Duration {
    outage.mul_f64(1.0 - 1.0 / (1.0 + (INTERPRETER_SLOWDOWN - 1.0) * share))
}

/// A class's name without the address or hash that JVMTI and HotSpot each add to a hidden class in their own way.
fn plain_name(class: &str) -> &str {
    let is_suffix = |suffix: &str| suffix.starts_with(|first: char| first.is_ascii_digit());
    class.rsplit_once(['.', '+', '/']).filter(|(_, suffix)| is_suffix(suffix)).map_or(class, |(name, _)| name)
}
