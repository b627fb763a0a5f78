CREATE TABLE account (id INT PRIMARY KEY, balance INT NOT NULL, visits INT NOT NULL);
CREATE TABLE deposit (id SERIAL PRIMARY KEY, account_id INT NOT NULL, amount INT NOT NULL);
CREATE TABLE incident (first_id INT NOT NULL, second_id INT NOT NULL);
