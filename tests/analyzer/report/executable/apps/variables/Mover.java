import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** Every way in which a part can set a variable that a later part takes. */
public class Mover {
    private Connection connect;

    public void move_1(int amount) throws SQLException {amount++;
        int fee = 1, rounds = 0;
        final long taken;
        for (int late = 0; late < 2; late++) rounds += 1;
        taken = fee = amount + rounds--;
        Runnable reader = () -> System.out.print(taken == 0 ? "" : "");
        add("source", -taken);
        if (rounds == 1) {
            return;
        }
        int late = 100;
    }

    public void move_2(long fee) {
        long bonus = 1;
    }

    public void move_3(long taken, long fee, int late, int rounds, long bonus, int amount) throws SQLException {
        add("target", taken + late + (fee - amount - 2) + (rounds - 1) + bonus);
    }

    private void add(String table, long amount) throws SQLException {
        PreparedStatement update = connect.prepareStatement("UPDATE " + table + " SET amount = amount + ? WHERE id = 1");
        update.setLong(1, amount);
        update.executeUpdate();
    }
}
