package office;

import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
public class EnrolmentController {
    private final Seats seats;
    private final Enrolments enrolments;

    EnrolmentController(Seats seats, Enrolments enrolments) {
        this.seats = seats;
        this.enrolments = enrolments;
    }

    @PostMapping("/courses/{courseId}/students/{student}")
    @Transactional
    public void enrol(@PathVariable long courseId, @PathVariable long student) {
        Course course = seats.take(courseId);
        enrolments.save(new Enrolment(course, student));
    }
}
