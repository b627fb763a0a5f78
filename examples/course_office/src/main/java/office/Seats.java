package office;

import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
@Transactional
public class Seats {
    private final Courses courses;

    Seats(Courses courses) {
        this.courses = courses;
    }

    public Course take(long courseId) {
        if (courses.takeSeat(courseId) == 0) {
            throw new IllegalStateException("the course is full");
        }
        return courses.getReferenceById(courseId);
    }

    /** The monolith has no need of it, since a rollback gives the seat back. */
    public void giveBack(long courseId) {
        courses.freeSeat(courseId);
    }
}
