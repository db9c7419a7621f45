package shop;

import java.io.IOException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import javax.servlet.ServletException;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.handler.AbstractHandler;
import org.h2.jdbcx.JdbcConnectionPool;

/** Answers every request with what is owed on 40 invoices, from a database across the network. */
final class BillingHandler extends AbstractHandler {
    private final JdbcConnectionPool pool;

    BillingHandler(String url) throws SQLException {
        pool = JdbcConnectionPool.create(url, "", "");
        try (Connection connection = pool.getConnection(); Statement statement = connection.createStatement()) {
            statement.execute("CREATE TABLE invoice AS SELECT X id, 100 cents FROM SYSTEM_RANGE(1, 40)");
            statement.execute("CREATE TABLE payment AS SELECT X invoice_id, 75 cents FROM SYSTEM_RANGE(1, 40)");
        }
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        base.setHandled(true);
        try (Connection connection = pool.getConnection()) {
            response.getWriter().print("owed " + outstanding(connection));
        } catch (SQLException error) {
            throw new ServletException(error);
        }
    }

    /** The planted N+1, with {@link #paidOn}: a join would make one round trip of these. */
    private static long outstanding(Connection connection) throws SQLException {
        long cents = 0;
        try (PreparedStatement query = connection.prepareStatement("SELECT id, cents FROM invoice");
                ResultSet invoices = query.executeQuery()) {
            while (invoices.next()) {
                cents += invoices.getLong(2) - paidOn(connection, invoices.getLong(1));
            }
        }
        return cents;
    }

    private static long paidOn(Connection connection, long invoice) throws SQLException {
        String sql = "SELECT SUM(cents) FROM payment WHERE invoice_id = ?";
        try (PreparedStatement query = connection.prepareStatement(sql)) {
            query.setLong(1, invoice);
            try (ResultSet row = query.executeQuery()) {
                row.next();
                return row.getLong(1);
            }
        }
    }
}
