package demo;

import java.util.*;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.data.annotation.*;
import org.springframework.data.jdbc.repository.query.*;
import org.springframework.data.relational.core.mapping.*;
import org.springframework.data.repository.ListCrudRepository;
import org.springframework.web.bind.annotation.*;

@Table("item")
class Item {
    @Id Long id;
    @Column("unit_name") String name;
    int qty;
    @Version Integer version;
    @MappedCollection(idColumn = "item_id") Set<Part> parts = new HashSet<>();
}

class Part {
    @Id Long id;
    Integer weight;
}

record Note(@Id Long id, String body) {}

interface Items extends ListCrudRepository<Item, Long> {
    List<Item> findByQtyGreaterThanOrNameIsNullOrderByIdDesc(int qty);

    boolean existsByNameAndIdNot(String name, long id);

    @Modifying @Query("UPDATE item SET qty = qty - :n WHERE id = :id AND qty >= :n")
    boolean take(long id, int n);

    @Query("SELECT * FROM item WHERE id = :id")
    Optional<Item> fetch(long id);
}

interface NoteRepository extends ListCrudRepository<Note, Long> {}

@RestController
public class Api {
    @Autowired Items items;
    @Autowired NoteRepository repository;
    @Autowired Notes notes;

    @PostMapping("/create") public void create(@RequestParam long a, @RequestParam int n) {
        Item item = new Item();
        item.qty = n;
        item.name = n == 2 ? "red" : null;
        item.parts.add(new Part());
        try {
            notes.add(items.save(item).version + " " + repository.save(new Note(null, "x")).body());
        } catch (DuplicateKeyException error) {
            notes.add("not wrapped");
        }
    }

    @PostMapping("/versions") public void versions(@RequestParam long a, @RequestParam int n) {
        Item one = items.findById(a).orElseThrow(), other = items.fetch(1).orElseThrow();
        one.qty += n;
        one.parts.removeIf(part -> part.weight == n);
        notes.add(items.save(one).version + " " + one.parts.size());
        items.delete(other);
    }

    @PostMapping("/queries") public void queries(@RequestParam long a, @RequestParam int n) {
        notes.add(items.findByQtyGreaterThanOrNameIsNullOrderByIdDesc(n).stream().map(each -> each.id).toList());
        notes.add(items.existsByNameAndIdNot(n > 0 ? "red" : null, a) + " " + items.take(a, n) + " " + items.count());
    }

    @PostMapping("/remove") public void remove(@RequestParam long a, @RequestParam int n) {
        items.deleteById(a);
        notes.add(items.existsById(2L));
    }
}
