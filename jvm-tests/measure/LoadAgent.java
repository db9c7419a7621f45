import com.sun.tools.attach.AgentLoadException;
import com.sun.tools.attach.VirtualMachine;

/** Loads a native agent into a running JVM. Usage: {@code java LoadAgent PID LIBRARY OPTIONS}. */
public final class LoadAgent {
    public static void main(String[] args) throws Exception {
        VirtualMachine target = VirtualMachine.attach(args[0]);
        try {
            target.loadAgentPath(args[1], args[2]);
        } catch (AgentLoadException error) {
            // JDK 8 reports success as a bare "0", which later JDKs take for an error message.
            if (!error.getMessage().matches("(.*: )?0")) throw error;
        } finally {
            target.detach();
        }
    }
}
