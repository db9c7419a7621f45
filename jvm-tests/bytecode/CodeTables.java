import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.tree.*;

/**
 * {@code CodeTables PACK}: prints what the line numbers, local variables and type annotations of a pack's methods refer to,
 * as ASM reads them, in terms that probes do not change.
 */
public final class CodeTables {
    /** How many of the instructions before this one are of kinds that no probe adds. */
    private static int position(AbstractInsnNode node) {
        int count = 0;
        while ((node = node.getPrevious()) != null) {
            boolean isOwnCall = node instanceof MethodInsnNode call && !call.owner.equals("Probed");
            count += isOwnCall || node instanceof TypeInsnNode || node instanceof FieldInsnNode ? 1 : 0;
        }
        return count;
    }

    private static <T> List<T> orNone(List<T> list) {
        return list == null ? List.of() : list;
    }

    private static void print(MethodNode method) {
        System.out.println(method.name + method.desc);
        for (AbstractInsnNode node : method.instructions) {
            if (node instanceof LineNumberNode line) {
                System.out.println("line " + line.line + " " + position(line));
            }
            orNone(node.invisibleTypeAnnotations)
                    .forEach(each -> System.out.println("typed instruction " + node.getOpcode() + " " + position(node)));
        }
        for (LocalVariableNode local : orNone(method.localVariables)) {
            System.out.println(local.name + " " + local.signature + " " + position(local.start) + " " + position(local.end));
        }
        for (LocalVariableAnnotationNode local : orNone(method.invisibleLocalVariableAnnotations)) {
            System.out.println("typed local " + position(local.start.get(0)) + " " + position(local.end.get(0)));
        }
        for (TryCatchBlockNode block : method.tryCatchBlocks) {
            if (block.visibleTypeAnnotations != null || block.invisibleTypeAnnotations != null) {
                System.out.println("typed catch " + block.type);
            }
        }
    }

    public static void main(String[] args) throws IOException {
        try (DataInputStream in = new DataInputStream(Files.newInputStream(Path.of(args[0])))) {
            while (in.available() > 0) {
                System.out.println(in.readUTF());
                ClassNode type = new ClassNode();
                new ClassReader(in.readNBytes(in.readInt())).accept(type, 0);
                type.methods.forEach(CodeTables::print);
            }
        }
    }
}
