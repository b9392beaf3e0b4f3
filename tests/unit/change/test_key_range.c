#include "fixture.h"

#include "change/key_range.h"

static const Column integer = {"n", "bigint", .kind = KIND_INTEGER};
static const Column text = {"s", "text", .kind = KIND_TEXT};
static const Column uuid = {"u", "uuid", .details.is_uuid = true};
static const Column day = {"d", "date", .kind = KIND_DATE};

static void check_ascending(const Column *column, const char *const *texts, int n) {
        for (int i = 0; i < n; i++) {
                Value value = value_of(texts[i], strlen(texts[i]));

                assert_true(key_range_compare(column, &(Value){}, texts[i]) < 0);
                for (int k = 0; k < n; k++) {
                        assert_int_equal(key_range_compare(column, &value, texts[k]), (i > k) - (i < k));
                        assert_int_equal(key_range_contains(&(KeyRange){"c", texts[k], NULL}, column, &value), i >= k);
                        assert_int_equal(key_range_contains(&(KeyRange){"c", NULL, texts[k]}, column, &value), i < k);
                }
        }
}

static void test_integers_are_ordered_as_numbers(void **state) {
        static const char *const texts[] = {"-9223372036854775808", "-100", "-99", "-10", "-1", "0", "9", "10", "11",
                                            "9223372036854775807"};

        check_ascending(&integer, texts, ELEMENTSOF(texts));
}

static void test_texts_are_ordered_by_their_bytes(void **state) {
        static const char *const texts[] = {"", " ", "10", "9", "B", "a", "a ", "ab", "é", "～", "😀"};

        check_ascending(&text, texts, ELEMENTSOF(texts));
}

static void test_null_is_only_in_the_range_without_a_low_bound(void **state) {
        assert_true(key_range_contains(NULL, NULL, &(Value){}));
        assert_true(key_range_contains(&(KeyRange){"s", NULL, ""}, &text, &(Value){}));
        assert_false(key_range_contains(&(KeyRange){"s", "", NULL}, &text, &(Value){}));
}

static void test_bounds_must_be_values_of_a_column_that_can_be_split(void **state) {
        static const KeyRange bad[] = {
                {"missing", "1"},
                {"d", "2026-02-03"},
                {"n", ""},
                {"n", "01"},
                {"n", "9223372036854775808"},
                {"n", "1", "2'"},
                {"s", "\xc3"},
                {"u", "a0"},
                {"u", NULL, "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"},
        };
        _cleanup_(table_freep) Table *table = table_new(1, "postgresql", "public", "item");

        table_add_column(table, &integer);
        table_add_column(table, &text);
        table_add_column(table, &uuid);
        table_add_column(table, &day);
        assert_int_equal(key_range_find_column(&(KeyRange){"n", "-9223372036854775808", "0"}, table), 0);
        assert_int_equal(key_range_find_column(&(KeyRange){"s", "", "it's"}, table), 1);
        assert_int_equal(key_range_find_column(&(KeyRange){"u", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}, table), 2);
        FOREACH_ARRAY(range, bad, ELEMENTSOF(bad))
                assert_int_equal(key_range_find_column(range, table), -1);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_integers_are_ordered_as_numbers),
                cmocka_unit_test(test_texts_are_ordered_by_their_bytes),
                cmocka_unit_test(test_null_is_only_in_the_range_without_a_low_bound),
                cmocka_unit_test(test_bounds_must_be_values_of_a_column_that_can_be_split),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
