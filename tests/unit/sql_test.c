#include "sample/labels/sql.h"

#include "../fuzz/targets.h"
#include "support/expect.h"

#define POSTGRESQL "ActiveRecord::ConnectionAdapters::PostgreSQLAdapter"
#define MYSQL "ActiveRecord::ConnectionAdapters::Mysql2Adapter"
#define TRILOGY "ActiveRecord::ConnectionAdapters::TrilogyAdapter"
#define SQLITE "ActiveRecord::ConnectionAdapters::SQLite3Adapter"

TestSuite(sql, .timeout = TEST_TIMEOUT_SECONDS);

static const char *const ADAPTERS[] = {POSTGRESQL, MYSQL, TRILOGY, SQLITE, ""};

static void expect_result(const char *adapter, const char *statement, bool is_cut, const char *expected)
{
    g_autofree char *result = sql_without_literals(adapter, statement, is_cut);
    cr_expect_str_eq(result, expected, "%s: <%s> gave <%s>, not <%s>", adapter, statement, result, expected);
}

static void expect_from(const char *adapter, const char *statement, const char *expected)
{
    expect_result(adapter, statement, false, expected);
}

static void expect_from_all(const char *statement, const char *expected)
{
    for (size_t index = 0; index < G_N_ELEMENTS(ADAPTERS); index++)
        expect_from(ADAPTERS[index], statement, expected);
}

Test(sql, active_records_statements_keep_their_names)
{
    expect_from(POSTGRESQL, "SELECT \"users\".* FROM \"users\" WHERE \"users\".\"email\" = $1 LIMIT $2",
                "SELECT \"users\".* FROM \"users\" WHERE \"users\".\"email\" = ? LIMIT ?");
    expect_from(TRILOGY, "SELECT `users`.`id` AS t0_r0 FROM `users` WHERE `users`.`名前` = 'Ann' LIMIT 1",
                "SELECT `users`.`id` AS t0_r0 FROM `users` WHERE `users`.`名前` = ? LIMIT ?");
    expect_from("PostGISAdapter", "SELECT \"a\" #>> '{b}', c::int[] FROM d", "SELECT \"a\" #>> ?, c::int[] FROM d");
    expect_from_all("\n  SELECT a ,b\r\n\tFROM t WHERE ( c )  ", "SELECT a, b FROM t WHERE (c)");
    expect_from_all("", "");
}

Test(sql, every_form_of_literal_becomes_one_question_mark)
{
    static const char *const LITERALS[] = {
        "'a'",        "''",       "'it''s'", "''''",  "'a\\nb'", "'\"'",         "'-- /* $$ `'", "'a\nb'",
        "'\xff\xfe'", "E'a\\tb'", "N'é'",    "x'4F'", "B'01'",   "U&'d\\0061t'", "_utf8mb4'a'",  "7",
        "-7",         "+7",       "7.",      ".7",    "-.7",     "7.5e-10",      "1E+7",         "0xFF",
        "0b101",      "0o17",     "1_000",   "TRUE",  "false",   "NULL",         "$12",          "?"};
    for (size_t index = 0; index < G_N_ELEMENTS(LITERALS); index++) {
        g_autofree char *statement = g_strdup_printf("SET a = %s, b=%s WHERE c", LITERALS[index], LITERALS[index]);
        expect_from_all(statement, "SET a = ?, b=? WHERE c");
    }
    expect_from_all("a-1 + b - 2 + (c)-3 IS NULL OR d IS NOT NULL", "a-? + b - ? + (c)-? IS NULL OR d IS NOT NULL");
    expect_from_all("DATE '2020-01-01' LIKE'a'", "DATE ? LIKE?");
}

Test(sql, dollar_quotes_are_strings_in_postgresql_and_in_doubt_elsewhere)
{
    expect_from(POSTGRESQL, "SELECT $$it's$$ || $é$ $$ $e$ $é$ AS a$b$", "SELECT ? || ? AS a$b$");
    expect_from(POSTGRESQL, "SELECT $a$ secret $b$", "SELECT …");
    expect_from(MYSQL, "SELECT $$ secret $$ FROM t", "SELECT …");
}

Test(sql, double_quotes_hold_a_name_only_where_they_cannot_hold_a_string)
{
    const char *statement = "SELECT \"t\".\"a\" FROM t WHERE b = \"Ann\"";
    expect_from(POSTGRESQL, statement, statement);
    expect_from(MYSQL, statement, "SELECT ?.? FROM t WHERE b = ?");
    expect_from(SQLITE, statement, "SELECT \"t\".\"a\" FROM t WHERE b = ?");
    expect_from("Postgres::LegacyAdapter", "b = \"Ann\"", "b = ?");
    expect_from(MYSQL, "a = \"it's \"\"so\"\"\" AND b", "a = ? AND b");
    expect_from(POSTGRESQL, "WHERE a = \"ann@example.com\"", "WHERE a = …");
}

Test(sql, in_sqlite_a_quoted_table_keeps_its_name_and_a_value_after_from_does_not)
{
    const char *const KEPT[] = {"SELECT a FROM \"accounts\" left join \"users\" ON b", "DELETE FROM \"accounts\"",
                                "INSERT INTO \"accounts\" VALUES (?)", "UPDATE \"accounts\" SET a = ?"};
    for (size_t index = 0; index < G_N_ELEMENTS(KEPT); index++)
        expect_from(SQLITE, KEPT[index], KEPT[index]);
    expect_from(SQLITE, "a IS NOT DISTINCT /**/ FROM \"Ann\"", "a IS NOT DISTINCT FROM ?");
    expect_from(SQLITE, "SELECT trim(a FROM \"Ann\")", "SELECT trim(a FROM ?)");
    expect_from(SQLITE, "a FROM \"Ann\"\"s\"", "a FROM ?");
    expect_from(MYSQL, "a FROM \"Ann\"", "a FROM ?");
}

Test(sql, nothing_is_kept_after_a_quote_that_a_backslash_may_escape)
{
    expect_from_all("a = 'x\\' AND b = ' secret '", "a = …");
    expect_from_all("a = 'x\\' secret ' AND b", "a = …");
    expect_from_all("a = '\x95\\\\' secret ' AND b", "a = …"); /* Shift JIS: the first backslash is half a character */
    expect_from(MYSQL, "a = \"x\\\" secret \" AND b", "a = …");
}

Test(sql, comments_go_and_so_does_all_after_one_whose_end_is_in_doubt)
{
    expect_from_all("/*user='ann'*/ SELECT/* it's */a -- it's\r\nFROM t /*request_id:7*/", "SELECT a FROM t");
    expect_from(MYSQL, "SELECT /*+ MAX_EXECUTION_TIME(7) */ a # it's\nFROM t", "SELECT a FROM t");
    expect_from(POSTGRESQL, "SELECT a --it's\nFROM t", "SELECT a FROM t");
    expect_from(MYSQL, "SELECT a --'\n secret '", "SELECT a …");
    expect_from_all("SELECT /* /* */ secret */ a", "SELECT …");
    expect_from_all("SELECT /*! '*/ secret ' */ a", "SELECT …");
    expect_from_all("SELECT -- \r'\n secret '", "SELECT …");
    expect_from_all("/* secret", "…");
}

Test(sql, a_value_that_was_interpolated_with_its_quote_is_not_taken_for_words)
{
    expect_from_all("WHERE a = 'O'Brien' AND b = 'd'Arcy'", "WHERE a = …");
    expect_from_all("WHERE a = 'the Smiths' secret' LIMIT 1", "WHERE a = …");
}

Test(sql, quoting_of_other_dialects_and_broken_characters_end_the_statement)
{
    expect_from(SQLITE, "SELECT [a'b], ' secret '", "SELECT …");
    expect_from("OracleEnhancedAdapter", "SELECT q'[ ' secret ' ]'", "SELECT …");
    expect_from(MYSQL, "SELECT `\x83`` = 7 AND `b`", "SELECT …"); /* Shift JIS */
    expect_from_all("SELECT caf\xe9 FROM t", "SELECT …");
    expect_from_all("SELECT \x1b[2J", "SELECT …");
}

Test(sql, a_list_reads_the_same_whatever_its_length)
{
    expect_from_all("a IN (1)", "a IN (?)");
    expect_from_all("a IN (1,-2, 'c', NULL, $4) AND b", "a IN (?) AND b");
    expect_from_all("(a, b) IN ((1, 2), (3, 4), (5, 6))", "(a, b) IN ((?))");
    expect_from(POSTGRESQL, "ANY(ARRAY['a'::uuid, 'b'::uuid, 'c'::uuid])", "ANY(ARRAY[?::uuid])");
    expect_from_all("INSERT INTO t (a, b) VALUES (1, DEFAULT), (2, now()),(NULL, 'c') ON CONFLICT (a), (b)",
                    "INSERT INTO t (a, b) VALUES (?) ON CONFLICT (a), (b)");
    expect_from_all("WHERE (a = 1 AND b = 2 OR a = 3 AND b = 4 OR a = 5 AND b = 6)", "WHERE (a = ? AND b = ?)");
    expect_from_all("CASE a WHEN 1 THEN 2 WHEN 3 THEN 4 WHEN 5 THEN 6 END", "CASE a WHEN ? THEN ? END");
}

Test(sql, items_that_differ_are_all_kept)
{
    expect_from_all("SET aa = 1, a = 2, b = 3", "SET aa = ?, a = ?, b = ?");
    expect_from_all("SELECT a, a, 1, 2 + b", "SELECT a, a, ?, ? + b");
    expect_from_all("a = 1 OR a = 2 AND b", "a = ? OR a = ? AND b");
}

static void expect_wherever_cut(const char *start, const char *item, const char *expected)
{
    g_autoptr(GString) statement = g_string_new(start);
    for (size_t count = 0; count < 5; count++)
        g_string_append(statement, item);
    for (size_t shortest = statement->len - strlen(item); statement->len >= shortest;) {
        expect_result(POSTGRESQL, statement->str, true, expected);
        g_string_truncate(statement, statement->len - 1);
    }
}

Test(sql, a_long_list_reads_the_same_wherever_it_is_cut)
{
    expect_wherever_cut("SELECT a, b FROM t WHERE c IN (", "-12.5e+3, ", "SELECT a, b FROM t WHERE c IN (? …");
    expect_wherever_cut("VALUES ", "(TRUE, 'it''s', $a$b$a$, now()), ", "VALUES (?, now()) …");
    expect_wherever_cut("WHERE ", "\"a\" = 1 AND b = 'c' OR ", "WHERE \"a\" = ? AND b = ? …");
}

Test(sql, the_start_of_a_literal_that_is_cut_is_not_kept)
{
    expect_result(MYSQL, "a = 'b' AND c = 'secr", true, "a = ? AND c = …");
    expect_result(MYSQL, "a = TR", true, "a = …");
}

Test(sql, brackets_that_nest_too_deeply_end_the_statement)
{
    g_autofree char *statement = g_strnfill(5000, '(');
    g_autofree char *result = sql_without_literals(MYSQL, statement, false);
    cr_expect(g_str_has_suffix(result, "( …") && strlen(result) < 200);
}

Test(sql, no_data_is_left_of_any_mixture_of_quotes_and_comments)
{
    static const char *const PIECES[] = {"'",  "'",  "\"",  "`", "\\", "$$", "$a$", "$",    "/*", "*/", "--", "#",
                                         "\n", "\r", " Z ", "Z", "7",  " ",  " ",   "E",    "e",  "-",  ".",  ",",
                                         "(",  ")",  "[",   "]", "*",  "/",  "U&",  "\xe9", "é",  "1",  "OR", "VALUES"};
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(GString) input = g_string_new(NULL);
    for (size_t round = 0; round < 100000; round++) {
        g_string_append_c(g_string_truncate(input, 0), (char)random_below(random, 256));
        for (size_t count = random_below(random, 12); count > 0; count--)
            g_string_append(input, PIECES[random_below(random, G_N_ELEMENTS(PIECES))]);
        fuzz_sql((const uint8_t *)input->str, input->len);
    }
}

/* As a driver would quote it: with '' for a quote, and for MySQL with backslashes. */
static void append_random_string(GString *statement, GRand *random, bool has_escapes)
{
    static const char CHARACTERS[] = "ZZZ7 '\"`\\$/*-#\n(),\xe9";
    g_string_append_c(statement, '\'');
    for (size_t count = random_below(random, 10); count > 0; count--) {
        char character = CHARACTERS[random_below(random, sizeof(CHARACTERS) - 1)];
        if (character == '\'' || (has_escapes && character == '\\'))
            g_string_append_c(statement, has_escapes ? '\\' : '\'');
        g_string_append_c(statement, character);
    }
    g_string_append_c(statement, '\'');
}

Test(sql, whatever_its_values_and_wherever_it_is_cut_a_statement_gives_a_start_of_one_text)
{
    const char *whole = "UPDATE t SET a = ? WHERE b IN (?) AND c = ?";
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (size_t round = 0; round < 20000; round++) {
        bool has_escapes = g_rand_boolean(random);
        g_autoptr(GString) statement = g_string_new(NULL);
        for (const char *at = whole; *at; at++) {
            if (*at == '?')
                append_random_string(statement, random, has_escapes);
            else
                g_string_append_c(statement, *at);
        }
        size_t length = random_below(random, 2 * (uint32_t)statement->len);
        bool is_cut = length < statement->len;
        g_string_truncate(statement, MIN(length, statement->len));
        g_autofree char *result =
            sql_without_literals(ADAPTERS[round % G_N_ELEMENTS(ADAPTERS)], statement->str, is_cut);
        bool is_whole = strcmp(result, whole) == 0;
        size_t kept = strlen(result) - MIN(strlen(result), strlen(" …"));
        if (!is_whole && (!g_str_has_suffix(result, "…") || strncmp(result, whole, kept) != 0))
            cr_assert_fail("<%s> gave <%s>", statement->str, result);
    }
}

Test(sql, a_rules_value_names_its_adapter_and_says_if_it_was_cut)
{
    static const char *const CASES[][2] = {
        {POSTGRESQL ": SELECT \"a\", 1", "SELECT \"a\", ?"},
        {MYSQL ": SELECT \"a\" FROM b", "SELECT ? FROM b"},
        {"postgres: SELECT a, 'secr…", "SELECT a, …"},
        {"postgres: SELECT a, x…", "SELECT a, …"},
        {"postgres: SELECT '…'", "SELECT ?"},
        {"SELECT 'a: secret'", "…"},
        {"捁楴敶: secret", "…"},
        {"postgres:", "…"},
        {" ", "…"},
        {"", "…"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        g_autofree char *label = sql_label(CASES[index][0]);
        cr_expect_str_eq(label, CASES[index][1], "<%s> gave <%s>", CASES[index][0], label);
    }
}
