import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/**
 * Hands work to executors of every kind, whose workers are already waiting when it prints {@code READY}.
 *
 * <p>Usage: {@code java Tasks}. It reads commands, and prints {@code DONE COMMAND} after each. {@code all} calls each
 * {@code via} method once, and then has every pool do {@code work} that none of them asked for. {@code tail} is {@code
 * Incidents tail} with its slow part on an executor. Tomcat's, Jetty's and Netty's pools are used if they are on the
 * class path.
 */
public final class Tasks {
    private static final long MS = 1_000_000;
    private static final Semaphore DONE = new Semaphore(0);
    private static final Runnable WORK = () -> {
        work();
        DONE.release();
    };
    private static final ThreadPoolExecutor POOL = new Pool(true);
    private static final ThreadPoolExecutor SILENT_POOL = new Pool(false);
    private static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);
    private static final ForkJoinPool FORK_JOIN = new ForkJoinPool(3);
    private static final ExecutorService RELOADERS = Executors.newFixedThreadPool(2);
    private static final List<Executor> LIBRARIES = new ArrayList<>();
    private static final CompletableFuture<Integer> SOURCE = new CompletableFuture<>();
    private static final CompletableFuture<Integer> SECOND_SOURCE = new CompletableFuture<>();
    private static final AtomicInteger REQUESTS = new AtomicInteger();

    private static final class Pool extends ThreadPoolExecutor {
        private final boolean callsSuper;

        Pool(boolean callsSuper) {
            super(1, 1, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>());
            this.callsSuper = callsSuper;
        }

        @Override
        protected void beforeExecute(Thread thread, Runnable task) {
            if (callsSuper) super.beforeExecute(thread, task);
        }

        @Override
        protected void afterExecute(Runnable task, Throwable thrown) {
            if (callsSuper) super.afterExecute(task, thrown);
        }
    }

    /** A hook that called one of these would run the application's code. */
    private static final class Touchy implements Runnable {
        @Override
        public void run() { WORK.run(); }

        @Override
        public int hashCode() { return crash(); }

        @Override
        public boolean equals(Object other) { return crash() > 0; }

        @Override
        public String toString() { return "" + crash(); }

        private static int crash() {
            Runtime.getRuntime().halt(3);
            return 0;
        }
    }

    private static final class Tree extends RecursiveAction {
        private static final long serialVersionUID = 1;
        private final int depth;

        Tree(int depth) { this.depth = depth; }

        @Override
        protected void compute() {
            if (depth == 0) {
                work();
            } else {
                ForkJoinTask<Void> left = new Tree(depth - 1).fork(), right = new Tree(depth - 1).fork();
                right.join();
                left.join();
            }
        }
    }

    private static void work() { pause(1); }

    private static void pause(long millis) { LockSupport.parkNanos(millis * MS); }

    private static void await(int works) { DONE.acquireUninterruptibly(works); }

    private static void repeat(int times, Executor executor, Runnable task) {
        for (int i = 0; i < times; i++) executor.execute(task);
        await(times);
    }

    static void viaExecute() { repeat(3, POOL, new Touchy()); }

    static void viaSilentOverride() { repeat(2, SILENT_POOL, WORK); }

    static void viaNewWorker() {
        ExecutorService pool = Executors.newCachedThreadPool();
        repeat(1, pool, WORK);
        pool.shutdown();
    }

    static void viaQueue() throws Exception {
        Semaphore gate = new Semaphore(0);
        POOL.submit(() -> gate.acquireUninterruptibly());
        Future<?> queued = POOL.submit(Tasks::work);
        Thread.sleep(100);
        gate.release();
        queued.get();
    }

    static void viaCompletionService() throws Exception {
        CompletionService<String> service = new ExecutorCompletionService<>(POOL);
        service.submit(Tasks::work, "done");
        service.take();
    }

    static void viaInvokeAll() throws Exception {
        POOL.invokeAll(Collections.nCopies(3, Executors.callable(Tasks::work)));
    }

    static void viaRejection() {
        ExecutorService closed = Executors.newCachedThreadPool();
        closed.shutdown();
        try {
            closed.execute(WORK);
        } catch (RejectedExecutionException expected) {
            TIMER.schedule(WORK, 1, TimeUnit.HOURS).cancel(false);
        }
    }

    static void viaDelay() throws Exception { TIMER.schedule(Tasks::work, 200, TimeUnit.MILLISECONDS).get(); }

    static void viaPeriod() {
        AtomicInteger runs = new AtomicInteger();
        TIMER.scheduleWithFixedDelay(() -> {
            if (runs.incrementAndGet() > 2) throw new CancellationException();
            WORK.run();
        }, 0, 1, TimeUnit.MILLISECONDS);
        await(2);
    }

    static void viaItself() {
        AtomicInteger runs = new AtomicInteger();
        POOL.execute(new Runnable() {
            @Override
            public void run() {
                WORK.run();
                if (runs.incrementAndGet() < 70) POOL.execute(this);
            }
        });
        await(70);
    }

    static void viaOwnThread() throws Exception {
        FutureTask<String> task = new FutureTask<>(Tasks::work, "done");
        new Thread(task).start();
        task.get();
    }

    static void viaSameThread() { new FutureTask<>(Tasks::work, "done").run(); }

    static void viaAsyncSuppliers() {
        CompletableFuture.runAsync(WORK);
        CompletableFuture.runAsync(WORK, POOL);
        CompletableFuture.runAsync(WORK, FORK_JOIN);
        CompletableFuture.supplyAsync(() -> after(1), task -> new Thread(task).start());
        CompletableFuture.completedFuture(1).thenApplyAsync(Tasks::after, POOL);
        await(5);
    }

    private static <T> T after(T value) {
        WORK.run();
        return value;
    }

    /** Nine stages, which {@link #viaTheirCompleter} sets off. */
    static void viaStages() {
        SOURCE.thenApply(Tasks::after);
        SOURCE.thenRunAsync(WORK, POOL);
        SOURCE.thenAcceptAsync(Tasks::after, FORK_JOIN);
        SOURCE.thenCompose(value -> after(SOURCE));
        SOURCE.handle((value, thrown) -> after(value));
        SOURCE.whenCompleteAsync((value, thrown) -> after(value), task -> new Thread(task).start());
        SOURCE.thenCombine(SECOND_SOURCE, (first, second) -> after(first));
        SECOND_SOURCE.runAfterBothAsync(SOURCE, WORK, POOL);
        SECOND_SOURCE.acceptEither(SOURCE, Tasks::after);
    }

    static void viaTheirCompleter() {
        SOURCE.complete(1);
        pause(50);
        SECOND_SOURCE.complete(2);
        await(9);
    }

    static void viaForkJoin() {
        FORK_JOIN.invoke(new Tree(3));
        repeat(1, FORK_JOIN, WORK);
    }

    static void viaParallelStream() { IntStream.range(0, 16).parallel().forEach(each -> work()); }

    static void viaLibraries() { LIBRARIES.forEach(pool -> repeat(2, pool, WORK)); }

    /** The threads' starts and sleeps are the scheduler's tasks, and none of the request's. */
    static void virtualThreads() throws Exception {
        ExecutorService executor =
                (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        repeat(2, executor, WORK);
        executor.submit(Tasks::work).get();
    }

    static void virtualScope() throws Exception {
        Class<?> type = Class.forName("java.util.concurrent.StructuredTaskScope");
        Object scope = type.isInterface() ? type.getMethod("open").invoke(null) : type.getConstructor().newInstance();
        type.getMethod("fork", Callable.class).invoke(scope, Executors.callable(Tasks::work));
        type.getMethod("join").invoke(scope);
        type.getMethod("close").invoke(scope);
    }

    private static void all() throws Exception {
        boolean hasVirtualThreads = Double.parseDouble(System.getProperty("java.specification.version")) >= 21;
        List<Method> methods = new ArrayList<>();
        Collections.addAll(methods, Tasks.class.getDeclaredMethods());
        methods.sort(Comparator.comparing(Method::getName));
        for (Method method : methods) {
            if (method.getName().startsWith(hasVirtualThreads ? "vi" : "via")) method.invoke(null);
        }
        useEveryPool();
    }

    private static void useEveryPool() {
        for (Executor pool : new Executor[] {POOL, SILENT_POOL, TIMER, FORK_JOIN, RELOADERS}) repeat(1, pool, WORK);
        LIBRARIES.forEach(pool -> repeat(1, pool, WORK));
    }

    private static void tail() throws InterruptedException {
        Thread[] clients = new Thread[4];
        for (int i = 0; i < clients.length; i++) {
            clients[i] = new Thread(() -> IntStream.range(0, 150).forEach(each -> handle()));
            clients[i].start();
        }
        for (Thread client : clients) client.join();
    }

    private static void handle() {
        query();
        try {
            if (REQUESTS.incrementAndGet() % 50 == 0) RELOADERS.submit(Tasks::reloadCatalogue).get();
        } catch (InterruptedException | ExecutionException e) {
            throw new IllegalStateException(e);
        }
    }

    private static void query() { pause(8); }

    private static void reloadCatalogue() { pause(200); }

    private static void startLibraries() throws ReflectiveOperationException {
        Class<?> tomcat = Class.forName("org.apache.tomcat.util.threads.ThreadPoolExecutor");
        LIBRARIES.add((Executor) tomcat.getConstructor(int.class, int.class, long.class, TimeUnit.class, BlockingQueue.class)
                .newInstance(1, 1, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<Runnable>()));
        Object jetty = Class.forName("org.eclipse.jetty.util.thread.QueuedThreadPool").getConstructor().newInstance();
        jetty.getClass().getMethod("start").invoke(jetty);
        LIBRARIES.add((Executor) jetty);
        LIBRARIES.add((Executor) Class.forName("io.netty.util.concurrent.DefaultEventExecutor").getConstructor().newInstance());
    }

    public static void main(String[] args) throws Exception {
        if (Tasks.class.getResource("/io/netty/util/concurrent/DefaultEventExecutor.class") != null) startLibraries();
        useEveryPool();
        System.out.println("READY");
        for (Scanner commands = new Scanner(System.in); commands.hasNext(); ) {
            String command = commands.next();
            if (command.equals("tail")) tail(); else all();
            System.out.println("DONE " + command);
        }
        System.exit(0);
    }
}
