CREATE TABLE entry (
    id BIGINT PRIMARY KEY, item BIGINT, amount INT, code VARCHAR(9) UNIQUE, edits INT,
    twice INT GENERATED ALWAYS AS (amount * 2) STORED
);
CREATE FUNCTION guard() RETURNS trigger AS $$
DECLARE held INT;
BEGIN
    SELECT qty INTO held FROM item WHERE id = NEW.item;
    IF held IS NULL OR NEW.amount > 9 THEN
        RAISE EXCEPTION 'refused %', NEW.id;
    END IF;
    NEW.edits := COALESCE(OLD.edits, 0) + 1;
    RETURN NEW;
END $$ LANGUAGE plpgsql;
CREATE FUNCTION tally() RETURNS trigger AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        UPDATE item SET qty = qty - OLD.amount WHERE id = OLD.item;
        RETURN OLD;
    ELSIF NEW.amount > 0 THEN
        UPDATE item SET qty = qty + NEW.amount - COALESCE(OLD.amount, 0) WHERE id = NEW.item;
    END IF;
    RETURN NULL;
END $$ LANGUAGE plpgsql;
CREATE TRIGGER guarded BEFORE INSERT OR UPDATE ON entry FOR EACH ROW EXECUTE FUNCTION guard();
CREATE TRIGGER tallied AFTER INSERT OR UPDATE OR DELETE ON entry FOR EACH ROW EXECUTE PROCEDURE tally();
