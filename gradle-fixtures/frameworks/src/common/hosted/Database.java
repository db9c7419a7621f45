package hosted;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;

/** H2 behind HikariCP's proxies. A query that is counted in a request shows that the request's context was there. */
final class Database {
    private static final HikariDataSource POOL = new HikariDataSource();

    static {
        // A pool checks an idle connection with a query of its own.
        System.setProperty("com.zaxxer.hikari.aliveBypassWindowMs", "86400000");
        POOL.setJdbcUrl("jdbc:h2:mem:hosted;INIT=create table if not exists notes (text varchar)");
        POOL.setMaximumPoolSize(1);
    }

    private Database() {}

    static String query() {
        try (Connection connection = POOL.getConnection();
                PreparedStatement statement = connection.prepareStatement("select 'secret'")) {
            statement.executeQuery().close();
            return "ok";
        } catch (SQLException error) {
            throw new IllegalStateException(error);
        }
    }

    /** A query after the method that the server called has long returned. */
    static String queryLater() {
        try {
            Thread.sleep(20);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
        return query();
    }

    /** Outside any request. The counts are those of spans. */
    static void useEachMethod() throws SQLException {
        String delete = "delete from notes where text = 'secret'";
        try (Connection connection = POOL.getConnection();
                Statement plain = connection.createStatement();
                PreparedStatement prepared = connection.prepareStatement(delete)) {
            plain.execute(delete);
            plain.executeUpdate(delete, Statement.NO_GENERATED_KEYS);
            prepared.executeLargeUpdate();
            plain.addBatch(delete);
            plain.addBatch(delete);
            plain.executeBatch();
            prepared.addBatch();
            prepared.executeLargeBatch();
            try {
                plain.execute("secret nonsense");
            } catch (SQLException expected) {
                Client.count("JDBC execute", 0);
            }
        }
        for (String method : new String[] {"", "Update", "LargeUpdate", "Batch", "LargeBatch"}) {
            Client.count("JDBC execute" + method, 0);
        }
    }
}
