import java.lang.reflect.Field;
import java.lang.reflect.Method;

/**
 * Runs {@link Branches}, and prints {@code READY}. At the first line of its input it takes all the native memory that
 * it can get in pieces of 64 KB. At the second it gives that back and prints {@code RELEASED}.
 */
public final class Glutton {
    public static void main(String[] args) throws Exception {
        Class<?> kind = Class.forName("sun.misc.Unsafe");
        Field instance = kind.getDeclaredField("theUnsafe");
        instance.setAccessible(true);
        Object unsafe = instance.get(null);
        Method allocate = kind.getMethod("allocateMemory", long.class);
        Method free = kind.getMethod("freeMemory", long.class);
        // The JVM links these calls while it still has memory.
        for (int i = 0; i < 100; i++) free.invoke(unsafe, allocate.invoke(unsafe, 1L));
        long[] held = new long[1000];
        int count = 0;
        Branches.climb(20);
        System.out.println("READY");

        System.in.read();
        for (long size = 1L << 30; size >= 1 << 16; ) {
            try {
                held[count] = (Long) allocate.invoke(unsafe, size);
                count++;
            } catch (java.lang.reflect.InvocationTargetException refused) {
                size /= 2;
            }
        }
        System.in.read();
        while (count > 0) free.invoke(unsafe, held[--count]);
        System.out.println("RELEASED");
        while (System.in.read() >= 0) Thread.yield();
    }
}
