CREATE TABLE books (id bigserial PRIMARY KEY, title text NOT NULL);
CREATE TABLE reviews (id bigserial PRIMARY KEY, book_id bigint NOT NULL, stars integer NOT NULL, body text NOT NULL);
CREATE TABLE orders (id bigserial PRIMARY KEY, book_id bigint NOT NULL, cents integer NOT NULL);

INSERT INTO books (title) SELECT 'Volume ' || n FROM generate_series(1, 50) n;
INSERT INTO reviews (book_id, stars, body) SELECT 1 + n % 50, 1 + n % 5, 'Good.' FROM generate_series(1, 5000) n;
-- A few long reviews, in which no word comes twice.
INSERT INTO reviews (book_id, stars, body)
SELECT 7, 5, (SELECT string_agg('word' || n, ' ') FROM generate_series(1, 200) n) FROM generate_series(1, 5);
ANALYZE;
