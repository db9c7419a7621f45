import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;

/**
 * Has half a million methods in one class loader. Usage: {@code java ManyMethods}. Prints {@code READY}, and ends when
 * stdin does.
 */
public final class ManyMethods extends ClassLoader {
    private static final int CLASSES = 2500;
    private static final int METHODS = 200;
    private static final int PUBLIC_ABSTRACT = 0x401;

    public static void main(String[] args) throws Exception {
        ManyMethods loader = new ManyMethods();
        for (int i = 0; i < CLASSES; i++) {
            byte[] file = classFile("Wide" + i);
            Class.forName(loader.defineClass(null, file, 0, file.length).getName(), true, loader);
        }
        System.out.println("READY");
        while (System.in.read() >= 0) {
            loader.hashCode();
        }
    }

    private static byte[] classFile(String name) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(bytes);
        shorts(out, 0xCAFE, 0xBABE, 0, 52, 6 + METHODS);
        text(out, name);
        text(out, "java/lang/Object");
        for (int entry = 1; entry <= 2; entry++) {
            out.writeByte(7);
            out.writeShort(entry);
        }
        text(out, "()V");
        for (int i = 0; i < METHODS; i++) text(out, "m" + i);
        shorts(out, PUBLIC_ABSTRACT, 3, 4, 0, 0, METHODS);
        for (int i = 0; i < METHODS; i++) shorts(out, PUBLIC_ABSTRACT, 6 + i, 5, 0);
        shorts(out, 0);
        return bytes.toByteArray();
    }

    private static void text(DataOutputStream out, String text) throws IOException {
        out.writeByte(1);
        out.writeUTF(text);
    }

    private static void shorts(DataOutputStream out, int... values) throws IOException {
        for (int value : values) out.writeShort(value);
    }
}
