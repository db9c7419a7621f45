import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import java.util.ArrayList;
import java.util.List;

/** Code of javac's that is awkward to put probes in. The tests call each public member that takes an int with 0 to 3. */
@JavacShapes.Hidden(nested = @JavacShapes.Shown({"a", "b"}))
public final class JavacShapes implements Cloneable {
    private static final Object OUTER = new Object();
    private static final Object INNER = new Object();

    @Retention(RetentionPolicy.RUNTIME)
    @interface Shown {
        String[] value() default {};
    }

    @interface Hidden {
        Shown nested();
    }

    @Target(ElementType.TYPE_USE)
    @interface Typed {}

    public interface WithCode {
        static long twice(int n) {
            return new WithCode() {}.doubled(n);
        }

        default long doubled(long n) {
            return n > 1 ? n << 1 : 4 / n;
        }
    }

    public JavacShapes(int n) {
        this(n, new StringBuilder(n > 1 ? "large" : "small").append(6 / n).toString());
        if (n == 1) {
            return;
        }
        OUTER.toString().charAt(n == 2 ? -1 : 0);
    }

    private JavacShapes(long unused, String text) {
        text = text.trim();
    }

    @Shown
    @Hidden(nested = @Shown)
    public static void empty(int n) {}

    public static String operands(int n) {
        return new JavacShapes(0, "made").overwrites(n, "given");
    }

    private String overwrites(double n, String text) {
        text = "returned " + 2 / (int) n;
        return text;
    }

    public static int loopsToTheStart(int n) {
        do {
            n += 3;
        } while (n < 20);
        return n;
    }

    public static double switches(int n) {
        switch (n) {
            case 0: return 0.5;
            case 1: return 1.5;
            case 2: break;
            default: n *= 1000;
        }
        switch (n) {
            case 2: return 1 / (n - 2);
            case 3000: return 3.5;
            default: return -1;
        }
    }

    public static Object catchesEverything(int n) {
        int rounds = 0;
        try {
            if (n == 0) {
                return "early";
            }
            return 6 / (n - 1);
        } catch (Throwable e) {
            return "caught " + rounds;
        } finally {
            if (n == 3) {
                throw new IllegalStateException("round " + ++rounds);
            }
        }
    }

    public static synchronized int locksItsClass(int n) {
        return n > 1 ? n : 1 / n;
    }

    public static int locksTwice(int n) {
        synchronized (OUTER) {
            for (int i = 0; i < 3; i++) {
                synchronized (INNER) {
                    if (i == n) {
                        return 6 / n;
                    }
                }
            }
        }
        return -1;
    }

    public static Object annotatesTypes(int n) {
        @Typed List<@Typed String> list = new @Typed ArrayList<>();
        if (list.size() == n) {
            return "none";
        }
        try {
            Object value = n == 1 ? list : String.valueOf(n);
            @Typed String text = (@Typed String) value;
            return value instanceof @Typed Comparable ? text.trim() : null;
        } catch (@Typed ClassCastException e) {
            return e.getClass().getName();
        }
    }
}
