import java.nio.file.Paths;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.TreeMap;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/**
 * Prints {@code KEY COUNT FIRST LAST} as the JDK reads a file, with times in milliseconds since the epoch. A key is an
 * event type, or {@code TYPE/METHOD} for those of its events that have the method on their stack.
 */
public final class ListEvents {
    public static void main(String[] args) throws Exception {
        Map<String, LongSummaryStatistics> times = new TreeMap<>();
        try (RecordingFile file = new RecordingFile(Paths.get(args[0]))) {
            while (file.hasMoreEvents()) {
                RecordedEvent event = file.readEvent();
                String type = event.getEventType().getName();
                long time = event.getStartTime().toEpochMilli();
                times.computeIfAbsent(type, key -> new LongSummaryStatistics()).accept(time);
                if (event.getStackTrace() == null) continue;
                for (RecordedFrame frame : event.getStackTrace().getFrames()) {
                    String method = type + "/" + frame.getMethod().getName().replace(' ', '_');
                    times.computeIfAbsent(method, key -> new LongSummaryStatistics()).accept(time);
                }
            }
        }
        times.forEach((key, it) -> System.out.println(key + " " + it.getCount() + " " + it.getMin() + " " + it.getMax()));
    }
}
