package shop;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import org.h2.jdbcx.JdbcConnectionPool;

/** Keeps orders in an in-memory H2 database. */
final class OrderStore {
    private final JdbcConnectionPool pool = JdbcConnectionPool.create("jdbc:h2:mem:shop;LOCK_TIMEOUT=60000", "", "");

    OrderStore() throws SQLException {
        try (Connection connection = pool.getConnection(); Statement statement = connection.createStatement()) {
            statement.execute("CREATE TABLE item (order_id INT, line INT, product VARCHAR(40), quantity INT,"
                    + " cents BIGINT, PRIMARY KEY (order_id, line))");
        }
    }

    /** Replaces the order's lines, and returns its total. */
    long save(Order order) throws SQLException {
        try (Connection connection = pool.getConnection()) {
            writeItems(connection, order);
            return total(connection, order.id);
        }
    }

    private static void writeItems(Connection connection, Order order) throws SQLException {
        try (PreparedStatement merge = connection.prepareStatement("MERGE INTO item VALUES (?, ?, ?, ?, ?)")) {
            int line = 0;
            for (Order.Item item : order.items) {
                merge.setInt(1, order.id);
                merge.setInt(2, line++);
                merge.setString(3, item.product);
                merge.setInt(4, item.quantity);
                merge.setLong(5, item.cents);
                merge.addBatch();
            }
            merge.executeBatch();
        }
    }

    private static long total(Connection connection, int id) throws SQLException {
        String sql = "SELECT SUM(quantity * cents) FROM item WHERE order_id = ?";
        try (PreparedStatement query = connection.prepareStatement(sql)) {
            query.setInt(1, id);
            try (ResultSet row = query.executeQuery()) {
                row.next();
                return row.getLong(1);
            }
        }
    }
}
