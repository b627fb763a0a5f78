CREATE TABLE entry (id BIGINT PRIMARY KEY, item BIGINT, amount INT, code VARCHAR(9) UNIQUE, edits INT, twice INT AS (amount * 2));
CREATE TRIGGER guarded BEFORE UPDATE ON entry FOR EACH ROW
BEGIN
    IF NEW.amount > 9 THEN
        SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'refused';
    ELSEIF NEW.amount < 0 THEN
        SET NEW.amount = 0, NEW.edits = -1;
    END IF;
END;
CREATE TRIGGER counted BEFORE INSERT ON entry FOR EACH ROW SET NEW.edits = (SELECT qty FROM item WHERE id = 2);
CREATE TRIGGER tallied AFTER UPDATE ON entry FOR EACH ROW UPDATE item SET qty = qty + NEW.twice - OLD.twice WHERE id = NEW.item;
