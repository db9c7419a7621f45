import java.nio.file.Paths;
import java.util.Map;
import java.util.TreeMap;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;

/**
 * Prints {@code TYPE COUNT} and {@code TYPE/nanos DURATION} for each event type, and the sum of the collections' pauses
 * as {@code paused NANOS}, as the JDK's API reads a recording. Usage: {@code java ReadStory FILE}.
 */
public final class ReadStory {
    public static void main(String[] args) throws Exception {
        Map<String, Long> sums = new TreeMap<>();
        for (RecordedEvent event : RecordingFile.readAllEvents(Paths.get(args[0]))) {
            String type = event.getEventType().getName();
            sums.merge(type, 1L, Long::sum);
            sums.merge(type + "/nanos", event.getDuration().toNanos(), Long::sum);
            if (type.equals("jdk.GarbageCollection")) {
                sums.merge("paused", event.getDuration("sumOfPauses").toNanos(), Long::sum);
            }
        }
        sums.forEach((name, sum) -> System.out.println(name + " " + sum));
    }
}
