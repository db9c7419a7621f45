import java.util.Arrays;
import java.util.Random;

/**
 * Completes words from an index that is rebuilt under the readers' monitor, so the holder computes while they wait.
 *
 * <p>Usage: {@code java Suggestions SECONDS}. The monitor of {@code countQuery} is taken more often, and harmlessly.
 */
public final class Suggestions {
    private final String[] words = new String[120_000];
    private final int[] queriesByLetter = new int[26];
    private String[] index;

    static volatile Object escaped;

    public static void main(String[] args) {
        Suggestions suggestions = new Suggestions();
        Random random = new Random(1);
        Arrays.setAll(suggestions.words, i -> Long.toString(random.nextLong() >>> 1, 36));
        suggestions.rebuildIndex();
        Pacing.repeat("indexer", 1, 150, suggestions::rebuildIndex);
        Pacing.repeat("query", 8, 10, () -> suggestions.handleQuery(random.nextInt(26)));
        Pacing.readyFor(args[0]);
    }

    private void handleQuery(int letter) {
        for (int i = 0; i < 20; i++) countQuery(letter);
        escaped = String.join(",", complete("1" + (char) ('a' + letter)));
    }

    private void countQuery(int letter) {
        synchronized (queriesByLetter) {
            queriesByLetter[letter]++;
        }
    }

    private synchronized String[] complete(String prefix) {
        int first = Math.abs(Arrays.binarySearch(index, prefix) + 1);
        return Arrays.copyOfRange(index, first, first + 10);
    }

    /** The planted fault: only the last line needs the monitor. */
    private synchronized void rebuildIndex() {
        String[] sorted = words.clone();
        Arrays.sort(sorted);
        index = sorted;
    }
}
