/**
 * One thread that takes the name of each task. Usage: {@code java Renamed MICROSECONDS [NAMER]}, with the length of a
 * task. With {@code main} as NAMER, the main thread gives the names. Prints {@code READY}, and runs until it is killed.
 */
public final class Renamed {
    static volatile long sink;
    private static volatile boolean importing;

    public static void main(String[] args) throws InterruptedException {
        long nanos = Long.parseLong(args[0]) * 1000;
        boolean byMain = args.length > 1;
        Thread worker = new Thread(byMain ? Renamed::obey : () -> alternate(nanos), "job-export");
        worker.start();
        System.out.println("READY");
        while (byMain) {
            Thread.sleep(nanos / 1_000_000);
            worker.setName(importing ? "job-export" : "job-import");
            importing = !importing;
        }
    }

    private static void alternate(long nanos) {
        while (true) {
            Thread.currentThread().setName("job-import");
            importJob(nanos);
            Thread.currentThread().setName("job-export");
            exportJob(nanos);
        }
    }

    private static void obey() {
        while (true) {
            if (importing) importJob(100_000); else exportJob(100_000);
        }
    }

    private static void importJob(long nanos) { spin(nanos); }

    private static void exportJob(long nanos) { spin(nanos); }

    private static void spin(long nanos) {
        for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) sink++;
    }
}
