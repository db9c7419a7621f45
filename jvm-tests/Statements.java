import java.util.LinkedList;
import java.util.List;

/**
 * Totals bank statements by first loading all their rows, which survive young collections and are copied again.
 *
 * <p>Usage: {@code java -XX:+UseSerialGC -Xmx128m -Xmn12m Statements SECONDS}. Nothing outlives its statement.
 */
public final class Statements {
    private static final int ROWS = 400_000;

    static volatile Object escaped;

    public static void main(String[] args) throws InterruptedException {
        System.out.println("READY");
        long end = System.currentTimeMillis() + Long.parseLong(args[0]) * 1000;
        for (int account = 0; System.currentTimeMillis() < end; account++) {
            escaped = print(account, balance(loadAllRows(account)));
            Thread.sleep(80);
        }
    }

    /** The planted fault: the rows could be added up one at a time. */
    private static List<long[]> loadAllRows(int account) {
        List<long[]> rows = new LinkedList<>();
        for (int i = 0; i < ROWS; i++) rows.add(new long[] {account, i, i % 977, 0});
        return rows;
    }

    private static long balance(List<long[]> rows) { return rows.stream().mapToLong(row -> row[2]).sum(); }

    private static String print(int account, long cents) {
        StringBuilder page = new StringBuilder();
        for (int line = 0; line < 500; line++) page.append(String.format("%08d %,12d%n", account, cents + line));
        return page.toString();
    }
}
