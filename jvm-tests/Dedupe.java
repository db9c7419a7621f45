import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * A batch job on the main thread that cleans mailing lists, and finds duplicates in quadratic time.
 *
 * <p>Usage: {@code java Dedupe SECONDS}.
 */
public final class Dedupe {
    static volatile Object escaped;

    public static void main(String[] args) {
        System.out.println("READY");
        long end = System.currentTimeMillis() + Long.parseLong(args[0]) * 1000;
        for (int list = 0; System.currentTimeMillis() < end; list++) escaped = importList(list);
    }

    private static String importList(int list) { return String.join("\n", dropDuplicates(clean(read(list)))); }

    private static List<String> read(int list) {
        return IntStream.range(0, 8_000).mapToObj(row -> " User" + row % 7_000 + "@List" + list + ".example ")
                .collect(Collectors.toList());
    }

    private static List<String> clean(List<String> rows) {
        return rows.stream().map(row -> row.trim().toLowerCase(Locale.ROOT)).collect(Collectors.toList());
    }

    /** The planted fault: a list where a set belongs. */
    private static List<String> dropDuplicates(List<String> addresses) {
        List<String> unique = new ArrayList<>();
        for (String address : addresses) {
            if (!unique.contains(address)) unique.add(address);
        }
        return unique;
    }
}
