//! The hooks with which a thread's spans and labels follow its tasks through executors.
//!
//! After a late attach, a frame that is on a stack keeps its old code. So no hook is on a worker's loop, or on a method
//! in which it waits: they are on the methods that it calls anew for each task.

mod handover;
mod names;
mod stages;

use self::handover::*;
use crate::instrument::{Call, Classes, Hook, HookTable, Operand};
use crate::jvm::Object;
use crate::spans::Token;

type OnEntry = fn(Call, &Object, &Object) -> Token;

/// A class of `java.util.concurrent`.
macro_rules! jdk {
    ($($part:literal),+) => {
        Classes::Named(concat!("java/util/concurrent/", $($part),+))
    };
}

const POOL: &str = "java/util/concurrent/ThreadPoolExecutor";
/// A copy of the JDK's class. In old releases it is a subclass, with no `executeInternal`.
const TOMCAT: &str = "org/apache/tomcat/util/threads/ThreadPoolExecutor";
const JETTY: Classes = Classes::Named("org/eclipse/jetty/util/thread/QueuedThreadPool");
const NETTY_LOOP: Classes = Classes::Named("io/netty/util/concurrent/SingleThreadEventExecutor");
const NETTY: Classes = Classes::Named("io/netty/util/concurrent/AbstractEventExecutor");
const RUNNABLE: &str = "(Ljava/lang/Runnable;)";
const FORK_JOIN_TASK: &str = "(Ljava/util/concurrent/ForkJoinTask;)";

const fn on_this(
    classes: Classes,
    method: &'static str,
    descriptor: &'static str,
    on_entry: OnEntry,
) -> Hook {
    Hook { entry: [Operand::This, Operand::None], on_entry, ..Hook::on(classes, method, descriptor) }
}

/// The task is the method's first argument.
const fn on_task(
    classes: Classes,
    method: &'static str,
    descriptor: &'static str,
    on_entry: OnEntry,
) -> Hook {
    Hook { entry: [Operand::Argument(0), Operand::None], on_entry, ..Hook::on(classes, method, descriptor) }
}

const fn before_execute(pool: &'static str) -> Hook {
    let classes = Classes::Subtypes { of: pool, except: &[] };
    let base = Hook::on(classes, "beforeExecute", "(Ljava/lang/Thread;Ljava/lang/Runnable;)");
    Hook { entry: [Operand::Argument(1), Operand::None], on_entry: worker_will_run, ..base }
}

const fn after_execute(pool: &'static str) -> Hook {
    let classes = Classes::Subtypes { of: pool, except: &[] };
    let base = Hook::on(classes, "afterExecute", "(Ljava/lang/Runnable;Ljava/lang/Throwable;)");
    Hook { on_entry: worker_has_run, ..base }
}

/// A worker ends without `afterExecute` if `beforeExecute` throws.
const fn worker_exit(pool: &'static str) -> Hook {
    Hook { on_entry: worker_has_run, ..Hook::on(Classes::Named(pool), "processWorkerExit", "") }
}

const fn try_fire(stage: Classes, on_entry: OnEntry) -> Hook {
    Hook { exit: Operand::This, on_exit: stages::has_fired, ..on_this(stage, "tryFire", "(I)", on_entry) }
}

/// The hooks that are listed, then two for each future that is made and later run, and two for each dependent stage.
macro_rules! hooks {
    ([$($hook:expr,)*], futures: [$($future:literal,)*], stages: [$($($stage:literal)|+ => $fires:ident,)*]) => {
        &[
            $($hook,)*
            $(on_this(jdk!($future), "<init>", "", made), on_this(jdk!($future), "run", "()", future_runs),)*
            $($(
                on_this(jdk!("CompletableFuture$", $stage), "<init>", "", made),
                try_fire(jdk!("CompletableFuture$", $stage), stages::$fires),
            )+)*
        ]
    };
}

/// They are needed whenever a thread can have a span or a label.
pub static HOOKS: HookTable = HookTable {
    name: "executors",
    hooks: hooks!(
        [
            on_task(Classes::Named(POOL), "execute", RUNNABLE, submitted_to_workers),
            on_task(Classes::Named(POOL), "reject", RUNNABLE, dropped),
            on_task(Classes::Named(POOL), "remove", RUNNABLE, dropped),
            before_execute(POOL),
            after_execute(POOL),
            worker_exit(POOL),
            on_task(Classes::Named(TOMCAT), "executeInternal", RUNNABLE, submitted_to_workers),
            on_task(Classes::Named(TOMCAT), "reject", RUNNABLE, dropped),
            before_execute(TOMCAT),
            after_execute(TOMCAT),
            worker_exit(TOMCAT),
            on_task(JETTY, "execute", RUNNABLE, submitted_to_workers),
            on_task(JETTY, "runJob", RUNNABLE, worker_runs),
            on_task(NETTY_LOOP, "addTask", RUNNABLE, submitted_to_workers),
            on_task(NETTY, "safeExecute", RUNNABLE, worker_runs),
            on_task(NETTY, "runTask", RUNNABLE, worker_runs),
            on_this(jdk!("FutureTask"), "cancel", "(Z)", dropped),
            on_this(jdk!("ScheduledThreadPoolExecutor$ScheduledFutureTask"), "run", "()", scheduled_runs),
            on_this(jdk!("CompletableFuture$Completion"), "run", "()", future_runs),
            on_this(jdk!("ForkJoinTask"), "fork", "()", made),
            on_this(jdk!("ForkJoinTask"), "tryUnfork", "()", dropped),
            on_this(jdk!("ForkJoinTask"), "doExec", "()", fork_runs),
            // Every submission passes the first in JDK 8, the second in 11 and 17, and the second or third from 21.
            on_task(jdk!("ForkJoinPool"), "externalPush", FORK_JOIN_TASK, submitted_to_fork_join),
            on_task(jdk!("ForkJoinPool"), "externalSubmit", FORK_JOIN_TASK, submitted_to_fork_join),
            Hook {
                entry: [Operand::Argument(1), Operand::None],
                on_entry: submitted_to_fork_join,
                ..Hook::on(jdk!("ForkJoinPool"), "poolSubmit", "(ZLjava/util/concurrent/ForkJoinTask;)")
            },
        ],
        futures: [
            "FutureTask",
            "CompletableFuture$AsyncSupply",
            "CompletableFuture$AsyncRun",
            "ThreadPerTaskExecutor$TaskRunner",
            "StructuredTaskScope$SubtaskImpl",
            "StructuredTaskScopeImpl$SubtaskImpl",
        ],
        stages: [
            "UniApply" | "UniAccept" | "UniRun" | "UniCompose" => fires_after_one,
            "UniWhenComplete" | "UniHandle" | "UniExceptionally" | "UniComposeExceptionally" => fires_after_one,
            "BiApply" | "BiAccept" | "BiRun" => fires_after_both,
            "OrApply" | "OrAccept" | "OrRun" => fires_after_either,
        ]
    ),
};
