import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import one.convert.Arguments;
import one.convert.JfrToFlame;
import org.openjdk.jmc.common.IMCStackTrace;
import org.openjdk.jmc.common.item.IItem;
import org.openjdk.jmc.common.item.IItemIterable;
import org.openjdk.jmc.common.item.IMemberAccessor;
import org.openjdk.jmc.common.item.IType;
import org.openjdk.jmc.common.unit.IQuantity;
import org.openjdk.jmc.flightrecorder.JfrAttributes;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;

/**
 * Usage: {@code ReadThreeWays FILE...}. Writes what the JDK, JMC and async-profiler's converter read in each JFR file
 * to {@code FILE.jdk}, {@code FILE.jmc} and {@code FILE.converter}, as collapsed text whose root is the event.
 * A reader that fails leaves no file.
 */
public final class ReadThreeWays {
    private interface Reader {
        void read(String file, List<String> lines) throws Exception;
    }

    public static void main(String[] files) {
        for (String file : files) {
            write(file, "jdk", ReadThreeWays::withJdk);
            write(file, "jmc", ReadThreeWays::withJmc);
            write(file, "converter", ReadThreeWays::withConverter);
        }
    }

    private static void write(String file, String name, Reader reader) {
        try {
            List<String> lines = new ArrayList<>();
            reader.read(file, lines);
            Files.write(Paths.get(file + "." + name), lines);
        } catch (Exception | InternalError failure) {
            System.err.println(name + " cannot read " + file + ": " + failure);
        }
    }

    private static String root(String type) {
        return switch (type) {
            case "jdk.ExecutionSample" -> "cpu";
            case "profiler.WallClockSample" -> "wall";
            case "jdk.ObjectAllocationInNewTLAB", "jdk.ObjectAllocationOutsideTLAB" -> "alloc";
            case "jdk.JavaMonitorEnter" -> "lock";
            default -> type;
        };
    }

    private static void withJdk(String file, List<String> lines) throws IOException {
        for (RecordedEvent event : RecordingFile.readAllEvents(Paths.get(file))) {
            String root = root(event.getEventType().getName());
            StringBuilder stack = new StringBuilder();
            if (event.getStackTrace() != null) {
                event.getStackTrace().getFrames().forEach(frame ->
                        stack.insert(0, ";" + frame.getMethod().getType().getName() + "." + frame.getMethod().getName()));
            }
            lines.add(root + stack + " " + (root.equals("wall") ? event.getLong("samples") : 1));
        }
    }

    private static void withJmc(String file, List<String> lines) throws Exception {
        for (IItemIterable events : JfrLoaderToolkit.loadEvents(new File(file))) {
            IType<IItem> type = events.getType();
            String root = root(type.getIdentifier());
            IMemberAccessor<IMCStackTrace, IItem> trace = JfrAttributes.EVENT_STACKTRACE.getAccessor(type);
            IMemberAccessor<?, IItem> samples = type.getAccessorKeys().keySet().stream()
                    .filter(key -> key.getIdentifier().equals("samples")).findAny().map(type::getAccessor).orElse(null);
            for (IItem event : events) {
                StringBuilder stack = new StringBuilder();
                if (trace != null && trace.getMember(event) != null) {
                    trace.getMember(event).getFrames().forEach(frame -> stack.insert(0,
                            ";" + frame.getMethod().getType().getFullName() + "." + frame.getMethod().getMethodName()));
                }
                long count = root.equals("wall") ? ((IQuantity) samples.getMember(event)).longValue() : 1;
                lines.add(root + stack + " " + count);
            }
        }
    }

    private static void withConverter(String file, List<String> lines) throws IOException {
        for (String event : List.of("cpu", "wall", "alloc", "lock")) {
            String result = file + "." + event;
            JfrToFlame.convert(file, result, new Arguments("-o", "collapsed", "--" + event));
            Files.readAllLines(Paths.get(result)).forEach(line -> lines.add(event + ";" + line));
        }
    }
}
