import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.RestOptions;
import org.apache.flink.runtime.rest.messages.ProfilingInfo;
import org.apache.flink.runtime.util.profiler.ProfilingService;

/**
 * Usage: {@code InFlink}. Has the service behind Flink's profiler page record in each of its modes, and prints
 * {@code MODE STATUS FILE MESSAGE} for each. The last recording is ended by the service's timer.
 */
public final class InFlink {
    public static void main(String[] args) throws Exception {
        Configuration configuration = new Configuration().set(RestOptions.PROFILING_RESULT_DIR, ".");
        for (ProfilingInfo.ProfilingMode mode : ProfilingInfo.ProfilingMode.values()) {
            String event = mode.getCode().replace("itimer", "cpu");
            unseen(event);
            ProfilingInfo info;
            // Closing the service ends the recording as its timer would.
            try (ProfilingService service = ProfilingService.getInstance(configuration)) {
                info = service.requestProfiling("manager", 600, mode).get();
                first(event);
            }
            print(mode.getCode(), info);
        }
        try (ProfilingService service = ProfilingService.getInstance(configuration)) {
            ProfilingInfo info = service.requestProfiling("timed", 1, ProfilingInfo.ProfilingMode.CPU).get();
            while (info.getStatus() == ProfilingInfo.ProfilingStatus.RUNNING) {
                first("cpu");
            }
            print("timer", info);
        }
    }

    private static void print(String name, ProfilingInfo info) {
        System.out.println(name + " " + info.getStatus() + " " + info.getOutputFile() + " " + info.getMessage());
    }

    private static void first(String events) throws InterruptedException {
        Load.run(events);
    }

    private static void unseen(String events) throws InterruptedException {
        Load.run(events);
    }
}
