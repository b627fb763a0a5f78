import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

public class Transfers {
    private Connection connect;

    /** Loses an update: the balance is read without a lock. */
    public void deposit(int id) throws SQLException {
        PreparedStatement read = connect.prepareStatement("SELECT balance FROM account WHERE id = ?");
        read.setInt(1, id);
        ResultSet row = read.executeQuery();
        if (row.next()) {
            run("UPDATE account SET balance = ? WHERE id = ?", row.getInt(1) + 1, id);
            run("INSERT INTO deposit (amount, account_id) VALUES (?, ?)", 1, id);
        }
    }

    /** Takes its locks in the caller's order, and gives up on a deadlock. */
    public void touch(int first, int second) throws SQLException {
        try {
            run("UPDATE account SET visits = visits + ? WHERE id = ?", 1, first);
            run("UPDATE account SET visits = visits + ? WHERE id = ?", 1, second);
        } catch (SQLException deadlock) {
            connect.rollback();
            run("INSERT INTO incident (first_id, second_id) VALUES (?, ?)", first, second);
        }
    }

    private void run(String sql, int first, int second) throws SQLException {
        PreparedStatement statement = connect.prepareStatement(sql);
        statement.setInt(1, first);
        statement.setInt(2, second);
        statement.executeUpdate();
    }
}
