package office;

import org.springframework.data.jpa.repository.JpaRepository;

public interface Enrolments extends JpaRepository<Enrolment, Long> {}
