import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import org.springframework.data.repository.CrudRepository;
import org.springframework.ui.Model;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

@Entity
class Item {
    @Id long id;
    int stock;
    int reserved;
}

interface Items extends CrudRepository<Item, Long> {}

@RestController
class Stock {
    private final Items items;

    Stock(Items items) {
        this.items = items;
    }

    @PostMapping("/take")
    public void take(long id, Model model) {
        Item item = items.findById(id).orElseThrow();
        model.addAttribute("item", item);
        item.stock--;
        item.reserved++;
        items.save(item);
    }
}
