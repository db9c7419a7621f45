//! Names a task by the class of the application's code in it, and knows the tasks that belong to no request.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::jvm::boot_field::BootField;
use crate::jvm::{Jni, Jvm, Object};
use crate::spans::{self, TextId};

/// How many wrappers are looked through. An `ExecutorCompletionService` puts four around a `Runnable`.
const MAX_WRAPPERS: usize = 6;

/// The beginnings of the classes of schedulers' own tasks. A request may happen to start one, which then runs virtual
/// threads, a selector or an event loop for everyone.
const SCHEDULERS: [&[u8]; 6] = [
    b"java/lang/VirtualThread$",
    b"org/eclipse/jetty/io/",
    b"org/eclipse/jetty/util/thread/",
    b"io/netty/util/concurrent/ScheduledFutureTask",
    b"io/netty/util/concurrent/SingleThreadEventExecutor$",
    b"io/netty/util/internal/ThreadExecutorMap$",
];

const RUNNABLE: &CStr = c"Ljava/lang/Runnable;";
const CALLABLE: &CStr = c"Ljava/util/concurrent/Callable;";
const FUNCTION: &CStr = c"Ljava/util/function/Function;";
const CONSUMER: &CStr = c"Ljava/util/function/Consumer;";
const BI_FUNCTION: &CStr = c"Ljava/util/function/BiFunction;";
const BI_CONSUMER: &CStr = c"Ljava/util/function/BiConsumer;";

/// The JDK's classes that only wrap a task, with the fields that hold it.
#[rustfmt::skip]
static WRAPPERS: [BootField; 30] = [
    BootField::new(c"java/util/concurrent/FutureTask", c"callable", CALLABLE),
    BootField::new(c"java/util/concurrent/ExecutorCompletionService$QueueingFuture", c"callable", CALLABLE),
    BootField::new(c"java/util/concurrent/ScheduledThreadPoolExecutor$ScheduledFutureTask", c"callable", CALLABLE),
    BootField::new(c"java/util/concurrent/ThreadPerTaskExecutor$ThreadBoundFuture", c"callable", CALLABLE),
    BootField::new(c"java/util/concurrent/ThreadPerTaskExecutor$TaskRunner", c"task", RUNNABLE),
    BootField::new(c"java/util/concurrent/Executors$RunnableAdapter", c"task", RUNNABLE),
    BootField::new(c"java/util/concurrent/StructuredTaskScope$SubtaskImpl", c"task", CALLABLE),
    BootField::new(c"java/util/concurrent/StructuredTaskScopeImpl$SubtaskImpl", c"task", CALLABLE),
    BootField::new(c"java/util/concurrent/ForkJoinTask$RunnableExecuteAction", c"runnable", RUNNABLE),
    BootField::new(c"java/util/concurrent/ForkJoinTask$AdaptedRunnable", c"runnable", RUNNABLE),
    BootField::new(c"java/util/concurrent/ForkJoinTask$AdaptedRunnableAction", c"runnable", RUNNABLE),
    BootField::new(c"java/util/concurrent/ForkJoinTask$AdaptedInterruptibleRunnable", c"runnable", RUNNABLE),
    BootField::new(c"java/util/concurrent/ForkJoinTask$AdaptedCallable", c"callable", CALLABLE),
    BootField::new(c"java/util/concurrent/ForkJoinTask$AdaptedInterruptibleCallable", c"callable", CALLABLE),
    BootField::new(c"java/util/concurrent/CompletableFuture$AsyncSupply", c"fn", c"Ljava/util/function/Supplier;"),
    BootField::new(c"java/util/concurrent/CompletableFuture$AsyncRun", c"fn", RUNNABLE),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniApply", c"fn", FUNCTION),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniAccept", c"fn", CONSUMER),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniRun", c"fn", RUNNABLE),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniWhenComplete", c"fn", BI_CONSUMER),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniHandle", c"fn", BI_FUNCTION),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniExceptionally", c"fn", FUNCTION),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniComposeExceptionally", c"fn", FUNCTION),
    BootField::new(c"java/util/concurrent/CompletableFuture$UniCompose", c"fn", FUNCTION),
    BootField::new(c"java/util/concurrent/CompletableFuture$BiApply", c"fn", BI_FUNCTION),
    BootField::new(c"java/util/concurrent/CompletableFuture$BiAccept", c"fn", BI_CONSUMER),
    BootField::new(c"java/util/concurrent/CompletableFuture$BiRun", c"fn", RUNNABLE),
    BootField::new(c"java/util/concurrent/CompletableFuture$OrApply", c"fn", FUNCTION),
    BootField::new(c"java/util/concurrent/CompletableFuture$OrAccept", c"fn", CONSUMER),
    BootField::new(c"java/util/concurrent/CompletableFuture$OrRun", c"fn", RUNNABLE),
];

/// What a class is: the id of its name, and above that 0, [`SCHEDULER`], or 1 more than its position in [`WRAPPERS`].
#[derive(Clone, Copy)]
struct Role(u64);

const ROLE_SHIFT: u32 = 56;
const SCHEDULER: usize = 255;

/// Roles by the class's identity hash. The first word is the hash XOR the second, so that a torn entry matches nothing.
static ROLES: [[AtomicU64; 2]; 512] = [const { [const { AtomicU64::new(0) }; 2] }; 512];

impl Role {
    fn of_class(class: &[u8]) -> Option<Role> {
        let kind = match WRAPPERS.iter().position(|wrapper| wrapper.class() == class) {
            Some(position) => position + 1,
            None if SCHEDULERS.iter().any(|prefix| class.starts_with(prefix)) => SCHEDULER,
            None => 0,
        };
        Some(Role(spans::text(&span_name(class))?.0 | (kind as u64) << ROLE_SHIFT))
    }

    fn of(jni: Jni, task: &Object) -> Option<Role> {
        jni.with_class_of(task, |class| {
            let hash = u64::from(jni.identity_hash(class)?);
            let [check, value] = &ROLES[hash as usize % ROLES.len()];
            let cached = Role(value.load(Relaxed));
            if check.load(Relaxed) ^ cached.0 == hash && spans::is_known(cached.name()) {
                return Some(cached);
            }
            let role = |signature: &[u8]| Role::of_class(signature.strip_prefix(b"L")?.strip_suffix(b";")?);
            Jvm::get()?.jvmti.with_signature(class, role).inspect(|role| {
                value.store(role.0, Relaxed);
                check.store(role.0 ^ hash, Relaxed);
            })
        })?
    }

    /// The role of the innermost task that an object wraps.
    fn within(jni: Jni, task: &Object, wrappers: usize) -> Option<Role> {
        let role = Role::of(jni, task)?;
        let field = WRAPPERS.get(role.kind().wrapping_sub(1)).filter(|_| wrappers > 0);
        let inner =
            field.and_then(|field| field.with_value(jni, task, |it| Role::within(jni, it, wrappers - 1)));
        inner.flatten().or(Some(role))
    }

    fn kind(self) -> usize {
        (self.0 >> ROLE_SHIFT) as usize
    }

    fn name(self) -> TextId {
        TextId(self.0 & ((1 << ROLE_SHIFT) - 1))
    }
}

/// A class's binary name, without the number and the address that make each lambda and hidden class differ between runs.
fn span_name(class: &[u8]) -> Vec<u8> {
    const LAMBDA: &[u8] = b"$$Lambda";
    let lambda = class.windows(LAMBDA.len()).position(|window| window == LAMBDA);
    let kept = class[..lambda.map_or(class.len(), |at| at + LAMBDA.len())].iter();
    kept.take_while(|&&byte| byte != b'.').map(|&byte| if byte == b'/' { b'.' } else { byte }).collect()
}

/// The name of a task's span. `None` if it could not be logged.
pub fn name_of(jni: Jni, task: &Object) -> Option<TextId> {
    Role::within(jni, task, MAX_WRAPPERS).map(Role::name)
}

/// Whether a task is a scheduler's own.
pub fn is_a_schedulers(jni: Jni, task: &Object) -> bool {
    Role::within(jni, task, 1).is_some_and(|role| role.kind() == SCHEDULER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_same_in_every_run() {
        for class in
            ["a/B$$Lambda$12/1828972342", "a/B$$Lambda$7.0x0000000800c03000", "a/B$$Lambda.0x00007f01"]
        {
            assert_eq!(span_name(class.as_bytes()), b"a.B$$Lambda");
        }
        assert_eq!(span_name(b"a/B$Hidden.0x00007f01"), b"a.B$Hidden");
    }
}
