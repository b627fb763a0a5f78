package office;

import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.Modifying;
import org.springframework.data.jpa.repository.Query;

public interface Courses extends JpaRepository<Course, Long> {
    @Modifying
    @Query("update Course c set c.taken = c.taken + 1 where c.id = :id and c.taken < c.capacity")
    int takeSeat(long id);

    @Modifying
    @Query("update Course c set c.taken = c.taken - 1 where c.id = :id")
    int freeSeat(long id);
}
