import java.io.File;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.TreeMap;
import org.openjdk.jmc.common.IMCFrame;
import org.openjdk.jmc.common.IMCStackTrace;
import org.openjdk.jmc.common.item.IItem;
import org.openjdk.jmc.common.item.IItemIterable;
import org.openjdk.jmc.common.item.IMemberAccessor;
import org.openjdk.jmc.common.unit.IQuantity;
import org.openjdk.jmc.common.unit.UnitLookup;
import org.openjdk.jmc.flightrecorder.JfrAttributes;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;

/** Prints what {@code recording/ListEvents} does, as JMC reads the file. */
public final class ListWithJmc {
    public static void main(String[] args) throws Exception {
        Map<String, LongSummaryStatistics> times = new TreeMap<>();
        for (IItemIterable events : JfrLoaderToolkit.loadEvents(new File(args[0]))) {
            String type = events.getType().getIdentifier();
            IMemberAccessor<IQuantity, IItem> start = JfrAttributes.START_TIME.getAccessor(events.getType());
            IMemberAccessor<IMCStackTrace, IItem> stack = JfrAttributes.EVENT_STACKTRACE.getAccessor(events.getType());
            for (IItem event : events) {
                long time = start.getMember(event).clampedLongValueIn(UnitLookup.EPOCH_MS);
                times.computeIfAbsent(type, key -> new LongSummaryStatistics()).accept(time);
                if (stack == null || stack.getMember(event) == null) continue;
                for (IMCFrame frame : stack.getMember(event).getFrames()) {
                    String method = type + "/" + frame.getMethod().getMethodName().replace(' ', '_');
                    times.computeIfAbsent(method, key -> new LongSummaryStatistics()).accept(time);
                }
            }
        }
        times.forEach((key, it) -> System.out.println(key + " " + it.getCount() + " " + it.getMin() + " " + it.getMax()));
    }
}
