//! The JVM's compilers: whether they can take a method now, and asking them to. Any of this may block.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jprof_profile::model::Function;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Compilation, Vm};

use super::obstacle::Obstacle;
use crate::jvm::compiled::{CompiledCode, ON_CALL, Source};
use crate::jvm::flags::{self, Flag};
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::white_box::{TargetMethod, WhiteBox};
use crate::jvm::{Jni, Jvm, layout};

/// More methods than this in the compiler's queue could keep ours waiting.
const LONGEST_QUEUE: i32 = 5;
/// The JVM begins to evict code when less than one part in this many of a code heap is free.
const HEAP_RESERVE: u64 = 10;
/// New code may be this many times as large as the old, since more may be inlined into it.
const GROWTH: u64 = 4;
/// JDK 8 stops compiling when less than `CodeCacheMinimumFreeSpace` is left.
const MIN_FREE_BYTES: u64 = 500 << 10;
/// More frames than can lie between a hot method and the top of its stack.
const TOP_FRAMES: usize = 64;
const LONGEST_COMPILATION: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(2);

pub struct Jit {
    jvm: &'static Jvm,
    jni: Jni,
    memory: SafeMemory,
    vm: &'static Vm,
    white_box: &'static WhiteBox,
    java_threads: JavaThreads,
    /// Reads false once the JVM has given up compiling for good.
    use_compiler: Flag,
    /// Set once the recording has stopped.
    is_cancelled: Arc<AtomicBool>,
    pub compiled: CompiledCode,
    /// Without tiers, HotSpot does not retire a method's code when it has made new.
    pub is_tiered: bool,
    /// Whether a frame in the interpreter can get into compiled code without returning.
    pub compiles_loops: bool,
    pub top_tier: u8,
}

/// The tier above which this JVM does not go.
pub fn top_tier(jvm: &Jvm) -> u8 {
    flags::size(jvm, "TieredStopAtLevel").map_or(4, |tier| tier as u8)
}

/// Whether the code only gathers a profile. The JIT soon replaces it by itself, unless the top tier has refused it.
pub fn is_profiling(code: Compilation, top_tier: u8) -> bool {
    (2..top_tier).contains(&code.tier)
}

impl Jit {
    /// Fails for a compiler that is not HotSpot's own, and for a debug build, which asserts what is bent here.
    pub fn find(jvm: &'static Jvm, jni: Jni, is_cancelled: Arc<AtomicBool>) -> Option<Jit> {
        let is_on = |name| Flag::named(jvm, name).is_some_and(|flag| flag.is_set());
        let is_debug =
            [c"java.vm.version", c"jdk.debug"].iter().any(|&name| jvm.jvmti.property(name).contains("debug"));
        if is_debug || is_on("UseJVMCICompiler") || !is_on("DebugNonSafepoints") {
            return None;
        }
        Some(Jit {
            jvm,
            jni,
            memory: SafeMemory::get()?,
            vm: layout::vm(jvm).ok()?,
            java_threads: JavaThreads::discover(jvm, jni).ok()?,
            compiled: CompiledCode::find(jvm).ok()?,
            use_compiler: Flag::named(jvm, "UseCompiler")?,
            is_cancelled,
            is_tiered: is_on("TieredCompilation"),
            compiles_loops: is_on("UseOnStackReplacement") && is_on("UseLoopCounter"),
            top_tier: top_tier(jvm),
            white_box: WhiteBox::find(jvm, jni)?,
        })
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// Whether code like this could be made now.
    ///
    /// A JIT that has run out of room pauses, which cannot be read, until much is free again. So the reserve must be in
    /// one piece: scraps between other code do not show that.
    pub fn check(&self, code: Compilation) -> Result<(), Obstacle> {
        let new_code = GROWTH * self.compiled.size_of(code);
        let wanted = |heap_bytes: u64| (heap_bytes / HEAP_RESERVE).max(MIN_FREE_BYTES) + new_code;
        if self.is_cancelled() {
            Err(Obstacle::Cancelled)
        } else if !self.use_compiler.is_set() {
            Err(Obstacle::JitOff)
        } else if !self.vm.code_heap_has_room(&self.memory, code.nmethod, wanted) {
            Err(Obstacle::CodeCacheFull)
        } else if self.white_box.queue_length(self.jni, code.tier) > LONGEST_QUEUE {
            Err(Obstacle::LongQueue)
        } else {
            Ok(())
        }
    }

    /// Several loaders may each have a class of the name, so the id must be the one that this `Method*` has.
    pub fn target(&self, names: &Function, method: Address) -> Option<TargetMethod> {
        let (jni, jvmti, wanted) = (self.jni, self.jvm.jvmti, plain_name(&names.class));
        jvmti.with_loaded_classes(jni, |classes| {
            let classes = classes.iter().take_while(|_| !self.is_cancelled());
            let mut named = classes
                .filter(|class| jvmti.class_name(class).is_some_and(|name| plain_name(&name) == wanted));
            named.find_map(|class| {
                let ids = jvmti.methods_of(class);
                let id = self.compiled.id_of(method).filter(|id| ids.contains(id))?;
                self.white_box.target(jni, class, id)
            })
        })?
    }

    /// The loop of this method that a `JavaThread` is in now, if any.
    pub fn running_loop(&self, thread: Address, target: &TargetMethod, method: Address) -> Option<Source> {
        let (jni, jvmti) = (self.jni, self.jvm.jvmti);
        let frames = jvmti.with_all_threads(jni, |threads| {
            let object = threads.iter().find(|object| self.java_threads.address_of(jni, object) == thread)?;
            jvmti.stack_trace(object, TOP_FRAMES)
        })??;
        let &(_, bci) = frames.iter().find(|(id, _)| *id == target.method)?;
        let head = self.vm.loop_around(&self.memory, method, bci.try_into().ok()?)?;
        Some(Source { method, entry: head.into() })
    }

    /// Has new code made, while any that is there goes on running. Gives it, unless it is gone again already.
    pub fn compile(
        &self,
        target: &TargetMethod,
        source: Source,
        tier: u8,
    ) -> Result<Option<Compilation>, Obstacle> {
        let old = self.compiled.entrant(source);
        // A bytecode index means nothing in a method that has been redefined.
        let enqueue = || self.compiled.is_current(source.method).then(|| target.enqueue(tier, source.entry));
        let hidden: Vec<_> = old.iter().copied().filter(|code| code.tier == tier).collect();
        if self.compiled.hiding(&hidden, source, enqueue).is_none() {
            return Ok(None);
        }
        let began = Instant::now();
        while began.elapsed() < LONGEST_COMPILATION {
            let (was_queued, entrant) = (target.is_queued(), self.compiled.entrant(source));
            if let Some(&new) = entrant.iter().find(|code| code.tier == tier && !old.contains(code)) {
                return Ok(Some(new));
            }
            if !was_queued {
                // New code that meets a case that it was not compiled for is dropped, and the JIT goes on from there.
                let is_refused = !target.is_compilable(tier, source.entry != ON_CALL);
                let is_unchanged = hidden.iter().any(|code| entrant.contains(code));
                return if is_refused || is_unchanged { Err(Obstacle::NoResult) } else { Ok(None) };
            }
            if self.is_cancelled() {
                // The compiler finishes by itself.
                return Ok(None);
            }
            std::thread::sleep(POLL);
        }
        Err(Obstacle::NoResult)
    }
}

/// A class's name without the address or hash that JVMTI and HotSpot each add to a hidden class in their own way.
pub fn plain_name(class: &str) -> &str {
    let is_suffix = |suffix: &str| suffix.starts_with(|first: char| first.is_ascii_digit());
    class.rsplit_once(['.', '+', '/']).filter(|(_, suffix)| is_suffix(suffix)).map_or(class, |(name, _)| name)
}
