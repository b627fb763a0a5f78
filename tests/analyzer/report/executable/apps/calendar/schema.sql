CREATE TABLE loan (
    id       INT PRIMARY KEY,
    lent     DATE NOT NULL,
    due      DATE NOT NULL,
    seen     TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    renewals INT NOT NULL CHECK (renewals >= 0),
    title    VARCHAR(20) NOT NULL DEFAULT 'a;b'
);
