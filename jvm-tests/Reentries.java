import java.util.ArrayList;
import java.util.List;

/**
 * Threads leave {@code Object.wait} in each way, and find the monitor taken. Usage: {@code java Reentries [virtual]}.
 *
 * <p>Each step waits for a line on stdin. {@code WAITED METHOD N} is the nanoseconds from the end of the method's waits
 * until it had the monitor back, by the program's clock. It spends about as long in the waits themselves.
 */
public final class Reentries {
    private static final int ROUNDS = 12;
    private static final long MILLIS = 120;

    private static final class Mailbox {
        /** When the wait ended or will end, by {@code System.nanoTime}. */
        long end;
        long waited;
        volatile int round;
    }

    private interface Work {
        void run() throws Exception;
    }

    private interface OnMailbox {
        void run(Mailbox mailbox) throws Exception;
    }

    private static boolean virtual;

    public static void main(String[] args) throws Exception {
        virtual = args.length > 0;
        Mailbox kept = new Mailbox();
        await(start(virtual, () -> neverNotified(new Mailbox())), Thread.State.WAITING);
        Thread early = start(virtual, () -> notifiedEarly(kept));
        await(early, Thread.State.WAITING);
        Thread late = start(virtual, () -> timedOutEarly(kept));
        await(late, Thread.State.TIMED_WAITING);
        synchronized (kept) {
            kept.notify();
            await(late, Thread.State.BLOCKED);
            step("READY");
            List<Thread> holders = new ArrayList<>();
            holders.add(start(false, () -> hold("afterNotify", Reentries::afterNotify)));
            holders.add(start(false, () -> hold("afterTimeout", Reentries::afterTimeout)));
            holders.add(start(false, () -> hold("afterInterrupt", Reentries::afterInterrupt)));
            for (Thread holder : holders) holder.join();
            step("DONE");
            System.exit(0);
        }
    }

    private static void neverNotified(Mailbox mailbox) throws Exception {
        synchronized (mailbox) { mailbox.wait(); }
    }

    private static void notifiedEarly(Mailbox mailbox) throws Exception {
        synchronized (mailbox) { mailbox.wait(); }
    }

    private static void timedOutEarly(Mailbox mailbox) throws Exception {
        synchronized (mailbox) {
            while (true) mailbox.wait(MILLIS);
        }
    }

    private static void afterNotify(Mailbox mailbox) throws Exception { mailbox.wait(); }

    private static void afterTimeout(Mailbox mailbox) throws Exception {
        mailbox.end = System.nanoTime() + MILLIS * 1_000_000;
        mailbox.wait(MILLIS);
    }

    private static void afterInterrupt(Mailbox mailbox) {
        try {
            mailbox.wait();
        } catch (InterruptedException expected) {
            return;
        }
    }

    /** In each round, takes the monitor that the waiter has left, and keeps it for a while after the wait's end. */
    private static void hold(String method, OnMailbox wait) throws Exception {
        Mailbox mailbox = new Mailbox();
        Thread waiter = start(virtual, () -> {
            synchronized (mailbox) {
                while (mailbox.round++ < ROUNDS) {
                    wait.run(mailbox);
                    mailbox.waited += System.nanoTime() - mailbox.end;
                }
            }
        });
        for (int round = 1; round <= ROUNDS; round++) {
            while (mailbox.round < round) Thread.sleep(1);
            synchronized (mailbox) {
                Thread.sleep(MILLIS);
                if (!method.equals("afterTimeout")) mailbox.end = System.nanoTime();
                if (method.equals("afterNotify")) mailbox.notify();
                if (method.equals("afterInterrupt")) waiter.interrupt();
                Thread.sleep(MILLIS);
            }
        }
        waiter.join();
        System.out.println("WAITED " + method + " " + mailbox.waited);
    }

    private static void await(Thread thread, Thread.State state) throws Exception {
        while (thread.getState() != state) Thread.sleep(1);
    }

    private static void step(String announcement) throws Exception {
        System.out.println(announcement);
        System.in.read();
    }

    private static Thread start(boolean isVirtual, Work work) throws Exception {
        Runnable task = () -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        };
        if (isVirtual) return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        Thread thread = new Thread(task);
        thread.start();
        return thread;
    }
}
