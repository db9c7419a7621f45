/**
 * Has a new stack at nearly every sample. Usage: {@code Branches TRUNK}. It prints {@code READY}, and runs until its
 * input ends.
 *
 * <p>Every stack has TRUNK frames of {@code trunk}, and then 40 of {@code left} or {@code right}, drawn at random.
 */
public final class Branches {
    private static final int LEVELS = 40;

    static volatile long sink;

    public static void main(String[] args) throws Exception {
        climb(Integer.parseInt(args[0]));
        System.out.println("READY");
        while (System.in.read() >= 0) Thread.yield();
    }

    static void climb(int frames) {
        Thread climber = new Thread(() -> trunk(frames), "climber");
        climber.setDaemon(true);
        climber.start();
    }

    private static long trunk(int frames) {
        if (frames > 1) return trunk(frames - 1) + 1;
        for (long path = 1; ; ) {
            path = path * 6364136223846793005L + 1442695040888963407L;
            sink = left(LEVELS, path);
        }
    }

    private static long left(int levels, long path) {
        return levels == 0 ? leaf(path) : (path < 0 ? left(levels - 1, path << 1) : right(levels - 1, path << 1)) + 1;
    }

    private static long right(int levels, long path) {
        return levels == 0 ? leaf(path) : (path < 0 ? left(levels - 1, path << 1) : right(levels - 1, path << 1)) + 2;
    }

    private static long leaf(long value) {
        for (int i = 0; i < 10_000; i++) value = value * 31 + (value >>> 9);
        return value;
    }
}
