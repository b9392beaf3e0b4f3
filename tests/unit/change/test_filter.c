#include "fixture.h"

#include "base/strv.h"
#include "change/filter.h"

static const char ABSENT[] = "";

typedef struct Case {
        const char *where;
        int expected;
        const char *a, *b; /* NULL, ABSENT or a value */
} Case;

/* Columns a and "B", both of one kind. */
static int filter_for(ValueKind kind, const char *where, Filter **ret, Error *error) {
        static const FilterVariable variables[] = {{"n", "6"}, {"text", "x' OR 'a' = 'a"}, {"yes", "true"}};
        _cleanup_(table_freep) Table *t = table_new(1, "postgresql", "public", "t");

        table_add_column(t, &(Column){.name = "a", .type = "some", .kind = kind});
        table_add_column(t,
                         &(Column){.name = "B", .type = "some", .kind = kind, .details.is_uuid = kind == KIND_OTHER});
        return filter_new(where, t, variables, ELEMENTSOF(variables), ret, error);
}

static Value value_from(const char *text) {
        return !text ? (Value){} : text == ABSENT ? (Value){.state = VALUE_ABSENT} : value_of(text, strlen(text));
}

static void check(ValueKind kind, const Case *cases, size_t n) {
        FOREACH_ARRAY(c, cases, n) {
                _cleanup_(error_done) Error error = {};
                _cleanup_(filter_freep) Filter *f = NULL;
                int r;

                if (filter_for(kind, c->where, &f, &error) < 0)
                        fail_msg("%s: %s", c->where, error.message);
                r = filter_matches(f, (Value[]){value_from(c->a), value_from(c->b)});
                if (r != c->expected)
                        fail_msg("%s gives %d for %s", c->where, r, c->a ? c->a : "NULL");
        }
}

static void test_operators_and_precedence_are_those_of_sql(void **state) {
        static const Case cases[] = {
                {"a = 1", 1, "1"},
                {"a <> 1", 0, "1"},
                {"a != 1", 1, "2"},
                {"a<-1", 1, "-2"},
                {"a <= 1", 1, "1"},
                {"a > 1", 0, "1"},
                {"A >= 1", 1, "1"},
                {"5 < a", 1, "6"},
                {":n >= a", 0, "7"},
                {"a in (1, :N, '3')", 1, "6"},
                {"a NOT IN (1, 2)", 0, "2"},
                {"a BETWEEN 1 AND 3 AND TRUE", 1, "3"},
                {"a NOT BETWEEN 1 AND 3", 1, "4"},
                {"a = 1 OR a = 2 AND \"B\" = 3", 1, "1", "0"},
                {"(a = 1 OR a = 2) AND \"B\" = 3", 0, "1", "0"},
                {"NOT a = 1 AND a = 2", 0, "1"},
                {"NOT NOT (NOT (a NOT IN (1)))", 1, "1"},
                {"a\u3000=\n1", 1, "1"},
                {"false", 0},
                {"NOT FALSE", 1},
        };

        check(KIND_INTEGER, cases, ELEMENTSOF(cases));
}

static void test_null_is_neither_true_nor_false(void **state) {
        static const Case cases[] = {
                {"a = 1", 0},
                {"NOT a = 1", 0},
                {"a NOT IN (1)", 0},
                {"a IS NULL", 1},
                {"a IS NOT NULL", 0},
                {"a = 1 OR \"B\" = 1", 1, NULL, "1"},
                {"NOT (a = 1 AND \"B\" = 1)", 1, NULL, "2"},
                {"NOT (a = 1 OR \"B\" = 1)", 0, NULL, "2"},
        };

        check(KIND_INTEGER, cases, ELEMENTSOF(cases));
}

static void test_missing_value_is_an_error_only_where_it_decides(void **state) {
        static const Case cases[] = {
                {"a = 1", -ENODATA, ABSENT},
                {"a IS NULL", -ENODATA, ABSENT},
                {"a = 1 OR \"B\" = 1", 1, ABSENT, "1"},
                {"a = 1 OR \"B\" = 1", -ENODATA, ABSENT, "2"},
                {"a = 1 AND \"B\" = 1", 0, ABSENT, "2"},
                {"a = 1 AND \"B\" = 1", 0, ABSENT, NULL},
                {"NOT (a = 1 AND \"B\" = 1)", -ENODATA, ABSENT, NULL},
                {"a = 1", -EBADMSG, "one"},
        };

        check(KIND_INTEGER, cases, ELEMENTSOF(cases));
}

static void test_decimals_are_compared_exactly(void **state) {
        static const Case cases[] = {
                {"a = 9007199254740993", 0, "9007199254740992"},
                {"a > 0.1", 1, "0.10000000000000000000000000000000000001"},
                {"a < -100000000000000000000000000000", 1, "-100000000000000000000000000000.01"},
                {"a = 12.5", 1, "12.500"},
                {"a = 1.25e+1", 1, "12.5"},
                {"a = 5e-3", 1, "0.005"},
                {"a = .5", 1, "0.50"},
                {"a = -0", 1, "0.00"},
                {"a = 100.", 1, "100"},
                {"a < 10", 1, "9.99"},
                {"a < 1e999999999", 1, "9"},
                {"a = 'NaN'", 1, "NaN"},
                {"a > 'Infinity'", 1, "NaN"},
                {"a > 1e99", 1, "Infinity"},
                {"a < -1e99", 1, "-Infinity"},
                {"a > '-infinity'", 0, "-Infinity"},
        };

        check(KIND_DECIMAL, cases, ELEMENTSOF(cases));
}

static void test_floats_are_compared_as_floats(void **state) {
        static const Case cases[] = {
                {"a = 0.10000000000000000001", 1, "0.1"},
                {"a > 0.3", 1, "0.30000000000000004"},
                {"a = 0", 1, "-0"},
                {"a > 0", 1, "5e-324"},
                {"a = 'nan'", 1, "NaN"},
                {"a > 'Infinity'", 1, "NaN"},
                {"a < 0", 1, "-Infinity"},
        };

        check(KIND_FLOAT, cases, ELEMENTSOF(cases));
}

static void test_text_goes_by_code_point_and_like_by_character(void **state) {
        static const Case cases[] = {
                {"a < 'a'", 1, "Z"},
                {"a > '\uffee'", 1, "\U0001f600"},
                {"a < 'ab'", 1, "a"},
                {"a = 'a'", 0, "a "},
                {"a = 'O''Neil'", 1, "O'Neil"},
                {"a = ''", 1, &"x"[1]},
                {"a = :n", 1, "6"},
                {"a = :text", 0, "x"},
                {"a LIKE '_\u962a'", 1, "\u5927\u962a"},
                {"a LIKE '__\u962a'", 0, "\u5927\u962a"},
                {"a LIKE '%__'", 0, "\u5927"},
                {"a LIKE 'a%b%c'", 1, "abxbbc"},
                {"a LIKE 'a%'", 0, "Ab"},
                {"a LIKE '%'", 1, &"x"[1]},
                {"a LIKE '5\\%'", 1, "5%"},
                {"a LIKE '5\\%'", 0, "5"},
                {"a LIKE 'a\\_\\\\'", 1, "a_\\"},
                {"a NOT LIKE '%b'", 1, "ba"},
                {"a LIKE '%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%a%b'", 0,
                 "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"},
        };
        static const Case padded[] = {{"a = 'a '", 1, "a   "}, {"a LIKE 'a'", 0, "a "}, {"a LIKE 'a '", 1, "a "}};

        check(KIND_TEXT, cases, ELEMENTSOF(cases));
        check(KIND_PADDED_TEXT, padded, ELEMENTSOF(padded));
}

static void test_dates_and_timestamps_are_compared_as_points_in_time(void **state) {
        static const Case dates[] = {
                {"a > '2026-02-03'", 1, "12026-01-01"},      {"a < '0001-01-01'", 1, "0001-12-31 BC"},
                {"a < '0044-03-15 BC'", 1, "0045-03-15 BC"}, {"a > '2024-02-29'", 1, "infinity"},
                {"a = '-infinity'", 1, "-infinity"},
        };
        static const Case timestamps[] = {
                {"a = '2026-02-03'", 1, "2026-02-03 00:00:00"},
                {"a > '2026-02-03T04:05:06.5'", 0, "2026-02-03 04:05:06.499999"},
        };
        static const Case zoned[] = {
                {"a = '2024-03-01 08:30+09'", 1, "2024-02-29 23:30:00+00"},
                {"a = '2000-12-31 20:00:00-05:30'", 1, "2001-01-01 01:30:00+00"},
                {"a = '0001-01-01T00:00:00+0100'", 1, "0001-12-31 23:00:00+00 BC"},
                {"a < '2026-02-03T00:00:00Z'", 0, "2026-02-03 00:00:00+00"},
        };

        check(KIND_DATE, dates, ELEMENTSOF(dates));
        check(KIND_TIMESTAMP, timestamps, ELEMENTSOF(timestamps));
        check(KIND_TIMESTAMPTZ, zoned, ELEMENTSOF(zoned));
}

static void test_other_kinds_are_compared_by_spelling(void **state) {
        static const Case booleans[] = {
                {"a", 1, "t"}, {"NOT a", 1, "f"}, {"NOT a", 0}, {"a = :yes", 1, "t"}, {"FALSE = a", 1, "f"}};
        static const Case others[] = {
                {"a IN ('Sad', 'ok')", 0, "sad"},
                {"\"B\" = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", 1, NULL, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
        };

        check(KIND_BOOLEAN, booleans, ELEMENTSOF(booleans));
        check(KIND_OTHER, others, ELEMENTSOF(others));
        check(KIND_BYTES, &(Case){"a = '\\x00FF'", 1, "\\x00ff"}, 1);
        check(KIND_INTERVAL, &(Case){"a IS NOT NULL", 1, "P1D"}, 1);
}

static void test_what_cannot_be_evaluated_exactly_is_refused_with_a_hint(void **state) {
        static const struct {
                ValueKind kind;
                const char *where, *message, *hint;
        } cases[] = {
                {KIND_TEXT, "", "a column at the end", "compares"},
                {KIND_TEXT, "a = 'x", "closing quote", "doubled"},
                {KIND_TEXT, "a = osaka", "at: osaka", "single quotes"},
                {KIND_TEXT, "a = NULL", "other than NULL", "IS NULL"},
                {KIND_TEXT, "lower(a) = 'x'", "at: (a)", "functions"},
                {KIND_TEXT, "(a = 'x'", "AND, OR or )", "compares"},
                {KIND_TEXT, "a = 'x' AND OR", "a column", "keyword"},
                {KIND_TEXT, "b = 'x'", "column b", "lower case"},
                {KIND_TEXT, "a = :other", ":other", "vars"},
                {KIND_TEXT, "a = 1", "with 1", "single quotes"},
                {KIND_TEXT, "a LIKE 'x\\'", "backslash", "Double"},
                {KIND_INTEGER, "a = 10k", "a number", "compares"},
                {KIND_INTEGER, "a = :text", ":text = ", "number"},
                {KIND_INTEGER, "a LIKE '1%'", "by LIKE", "text alone"},
                {KIND_INTEGER, "a", "with true", "number"},
                {KIND_FLOAT, "a < 1e999", "with 1e999", "number"},
                {KIND_DATE, "a > '01/02/2026'", "01/02/2026", "'2026-02-03'"},
                {KIND_DATE, "a > '2026-02-29'", "2026-02-29", "date"},
                {KIND_TIMESTAMP, "a > '2026-02-03 00:00+09'", "+09", "no zone"},
                {KIND_TIMESTAMP, "a > '2026-02-03 00:00:00.1234567'", "1234567", "time"},
                {KIND_TIMESTAMPTZ, "a > '2026-02-03'", "2026-02-03", "its zone"},
                {KIND_INTERVAL, "a = 'P1D'", "exactly", "IS NULL"},
                {KIND_OTHER, "a < 'ok'", "by order", "IN"},
                {KIND_OTHER, "\"B\" = 'a0eebc99'", "a0eebc99", "hyphens"},
                {KIND_BYTES, "a = 'ab'", "'ab'", "hexadecimal"},
        };

        FOREACH_ARRAY(c, cases, ELEMENTSOF(cases)) {
                _cleanup_(error_done) Error error = {};
                Filter *f = NULL;

                assert_int_equal(filter_for(c->kind, c->where, &f, &error), -EINVAL);
                assert_null(f);
                assert_int_equal(error.code, MSG_CONFIG);
                assert_contains(error.message, c->message);
                assert_contains(error.hint, c->hint);
        }
}

static int parse_repeated(const char *before, const char *after, size_t n) {
        _cleanup_(buffer_done) Buffer b = {};

        for (size_t i = 0; i < n; i++)
                buffer_puts(&b, before);
        buffer_puts(&b, "a");
        for (size_t i = 0; i < n; i++)
                buffer_puts(&b, after);
        return filter_parse(buffer_string(&b), NULL, NULL, NULL);
}

static void test_depth_and_length_are_bounded_but_chains_are_not(void **state) {
        assert_int_equal(parse_repeated("(", ")", FILTER_DEPTH_MAX), 0);
        assert_int_equal(parse_repeated("(", ")", FILTER_DEPTH_MAX + 1), -E2BIG);
        assert_int_equal(parse_repeated("NOT ", " OR a", 5000), 0);
        assert_int_equal(parse_repeated(" ", "", FILTER_BYTES_MAX), -E2BIG);
}

static void test_parse_lists_each_column_and_variable_once(void **state) {
        _cleanup_(strv_freep) char **columns = NULL, **variables = NULL;
        _cleanup_free_ char *c = NULL, *v = NULL;

        assert_int_equal(filter_parse("A = :X AND (\"b \"\"c\" IN (:y, :x) OR a IS NULL)", &columns, &variables, NULL),
                         0);
        assert_string_equal(c = strv_join(columns, "|"), "a|b \"c");
        assert_string_equal(v = strv_join(variables, "|"), "x|y");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_operators_and_precedence_are_those_of_sql),
                cmocka_unit_test(test_null_is_neither_true_nor_false),
                cmocka_unit_test(test_missing_value_is_an_error_only_where_it_decides),
                cmocka_unit_test(test_decimals_are_compared_exactly),
                cmocka_unit_test(test_floats_are_compared_as_floats),
                cmocka_unit_test(test_text_goes_by_code_point_and_like_by_character),
                cmocka_unit_test(test_dates_and_timestamps_are_compared_as_points_in_time),
                cmocka_unit_test(test_other_kinds_are_compared_by_spelling),
                cmocka_unit_test(test_what_cannot_be_evaluated_exactly_is_refused_with_a_hint),
                cmocka_unit_test(test_depth_and_length_are_bounded_but_chains_are_not),
                cmocka_unit_test(test_parse_lists_each_column_and_variable_once),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
