import java.io.File;
import java.util.Map;
import java.util.TreeMap;
import org.openjdk.jmc.common.IMCFrame;
import org.openjdk.jmc.common.IMCStackTrace;
import org.openjdk.jmc.common.item.IItem;
import org.openjdk.jmc.common.item.IItemCollection;
import org.openjdk.jmc.common.item.IItemIterable;
import org.openjdk.jmc.common.item.IMemberAccessor;
import org.openjdk.jmc.common.unit.IQuantity;
import org.openjdk.jmc.common.unit.UnitLookup;
import org.openjdk.jmc.common.util.FormatToolkit;
import org.openjdk.jmc.flightrecorder.JfrAttributes;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;
import org.openjdk.jmc.flightrecorder.jdk.JdkAggregators;

/** Prints {@code TYPE COUNT} for each event type, the bytes allocated and the GC pause time, as JMC reads them. */
public final class ReadWithJmc {
    public static void main(String[] args) throws Exception {
        Map<String, Long> counts = new TreeMap<>();
        for (String file : args) {
            count(JfrLoaderToolkit.loadEvents(new File(file)), counts);
        }
        counts.forEach((type, count) -> System.out.println(type + " " + count));
    }

    private static void count(IItemCollection events, Map<String, Long> counts) {
        for (IItemIterable ofType : events) {
            counts.merge(ofType.getType().getIdentifier(), ofType.getItemCount(), Long::sum);
            IMemberAccessor<IMCStackTrace, IItem> stack = JfrAttributes.EVENT_STACKTRACE.getAccessor(ofType.getType());
            if (stack != null) {
                ofType.forEach(event -> stack.getMember(event).getFrames().forEach(ReadWithJmc::show));
            }
        }
        IQuantity allocated = events.getAggregate(JdkAggregators.ALLOCATION_TOTAL);
        counts.merge("allocated", allocated == null ? 0 : allocated.clampedLongValueIn(UnitLookup.BYTE), Long::sum);
        IQuantity paused = events.getAggregate(JdkAggregators.TOTAL_GC_PAUSE);
        counts.merge("paused", paused == null ? 0 : paused.clampedLongValueIn(UnitLookup.NANOSECOND), Long::sum);
    }

    /** Formats a frame as JMC's views do, which fails on a malformed one. */
    private static void show(IMCFrame frame) {
        if (FormatToolkit.getHumanReadable(frame.getMethod()) == null) {
            throw new IllegalStateException("JMC cannot show " + frame.getMethod().getMethodName());
        }
    }
}
