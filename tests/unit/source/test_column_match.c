#include "fixture.h"

#include "source/postgresql/column_match.h"

/* A character for each id: a column's name, or '.' for one that is dropped. Capitals are text, the others integers. */
static Table *table_of(const char *columns, bool partitioned) {
        Table *table = table_new(1, "postgresql", "public", "t");

        table->partitioned = partitioned;
        for (const char *c = columns; *c; c++) {
                Column column = {.name = (char[]){*c, 0}, .type = "any", .id = ++table->last_id};

                column.kind = *c < 'a' ? KIND_TEXT : KIND_INTEGER;
                if (*c != '.')
                        table_add_column(table, &column);
        }
        return table;
}

/* EXPECTED has a digit for each logged column, or is "?". */
static void check(bool partitioned, const char *before_text, const char *logged_text, const char *after_text,
                  const char *expected) {
        _cleanup_(table_freep) Table *before = table_of(before_text, partitioned);
        _cleanup_(table_freep) Table *logged = table_of(logged_text, partitioned);
        _cleanup_(table_freep) Table *after = table_of(after_text, partitioned);
        char found[10] = "?";
        uint32_t ids[9];

        if (column_match(logged, before, after, ids))
                for (size_t i = 0; i < logged->n_columns; i++)
                        found[i] = (char) ('0' + ids[i]);
        assert_string_equal(found, expected);
}

static void test_columns_that_stay_are_told_by_their_place_whatever_their_names(void **state) {
        check(false, "abc", "abc", "abc", "123");
        check(false, "a.c", "ax", "a.y", "13");
        check(false, "abc", "acb", "acb", "123");
}

static void test_new_columns_come_in_order(void **state) {
        check(false, "a", "a", "abc", "1");
        check(false, "a", "ax", "abc", "12");
        check(false, "a", "abc", "abc", "123");
}

static void test_dropped_column_is_told_by_a_column_after_it_or_by_the_count(void **state) {
        check(false, "abC", "aCd", "a.Cd", "134");
        check(false, "abc", "abc", "a.cd", "?");
        check(false, "ab", "abc", "a.b", "123");
}

static void test_kind_tells_a_dropped_column_from_a_new_one(void **state) {
        check(false, "aB", "aB", "a.c", "12");
}

static void test_names_choose_among_dropped_columns(void **state) {
        check(false, "abc", "ac", "a..", "13");
        check(false, "abc", "ab", "a..", "12");
}

static void test_name_does_not_tell_a_new_column_from_one_that_is_gone(void **state) {
        check(false, "ab", "ab", "a.b", "?");
        check(false, "ab", "ab", "a.c", "?");
        check(false, "a", "ab", "a.b", "?");
}

static void test_shape_that_the_table_cannot_have_had_is_refused(void **state) {
        check(false, "ab", "a", "ab", "?");
        check(false, "ab", "abc", "ab", "?");
        check(false, "ab", "aB", "ab", "?");
}

static void test_columns_of_a_partition_are_told_by_name_where_that_is_safe(void **state) {
        check(true, "abc", "cab", "abc", "312");
        check(true, "ab", "cxa", "axc", "321");
        check(true, "abc", "cba", "a.c", "321");
        check(true, "ab", "ab", "ba", "?");
        check(true, "ab", "ax", "ab", "?");
        check(true, "a", "ab", "a.b", "?");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_columns_that_stay_are_told_by_their_place_whatever_their_names),
                cmocka_unit_test(test_new_columns_come_in_order),
                cmocka_unit_test(test_dropped_column_is_told_by_a_column_after_it_or_by_the_count),
                cmocka_unit_test(test_kind_tells_a_dropped_column_from_a_new_one),
                cmocka_unit_test(test_names_choose_among_dropped_columns),
                cmocka_unit_test(test_name_does_not_tell_a_new_column_from_one_that_is_gone),
                cmocka_unit_test(test_shape_that_the_table_cannot_have_had_is_refused),
                cmocka_unit_test(test_columns_of_a_partition_are_told_by_name_where_that_is_safe),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
