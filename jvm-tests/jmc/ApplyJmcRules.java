import java.io.File;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.openjdk.jmc.common.item.IItemCollection;
import org.openjdk.jmc.common.unit.IQuantity;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;
import org.openjdk.jmc.flightrecorder.rules.IResult;
import org.openjdk.jmc.flightrecorder.rules.IRule;
import org.openjdk.jmc.flightrecorder.rules.ResultToolkit;
import org.openjdk.jmc.flightrecorder.rules.RuleRegistry;
import org.openjdk.jmc.flightrecorder.rules.TypedResult;
import org.openjdk.jmc.flightrecorder.rules.util.RulesToolkit;

/**
 * Usage: {@code ApplyJmcRules FILE}. Applies each of JMC's rules with its default preferences, and prints its id,
 * severity, score, name and text on one line, with tabs between them. A rule that throws has the severity FAILED.
 */
public final class ApplyJmcRules {
    public static void main(String[] args) throws Exception {
        IItemCollection events = JfrLoaderToolkit.loadEvents(new File(args[0]));
        Map<IRule, Future<IResult>> results = RulesToolkit.evaluateParallel(RuleRegistry.getRules(), events, null, 1);
        for (Map.Entry<IRule, Future<IResult>> entry : results.entrySet()) {
            IRule rule = entry.getKey();
            try {
                IResult result = entry.getValue().get();
                print(rule, result.getSeverity().name(), score(result), text(result));
            } catch (ExecutionException failure) {
                print(rule, "FAILED", 0, String.valueOf(failure.getCause()));
            }
        }
    }

    /** From 0 to 100. Not every rule gives one, and its severity then stands in. */
    private static double score(IResult result) {
        IQuantity score = result.getResult(TypedResult.SCORE);
        return score == null ? result.getSeverity().getLimit() : score.doubleValue();
    }

    private static String text(IResult result) {
        StringJoiner text = new StringJoiner(" ");
        for (String part : new String[] {result.getSummary(), result.getExplanation(), result.getSolution()}) {
            if (part != null) {
                text.add(ResultToolkit.populateMessage(result, part, false));
            }
        }
        return text.toString();
    }

    private static void print(IRule rule, String severity, double score, String text) {
        String line = text.replaceAll("\\s+", " ");
        System.out.println(String.join("\t", rule.getId(), severity, String.valueOf(score), rule.getName(), line));
    }
}
