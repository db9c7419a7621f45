import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * Objects with known paths from GC roots: {@code java Retainers kinds}, or {@code java Retainers ballast MILLIONS}.
 *
 * <p>After a line on standard input it allocates, prints {@code DONE}, and waits for another line. With {@code kinds}, each
 * method {@code in...} leaves arrays of {@code long} in one kind of root or collection. With {@code ballast}, a hash map and a
 * linked list have so many million objects from the start. Arrays then go to a small list, and to the far end of the long one.
 */
public final class Retainers {
    private static final int ARRAYS = 40;
    private static final List<Object> LIST = new ArrayList<>();
    private static final List<Object> LINKED = new LinkedList<>();
    private static final Map<Integer, Object> HASHED = new HashMap<>();
    private static final Map<Integer, Object> ORDERED = new LinkedHashMap<>();
    private static final Map<Integer, Object> SORTED = new TreeMap<>();
    private static final Map<Integer, Object> CONCURRENT = new ConcurrentHashMap<>();
    private static final ThreadLocal<List<Object>> CONTEXT = ThreadLocal.withInitial(ArrayList::new);
    private static final List<Object> REFERENCES = new ArrayList<>();
    private static final Map<Integer, Object> BALLAST = new HashMap<>();
    private static final ClassValue<List<Object>> PER_CLASS = new ClassValue<List<Object>>() {
        @Override
        protected List<Object> computeValue(Class<?> type) {
            return new ArrayList<>();
        }
    };

    private static Link chain;
    private static Supplier<Object> lambda;
    static volatile Object escaped;

    /** JVMTI numbers the fields of interfaces first, and each interface once. */
    interface Named {
        Object NAME = new Object();
        int VERSION = 1;
    }

    interface Registry extends Named {
        long SERIAL = 2;
        Derived INSTANCE = new Derived();
    }

    static class Base implements Named {
        static Object unused;
        int count;
        Object decoy = new Object();
        Object inherited;
    }

    static final class Derived extends Base implements Registry, Named {
        static Object ofClass;
        long stamp;
        Object own;
    }

    static final class Link {
        Link next;
        Object payload;
    }

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        Link last = args[0].equals("ballast") ? ballast(Integer.parseInt(args[1])) : null;
        System.out.println("READY");
        input.readLine();
        // A thread that is older than the recording is not sampled at first.
        for (int i = 0; i < 4096; i++) escaped = new byte[16 * 1024];
        if (last == null) {
            kinds();
        } else {
            inList();
            atEndOfChain(last);
            last = null;
            System.gc();
        }
        System.out.println("DONE");
        input.readLine();
    }

    private static Link ballast(int millions) {
        for (int i = 0; i < millions * 250_000; i++) BALLAST.put(i, "");
        Link last = chain = new Link();
        for (int i = 0; i < millions * 500_000; i++) last = last.next = new Link();
        return last;
    }

    private static void kinds() throws Exception {
        inList();
        inLinkedList();
        inHashMap();
        inLinkedHashMap();
        inTreeMap();
        inConcurrentMap();
        inChain();
        inInheritedField();
        inOwnField();
        inStaticOfSubclass();
        inLambda();
        inThreadLocal();
        inClassValue();
        inSoftReference();
        inWeakReference();
        inNothing();
        CountDownLatch held = new CountDownLatch(2);
        Thread thread = new Thread(() -> inLocal(held));
        thread.setDaemon(true);
        thread.start();
        Runnable virtual = () -> inVirtualThread(held);
        try {
            escaped = Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, virtual);
        } catch (NoSuchMethodException e) {
            held.countDown();
        }
        held.await();
    }

    private static long[] array() {
        return new long[8 * 1024];
    }

    private static Object[] arrays() {
        Object[] arrays = new Object[ARRAYS];
        for (int i = 0; i < ARRAYS; i++) arrays[i] = array();
        return arrays;
    }

    /** Thousands of small entries lie between the arrays. */
    private static void fill(Map<Integer, Object> map) {
        for (int i = 0; i < ARRAYS * 100; i++) map.put(i * 64, i % 100 == 0 ? array() : new int[0][]);
    }

    /** The ways through a weak and a soft reference are no longer than the strong one. */
    private static void inList() {
        Object[] arrays = arrays();
        REFERENCES.add(new WeakReference<>(arrays));
        REFERENCES.add(new SoftReference<>(arrays));
        LIST.add(new Object[] {new Object[] {arrays}});
    }

    private static void inLinkedList() {
        for (int i = 0; i < ARRAYS * 100; i++) LINKED.add(i % 100 == 0 ? array() : LIST);
    }

    private static void inHashMap() { fill(HASHED); }

    private static void inLinkedHashMap() { fill(ORDERED); }

    private static void inTreeMap() { fill(SORTED); }

    private static void inConcurrentMap() { fill(CONCURRENT); }

    private static void inChain() {
        for (int i = 1; i <= ARRAYS * 100; i++) {
            Link link = new Link();
            link.next = chain;
            link.payload = i % 100 == 1 ? array() : null;
            chain = link;
        }
    }

    private static void atEndOfChain(Link last) { last.payload = arrays(); }

    private static void inInheritedField() { Registry.INSTANCE.inherited = arrays(); }

    private static void inOwnField() { Registry.INSTANCE.own = arrays(); }

    private static void inStaticOfSubclass() { Derived.ofClass = arrays(); }

    private static void inLambda() {
        Object captured = arrays();
        lambda = () -> captured;
    }

    private static void inThreadLocal() { CONTEXT.get().add(arrays()); }

    private static void inClassValue() { PER_CLASS.get(Link.class).add(arrays()); }

    private static void inSoftReference() { REFERENCES.add(new SoftReference<>(arrays())); }

    private static void inWeakReference() { REFERENCES.add(new WeakReference<>(arrays())); }

    private static void inNothing() { arrays(); }

    private static void inLocal(CountDownLatch held) {
        Object[] local = arrays();
        held.countDown();
        while (local.length > 0) LockSupport.park();
        escaped = local;
    }

    private static void inVirtualThread(CountDownLatch held) {
        Object[] local = arrays();
        held.countDown();
        while (local.length > 0) LockSupport.park();
        escaped = local;
    }
}
