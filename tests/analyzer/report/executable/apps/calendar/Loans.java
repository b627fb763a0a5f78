import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Timestamp;
import java.time.LocalDate;

public class Loans {
    private Connection connect;

    public void renew(int id, LocalDate due, Timestamp seen) throws SQLException {
        PreparedStatement update = connect.prepareStatement(
                "UPDATE loan SET due = ?, seen = ?, renewals = renewals + 1 WHERE id = ? AND TRUE");
        update.setObject(1, due);
        update.setTimestamp(2, seen);
        update.setInt(3, id);
        update.executeUpdate();
    }
}
