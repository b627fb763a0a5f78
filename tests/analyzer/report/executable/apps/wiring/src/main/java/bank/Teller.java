package bank;

import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.List;
import java.util.Optional;
import javax.sql.DataSource;

/** Every way to get a connection, and inputs of many shapes. */
public class Teller {
    enum Kind { CREDIT, DEBIT }

    record Line(Kind kind, BigDecimal amount) {}

    static class Order {
        private long account;
        private List<Line> lines;

        Order(long account, List<Line> lines) {
            this.account = account;
            this.lines = List.copyOf(lines);
        }
    }

    interface Accounts {
        void add(long id, BigDecimal amount) throws SQLException;

        boolean covers(long id, BigDecimal amount) throws SQLException;
    }

    static class JdbcAccounts implements Accounts {
        private final DataSource source;

        JdbcAccounts(DataSource source) {
            this.source = source;
        }

        public void add(long id, BigDecimal amount) throws SQLException {
            try (Connection connection = source.getConnection();
                    PreparedStatement add = connection.prepareStatement(
                            "UPDATE public.account SET balance = balance + ? WHERE id = ?")) {
                add.setBigDecimal(1, amount);
                add.setLong(2, id);
                add.addBatch();
                add.executeBatch();
            }
        }

        public boolean covers(long id, BigDecimal amount) throws SQLException {
            try (Connection connection = source.getConnection();
                    PreparedStatement read = connection.prepareStatement("SELECT balance FROM account WHERE id = ?")) {
                read.setLong(1, id);
                ResultSet row = read.executeQuery();
                return row.next() && row.getBigDecimal(1).compareTo(amount) >= 0;
            }
        }
    }

    private final Accounts accounts;

    Teller(Accounts accounts) {
        this.accounts = accounts;
    }

    public void post(Order order, Optional<String> memo) throws SQLException {
        for (Line line : order.lines) {
            if (line.amount().signum() <= 0 || !accounts.covers(order.account, line.amount())) {
                return;
            }
        }
        note(memo.orElseThrow());
        for (Line line : order.lines) {
            accounts.add(order.account, line.kind() == Kind.DEBIT ? line.amount().negate() : line.amount());
        }
    }

    public void charge(long account, char grade) throws SQLException {
        accounts.add(account, BigDecimal.valueOf(grade == 'A' ? -1 : 0));
    }

    private void charge(long account) {
        throw new UnsupportedOperationException();
    }

    private static void note(String text) throws SQLException {
        try (Connection connection = DriverManager.getConnection("jdbc:h2:mem:production;IFEXISTS=TRUE");
                PreparedStatement insert = connection.prepareStatement("INSERT INTO memo (text) VALUES (?) RETURNING id")) {
            insert.setString(1, text);
            insert.executeQuery().next();
        }
    }
}
