/**
 * Waits for good in native code, in a thread for each argument, which is named after it. Usage:
 * {@code java NativeWaits CALL...}, with the calls of {@code native/native_waits.c}. Prints
 * {@code READY}, and ends when stdin does.
 */
public final class NativeWaits {
    private static native void waitIn(String call);

    public static void main(String[] args) throws Exception {
        System.loadLibrary("native_waits");
        for (String call : args) {
            Thread thread = new Thread(() -> waitIn(call), call);
            thread.setDaemon(true);
            thread.start();
        }
        System.out.println("READY");
        while (System.in.read() >= 0) {
            continue;
        }
    }
}
