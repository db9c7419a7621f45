import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.function.IntUnaryOperator;

/**
 * Scores payments with rules that it compiles to bytecode, and which the JIT leaves to the interpreter.
 *
 * <p>Usage: {@code java RuleEngine huge-method|code-cache SECONDS}. In {@code huge-method}, {@code
 * FraudRules.applyAsInt} is over HotSpot's limit of 8,000 bytes. In {@code code-cache} every method is small, but the
 * tenants' rules have filled the cache; it needs {@code -XX:ReservedCodeCacheSize=3m -XX:-UseCodeCacheFlushing},
 * with {@code -Xbatch -XX:IncreaseFirstTierCompileThresholdAt=99} so that the cache is full by {@code READY}.
 */
public final class RuleEngine extends ClassLoader {
    private static final int TENANTS = 400;

    static volatile int sink;

    public static void main(String[] args) throws Exception {
        RuleEngine engine = new RuleEngine();
        boolean huge = args[0].equals("huge-method");
        if (!huge) {
            for (int i = 0; i < TENANTS; i++) validate(engine.compile("TenantRules" + i, 900));
        }
        IntUnaryOperator fraud = engine.compile("FraudRules", huge ? 1_200 : 600);
        IntUnaryOperator limits = engine.compile("LimitRules", 200);
        Pacing.repeat("scorer", 1, 30, () -> scoreBatch(fraud, limits));
        Pacing.readyFor(args[1]);
    }

    private static void validate(IntUnaryOperator rules) {
        for (int example = 0; example < 1_500; example++) sink = rules.applyAsInt(example);
    }

    private static void scoreBatch(IntUnaryOperator fraud, IntUnaryOperator limits) {
        for (int payment = 0; payment < 2_000; payment++) sink = scorePayment(payment, fraud, limits);
    }

    private static int scorePayment(int cents, IntUnaryOperator fraud, IntUnaryOperator limits) {
        return Math.max(fraud.applyAsInt(cents), limits.applyAsInt(cents));
    }

    /** Defines a class whose {@code applyAsInt} has eight bytes of straight-line code for each rule. */
    private IntUnaryOperator compile(String name, int rules) throws IOException, ReflectiveOperationException {
        ByteArrayOutputStream code = new ByteArrayOutputStream();
        code.write(0x1b); // iload_1
        for (int i = 0; i < rules; i++) {
            // iload_1, sipush i, ixor, iadd, iconst_3, imul
            code.write(new byte[] {0x1b, 0x11, (byte) (i >> 8), (byte) i, (byte) 0x82, 0x60, 0x06, 0x68});
        }
        code.write(0xac); // ireturn

        ByteArrayOutputStream file = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(file);
        writeShorts(out, 0xcafe, 0xbabe, 0, 52, 14);
        String[] texts = {
            name, "java/lang/Object", "java/util/function/IntUnaryOperator",
            "<init>", "()V", "applyAsInt", "(I)I", "Code"
        };
        for (String text : texts) {
            out.write(1);
            out.writeUTF(text);
        }
        // Constants 9 to 11 are the three classes, and 13 is Object's constructor.
        out.write(new byte[] {7, 0, 1, 7, 0, 2, 7, 0, 3, 12, 0, 4, 0, 5, 10, 0, 10, 0, 12});
        writeShorts(out, 0x21, 9, 10, 1, 11, 0, 2);
        writeMethod(out, 4, new byte[] {0x2a, (byte) 0xb7, 0, 13, (byte) 0xb1}); // aload_0, invokespecial, return
        writeMethod(out, 6, code.toByteArray());
        writeShorts(out, 0);
        return (IntUnaryOperator) defineClass(name, file.toByteArray(), 0, file.size()).getConstructor().newInstance();
    }

    /** The constant after the name is the descriptor. */
    private static void writeMethod(DataOutputStream out, int name, byte[] code) throws IOException {
        writeShorts(out, 1, name, name + 1, 1, 8, 0, code.length + 12, 3, 2, 0, code.length);
        out.write(code);
        writeShorts(out, 0, 0);
    }

    private static void writeShorts(DataOutputStream out, int... values) throws IOException {
        for (int value : values) out.writeShort(value);
    }
}
