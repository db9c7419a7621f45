import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Calls native functions a known number of times. Each line of input is a command, and "done N" follows the Nth. */
public class Breakpoints {
    static volatile Object kept;

    /** 300 calls of `counted(10)` and 700 of `counted(1000)`, each of which writes `watched_total`. */
    static native void count();

    /** 5 calls of `counted(1)`, with signals blocked. */
    static native void countBlocked();

    /** 50 calls of each function of the C library that a signal handler may use, and of `malloc(24)`. */
    static native void callLibc();

    /** Very many calls of `hot`. */
    static native void runHot();

    /** Writes to 500 new pages. */
    static native void touchPages();

    /** Moves the thread to its first or last processor, whose number it gives, and makes the last one's SCHED_BATCH. */
    static native int settle(boolean isLast);

    static native void spin(int milliseconds);

    static void onFirst() {
        System.out.println("first " + settle(false));
        spin(300);
        touchPages();
    }

    static void onLast() {
        System.out.println("last " + settle(true));
        spin(300);
        touchPages();
    }

    static void allocateHumongous() {
        for (int i = 0; i < 7; i++) {
            kept = new byte[3 << 20];
        }
    }

    static void inThread(Runnable work) throws InterruptedException {
        Thread thread = new Thread(work, "worker");
        thread.start();
        thread.join();
    }

    static void everything() throws InterruptedException {
        Thread waiter = new Thread(() -> {
            synchronized (Breakpoints.class) {
                callLibc();
            }
        });
        synchronized (Breakpoints.class) {
            waiter.start();
            while (waiter.getState() != Thread.State.BLOCKED) {
                Thread.sleep(1);
            }
            spin(200);
        }
        waiter.join();
        contend();
        allocateHumongous();
        System.gc();
    }

    /** Leaks 1 MB from `malloc`, and waits for a pthread mutex. */
    static native void contend();

    public static void main(String[] arguments) throws Exception {
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        int done = 0;
        for (String line; (line = input.readLine()) != null; ) {
            switch (line) {
                case "load": System.loadLibrary("breakpoints"); break;
                case "count": count(); break;
                case "thread": inThread(Breakpoints::count); break;
                case "blocked": countBlocked(); break;
                case "libc": callLibc(); break;
                case "hot": runHot(); break;
                case "pages": touchPages(); break;
                case "humongous": allocateHumongous(); break;
                case "everything": everything(); break;
                case "processors":
                    inThread(Breakpoints::onFirst);
                    inThread(Breakpoints::onLast);
                    break;
                default: throw new IllegalArgumentException(line);
            }
            System.out.println("done " + ++done + ".");
        }
    }
}
