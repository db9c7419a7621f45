import static org.objectweb.asm.Opcodes.*;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Consumer;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.TypeReference;

/** {@code OddShapes DIRECTORY}: writes valid classes that javac would not, as other compilers and agents do. */
public final class OddShapes {
    private final ClassWriter writer;
    private final String name;

    private OddShapes(String name, int version) {
        this.name = name;
        writer = new ClassWriter(version >= V1_7 ? ClassWriter.COMPUTE_FRAMES : ClassWriter.COMPUTE_MAXS);
        writer.visit(version, ACC_PUBLIC | ACC_SUPER, name, null, "java/lang/Object", null);
    }

    private OddShapes method(String method, Consumer<MethodVisitor> body) {
        boolean isConstructor = method.equals("<init>");
        MethodVisitor code = writer.visitMethod(
                ACC_PUBLIC | (isConstructor ? 0 : ACC_STATIC), method, isConstructor ? "(I)V" : "(I)I", null, null);
        body.accept(code);
        code.visitMaxs(0, 0);
        return this;
    }

    private void save(String directory) throws IOException {
        Files.write(Path.of(directory, name + ".class"), writer.toByteArray());
    }

    private static void ops(MethodVisitor code, int... opcodes) {
        for (int opcode : opcodes) {
            code.visitInsn(opcode);
        }
    }

    private static Label ifZero(MethodVisitor code, int local) {
        Label label = new Label();
        code.visitVarInsn(ILOAD, local);
        code.visitJumpInsn(IFEQ, label);
        return label;
    }

    /** Nine bytes that return if the argument is zero, and otherwise lower it. */
    private static void countDownAndReturn(MethodVisitor code) {
        Label next = new Label();
        code.visitVarInsn(ILOAD, 0);
        code.visitJumpInsn(IFNE, next);
        ops(code, ICONST_5, IRETURN);
        code.visitLabel(next);
        code.visitIincInsn(0, -1);
    }

    /** Returns with values left on the stack, inside a handler's range, as Kotlin and Scala do. */
    private static void untidyReturns(MethodVisitor code) {
        Label start = new Label(), end = new Label();
        code.visitTryCatchBlock(start, end, end, "java/lang/Throwable");
        code.visitTryCatchAnnotation(TypeReference.newTryCatchReference(0).getValue(), null, "LTyped;", true);
        code.visitLabel(start);
        countDownAndReturn(code);
        countDownAndReturn(code);
        ops(code, LCONST_1, ICONST_4);
        code.visitVarInsn(ILOAD, 0);
        ops(code, IDIV, IRETURN, ICONST_0, IRETURN);
        code.visitLabel(end);
        ops(code, ICONST_M1, IRETURN);
    }

    /** The last instruction is a return that is a branch's target, and all that a handler before it covers. */
    private static void endsInARange(MethodVisitor code) {
        Label start = new Label(), end = new Label(), handler = new Label();
        code.visitTryCatchBlock(start, end, handler, null);
        code.visitVarInsn(ILOAD, 0);
        code.visitJumpInsn(GOTO, start);
        code.visitLabel(handler);
        ops(code, POP, ICONST_M1, IRETURN);
        code.visitLabel(start);
        ops(code, IRETURN);
        code.visitLabel(end);
    }

    private static void manyLocals(MethodVisitor code) {
        code.visitVarInsn(ILOAD, 0);
        code.visitVarInsn(ISTORE, 300);
        countDownAndReturn(code);
        code.visitVarInsn(ILOAD, 300);
        ops(code, IRETURN);
    }

    /** One branch forward and one back, which fit 16 bits until the returns between them grow. */
    private static void farBranches(MethodVisitor code) {
        Label start = new Label();
        Label end = ifZero(code, 0);
        code.visitLabel(start);
        for (int i = 0; i < 2; i++) {
            countDownAndReturn(code);
        }
        for (int i = 0; i < 3; i++) {
            Label next = new Label();
            code.visitVarInsn(ILOAD, 0);
            code.visitJumpInsn(IFGE, next);
            ops(code, ICONST_M1, IRETURN);
            code.visitLabel(next);
        }
        ops(code, new int[32_724]);
        code.visitVarInsn(ILOAD, 0);
        code.visitJumpInsn(IFGE, start);
        code.visitLabel(end);
        ops(code, ICONST_3, IRETURN);
    }

    private static Consumer<MethodVisitor> ofLength(int bytes) {
        return code -> {
            ops(code, new int[bytes - 2]);
            ops(code, ICONST_1, IRETURN);
        };
    }

    private static void subroutine(MethodVisitor code) {
        Label subroutine = new Label();
        code.visitJumpInsn(JSR, subroutine);
        ops(code, ICONST_4);
        code.visitVarInsn(ILOAD, 0);
        ops(code, IDIV, IRETURN);
        code.visitLabel(subroutine);
        code.visitVarInsn(ASTORE, 1);
        countDownAndReturn(code);
        code.visitVarInsn(RET, 1);
    }

    private static void callSuper(MethodVisitor code) {
        code.visitMethodInsn(INVOKESPECIAL, "java/lang/Object", "<init>", "()V", false);
    }

    /** Calls super() on two paths, as Groovy does. On one, another object is made while {@code this} is on the stack. */
    private static void twoSuperCalls(MethodVisitor code) {
        Label start = new Label(), end = new Label();
        code.visitTryCatchBlock(start, end, end, null);
        Label other = ifZero(code, 1);
        code.visitTypeInsn(NEW, "java/lang/Object");
        code.visitVarInsn(ALOAD, 0);
        ops(code, DUP_X1, SWAP);
        callSuper(code);
        callSuper(code);
        code.visitLabel(start);
        ops(code, RETURN);
        code.visitLabel(end);
        ops(code, RETURN);
        code.visitLabel(other);
        code.visitVarInsn(ALOAD, 0);
        callSuper(code);
        ops(code, RETURN);
    }

    /** Catches an exception before super(), as JDK 25's constructors may. */
    private static void catchesEarly(MethodVisitor code) {
        Label start = new Label(), end = new Label(), after = new Label();
        code.visitTryCatchBlock(start, end, end, "java/lang/ArithmeticException");
        code.visitLabel(start);
        ops(code, ICONST_1);
        code.visitVarInsn(ILOAD, 1);
        ops(code, IDIV, POP);
        code.visitJumpInsn(GOTO, after);
        code.visitLabel(end);
        ops(code, POP);
        code.visitLabel(after);
        code.visitVarInsn(ALOAD, 0);
        callSuper(code);
        ops(code, RETURN);
    }

    public static void main(String[] args) throws IOException {
        for (int version : new int[] {V1_4, V1_6, V1_8}) {
            OddShapes shapes = new OddShapes("Odd" + version, version)
                    .method("<init>", OddShapes::twoSuperCalls)
                    .method("untidyReturns", OddShapes::untidyReturns)
                    .method("endsInARange", OddShapes::endsInARange)
                    .method("manyLocals", OddShapes::manyLocals);
            new OddShapes("OddFar" + version, version).method("farBranches", OddShapes::farBranches).save(args[0]);
            (version < V1_7 ? shapes.method("subroutine", OddShapes::subroutine) : shapes).save(args[0]);
        }
        OddShapes limits = new OddShapes("OddLimits", V1_8);
        MethodVisitor finalizer = limits.writer.visitMethod(ACC_PROTECTED, "finalize", "()V", null, null);
        ops(finalizer, RETURN);
        finalizer.visitMaxs(0, 0);
        limits.method("<init>", OddShapes::catchesEarly)
                .method("almostHuge", ofLength(7_999))
                .method("huge", ofLength(8_001))
                .method("full", ofLength(65_530))
                .save(args[0]);
        OddShapes crowded = new OddShapes("OddPool", V1_8).method("small", ofLength(2));
        for (int value = 0; crowded.writer.newConst(value) < 65_530; ) {
            value++;
        }
        crowded.save(args[0]);
    }
}
