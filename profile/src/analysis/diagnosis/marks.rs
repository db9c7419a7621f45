//! What a stack shows by its well-known frames: those of the JDK, of HotSpot and of common libraries.

use std::ops::BitOr;

use crate::analysis::Consumer;
use crate::analysis::application::{Owner, Role};
use crate::model::{FrameId, FrameKind, Function, Profile};

/// A set of facts about a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Marks(u32);

impl Marks {
    /// Its thread is a library's event loop.
    pub const EVENT_LOOP: Marks = Marks(1);
    /// It is a task that a timer repeats.
    pub const PERIODIC: Marks = Marks(1 << 1);
    /// It makes an exception.
    pub const MAKES_EXCEPTION: Marks = Marks(1 << 2);
    /// It looks for an exception's handler.
    pub const UNWINDS: Marks = Marks(1 << 3);
    /// It gives up compiled code.
    pub const DEOPTIMIZES: Marks = Marks(1 << 4);
    /// It is in `System.gc()`.
    pub const ASKS_FOR_GC: Marks = Marks(1 << 5);
    /// It has asked for a safepoint of its own.
    pub const ASKS_FOR_SAFEPOINT: Marks = Marks(1 << 6);
    /// It defines a class.
    pub const DEFINES_CLASS: Marks = Marks(1 << 7);
    /// It starts a platform thread.
    pub const STARTS_THREAD: Marks = Marks(1 << 8);
    /// It is a virtual thread that blocks on its carrier.
    pub const PINNED: Marks = Marks(1 << 9);
    /// An ORM loads an entity or a collection at its first use.
    pub const LOADS_LAZILY: Marks = Marks(1 << 10);
    /// It lacks its root.
    pub const INCOMPLETE: Marks = Marks(1 << 11);
    /// It is the work of a JIT compiler.
    pub const JIT: Marks = Marks(1 << 12);
    /// It is the work of the collector.
    pub const GC: Marks = Marks(1 << 13);
    /// It waits for a result, or for other threads to arrive.
    pub const AWAITS_RESULT: Marks = Marks(1 << 14);
    /// It waits for a permit or a connection.
    pub const BORROWS: Marks = Marks(1 << 15);
    /// It waits for any of many channels.
    pub const SELECTS: Marks = Marks(1 << 16);
    /// A library is beneath the application's innermost method.
    pub const IN_LIBRARY: Marks = Marks(1 << 17);
    /// Its innermost Java method is interpreted.
    pub const INTERPRETED: Marks = Marks(1 << 18);
    /// That method has called into the JVM, a library or the kernel.
    pub const IN_NATIVE_CODE: Marks = Marks(1 << 19);
    /// It loads or initialises a class.
    pub const LOADS_CLASS: Marks = Marks(1 << 20);

    /// It is inside a query's span.
    pub const QUERIES: Marks = Marks(1 << 21);

    /// It waits for an item or a place in a queue.
    pub const QUEUES: Marks = Marks(1 << 22);

    /// These are about the call that the application's innermost method makes.
    const OF_CALL: Marks = Marks(
        Self::AWAITS_RESULT.0 | Self::BORROWS.0 | Self::QUEUES.0 | Self::SELECTS.0 | Self::IN_LIBRARY.0,
    );

    /// Whether it has any of these.
    pub fn has(self, any: Marks) -> bool {
        self.0 & any.0 != 0
    }

    /// Those of a stack that goes on with a frame.
    pub fn and_then(self, frame: FrameMarks) -> Marks {
        Marks(self.0 & !frame.clears.0 | frame.sets.0)
    }

    /// Those of the JVM's own work, if it is a compiler's or the collector's.
    pub fn of_consumer(consumer: Option<Consumer>) -> Marks {
        match consumer {
            Some(Consumer::Jit) => Marks::JIT,
            Some(Consumer::Gc) => Marks::GC,
            _ => Marks::default(),
        }
    }
}

impl BitOr for Marks {
    type Output = Marks;

    fn bitor(self, other: Marks) -> Marks {
        Marks(self.0 | other.0)
    }
}

/// How a class's name ends, so that shaded copies match too, and how its method's name begins.
#[rustfmt::skip]
const METHODS: &[(&str, &str, Marks)] = &[
    ("/NioEventLoop", "run", Marks::EVENT_LOOP),
    ("/EpollEventLoop", "run", Marks::EVENT_LOOP),
    ("/IOUringEventLoop", "run", Marks::EVENT_LOOP),
    ("/SingleThreadIoEventLoop", "run", Marks::EVENT_LOOP),
    ("xnio/nio/WorkerThread", "run", Marks::EVENT_LOOP),
    ("grizzly/nio/SelectorRunner", "run", Marks::EVENT_LOOP),
    ("/AbstractPollingIoProcessor$Processor", "run", Marks::EVENT_LOOP),
    ("httpserver/ServerImpl$Dispatcher", "run", Marks::EVENT_LOOP),
    ("/HttpClientImpl$SelectorManager", "run", Marks::EVENT_LOOP),
    ("java/awt/EventDispatchThread", "run", Marks::EVENT_LOOP),
    ("concurrent/FutureTask", "runAndReset", Marks::PERIODIC),
    ("java/util/TimerThread", "mainLoop", Marks::PERIODIC),
    ("quartz/core/JobRunShell", "run", Marks::PERIODIC),
    ("/ScheduledMethodRunnable", "run", Marks::PERIODIC),
    ("java/lang/Throwable", "<init>", Marks::MAKES_EXCEPTION),
    ("java/lang/Throwable", "fillInStackTrace", Marks::MAKES_EXCEPTION),
    ("java/lang/Throwable", "getOurStackTrace", Marks::MAKES_EXCEPTION),
    ("java/lang/Throwable", "printStackTrace", Marks::MAKES_EXCEPTION),
    ("java/lang/Runtime", "gc", Marks::ASKS_FOR_GC),
    ("java/lang/System", "gc", Marks::ASKS_FOR_GC),
    ("java/lang/Thread", "dumpThreads", Marks::ASKS_FOR_SAFEPOINT),
    ("management/ThreadImpl", "dumpThreads", Marks::ASKS_FOR_SAFEPOINT),
    ("management/ThreadImpl", "getThreadInfo", Marks::ASKS_FOR_SAFEPOINT),
    ("management/ThreadImpl", "find", Marks::ASKS_FOR_SAFEPOINT),
    ("java/lang/ClassLoader", "loadClass", Marks::LOADS_CLASS),
    ("", "<clinit>", Marks::LOADS_CLASS),
    ("java/lang/ClassLoader", "defineClass", Marks::DEFINES_CLASS),
    ("/Unsafe", "defineAnonymousClass", Marks::DEFINES_CLASS),
    ("java/lang/Thread", "start0", Marks::STARTS_THREAD),
    ("/AbstractPersistentCollection", "initialize", Marks::LOADS_LAZILY),
    ("/AbstractLazyInitializer", "initialize", Marks::LOADS_LAZILY),
    ("indirection/DatabaseValueHolder", "getValue", Marks::LOADS_LAZILY),
    ("concurrent/FutureTask", "get", Marks::AWAITS_RESULT),
    ("concurrent/CompletableFuture", "get", Marks::AWAITS_RESULT),
    ("concurrent/CompletableFuture", "join", Marks::AWAITS_RESULT),
    ("concurrent/ForkJoinTask", "", Marks::AWAITS_RESULT),
    ("concurrent/CountDownLatch", "await", Marks::AWAITS_RESULT),
    ("concurrent/CyclicBarrier", "await", Marks::AWAITS_RESULT),
    ("concurrent/Phaser", "", Marks::AWAITS_RESULT),
    ("Executor", "awaitTermination", Marks::AWAITS_RESULT),
    ("/StructuredTaskScopeImpl", "join", Marks::AWAITS_RESULT),
    ("/StructuredTaskScope", "join", Marks::AWAITS_RESULT),
    ("java/lang/Thread", "join", Marks::AWAITS_RESULT),
    ("concurrent/DefaultPromise", "await", Marks::AWAITS_RESULT),
    ("concurrent/AbstractFuture", "get", Marks::AWAITS_RESULT),
    ("concurrent/Semaphore", "", Marks::BORROWS),
    ("BlockingQueue", "", Marks::QUEUES),
    ("BlockingDeque", "", Marks::QUEUES),
    ("Pool", "borrow", Marks::BORROWS),
    ("Pool", "getConnection", Marks::BORROWS),
    ("Pool", "getPoolEntryBlocking", Marks::BORROWS),
    ("Pool", "acquire", Marks::BORROWS),
    ("Pool", "checkout", Marks::BORROWS),
    ("DataSource", "getConnection", Marks::BORROWS),
    ("ch/SelectorImpl", "", Marks::SELECTS),
    ("epoll/Native", "epollWait", Marks::SELECTS),
];

/// How the names of HotSpot's functions and stubs begin.
const FUNCTIONS: &[(&str, Marks)] = &[
    ("OptoRuntime::handle_exception", Marks::UNWINDS),
    ("OptoRuntime::rethrow", Marks::UNWINDS),
    ("Runtime1::exception_handler_for_pc", Marks::UNWINDS),
    ("InterpreterRuntime::exception_handler_for_exception", Marks::UNWINDS),
    ("SharedRuntime::exception_handler_for_return_address", Marks::UNWINDS),
    ("SharedRuntime::raw_exception_handler_for_return_address", Marks::UNWINDS),
    ("Deoptimization::", Marks::DEOPTIMIZES),
];

/// What one frame adds to the marks of its callers, and takes from them.
#[derive(Clone, Copy, Default)]
pub struct FrameMarks {
    sets: Marks,
    clears: Marks,
}

impl FrameMarks {
    pub fn of(profile: &Profile, frame: FrameId, role: Role) -> FrameMarks {
        let (kind, function) = (profile.frames[frame].kind, profile.function_of(frame));
        let only_if = |applies: bool, marks| if applies { marks } else { Marks::default() };
        if !kind.is_java() {
            let is_pseudo = kind == FrameKind::Pseudo;
            let is_cut = function.name == Function::TRUNCATED || function.broken_reason().is_some();
            let known = FUNCTIONS.iter().filter(|(start, _)| function.name.starts_with(start));
            let sets = known.fold(Marks::default(), |all, &(_, marks)| all | marks)
                | Marks::of_consumer(Consumer::of_frame(Owner::System, profile, frame))
                | only_if(kind == FrameKind::Native, Marks::IN_NATIVE_CODE)
                | only_if(is_pseudo && is_cut, Marks::INCOMPLETE)
                | only_if(is_pseudo && function.name == Function::PINNED, Marks::PINNED);
            return FrameMarks { sets, clears: Marks::default() };
        }
        let known = METHODS.iter().filter(|(class, method, _)| {
            function.class.ends_with(class) && function.name.starts_with(method)
        });
        FrameMarks {
            sets: known.fold(Marks::default(), |all, &(_, _, marks)| all | marks)
                | only_if(kind == FrameKind::Interpreted, Marks::INTERPRETED)
                | only_if(role.owner == Owner::Library && !role.is_glue, Marks::IN_LIBRARY),
            clears: Marks::INTERPRETED
                | Marks::IN_NATIVE_CODE
                | only_if(role.owner == Owner::Application, Marks::OF_CALL),
        }
    }
}
