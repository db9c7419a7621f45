import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** Has the C library's {@code qsort} call a Java comparator, through the foreign function interface of Java 22. */
@SuppressWarnings("restricted")
public final class Upcalls {
    private static final int COUNT = 20_000;

    static int compare(MemorySegment first, MemorySegment second) {
        return Integer.compare(first.get(ValueLayout.JAVA_INT, 0), second.get(ValueLayout.JAVA_INT, 0));
    }

    public static void main(String[] args) throws Throwable {
        Linker linker = Linker.nativeLinker();
        var pointer = ValueLayout.ADDRESS.withTargetLayout(ValueLayout.JAVA_INT);
        var comparison = FunctionDescriptor.of(ValueLayout.JAVA_INT, pointer, pointer);
        MethodHandle compare = MethodHandles.lookup().findStatic(Upcalls.class, "compare", comparison.toMethodType());
        MemorySegment comparator = linker.upcallStub(compare, comparison, Arena.global());
        MethodHandle qsort = linker.downcallHandle(linker.defaultLookup().find("qsort").orElseThrow(),
                FunctionDescriptor.ofVoid(ValueLayout.ADDRESS, ValueLayout.JAVA_LONG, ValueLayout.JAVA_LONG, ValueLayout.ADDRESS));
        MemorySegment numbers = Arena.global().allocate(ValueLayout.JAVA_INT, COUNT);
        for (int round = 0; round < 20; round++) {
            for (int i = 0; i < COUNT; i++) numbers.setAtIndex(ValueLayout.JAVA_INT, i, i * 0x9E3779B9);
            qsort.invokeExact(numbers, (long) COUNT, 4L, comparator);
        }
    }
}
