import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** Prints {@code NAME COUNT} for each event type and each top Java frame, as the JDK's API reads recordings. */
public final class ReadRecording {
    public static void main(String[] args) throws Exception {
        Map<String, Long> counts = new TreeMap<>();
        List<RecordedEvent> events = new ArrayList<>();
        for (String file : args) {
            events.addAll(RecordingFile.readAllEvents(Paths.get(file)));
        }
        for (RecordedEvent event : events) {
            String type = event.getEventType().getName();
            counts.merge(type, 1L, Long::sum);
            if (type.equals("jdk.ExecutionSample") && !event.getStackTrace().getFrames().isEmpty()) {
                RecordedFrame top = event.getStackTrace().getFrames().get(0);
                String method = top.getMethod().getType().getName() + "." + top.getMethod().getName();
                String thread = event.getThread("sampledThread").getOSName();
                counts.merge(thread + "/" + method + ":" + top.getLineNumber(), 1L, Long::sum);
            }
        }
        counts.forEach((name, count) -> System.out.println(name + " " + count));
    }
}
