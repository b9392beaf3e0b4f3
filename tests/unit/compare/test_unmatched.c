#include "fixture.h"

#include <stdio.h>

#include "base/text.h"
#include "compare/unmatched.h"

DEFINE_CLEANUP(Unmatched *, unmatched_free)

static bool add(Unmatched *u, Side side, unsigned number) {
        ShortText text;
        int size = snprintf(text.s, sizeof text.s, "%u", number);
        Value row[] = {value_of(text.s, (size_t) size), {}};

        return unmatched_add(u, side, XXH3_128bits(&number, sizeof number), row);
}

/* The source's rows have a plus sign, and the destination's a minus sign. */
static void assert_left(Unmatched *u, const char *expected) {
        _cleanup_(buffer_done) Buffer left = {};
        const Value *row;
        Side side;

        while ((row = unmatched_next(u, &side))) {
                assert_int_equal(row[1].state, VALUE_NULL);
                buffer_printf(&left, "%c%.*s", side == SIDE_SOURCE ? '+' : '-', (int) row[0].size, row[0].data);
        }
        assert_string_equal(buffer_string(&left), expected);
}

static void test_each_row_cancels_one_equal_row_of_the_other_side(void **state) {
        _cleanup_(unmatched_freep) Unmatched *u = unmatched_new(2);

        for (int i = 0; i < 3; i++)
                assert_true(add(u, SIDE_SOURCE, 1));
        assert_true(add(u, SIDE_SOURCE, 2));
        assert_true(add(u, SIDE_DESTINATION, 1));
        for (int i = 0; i < 2; i++)
                assert_true(add(u, SIDE_DESTINATION, 2));
        assert_left(u, "+1+1-2");
}

static void test_any_number_of_rows_in_about_the_same_order_fits(void **state) {
        _cleanup_(unmatched_freep) Unmatched *u = unmatched_new(2);
        const unsigned n_rows = 300000, lag = 10000;

        for (unsigned i = 0; i < n_rows + lag; i++) {
                if (i < n_rows && i != 200000)
                        assert_true(add(u, SIDE_SOURCE, i));
                if (i >= lag && i - lag != 7 && i - lag != 299999)
                        assert_true(add(u, SIDE_DESTINATION, i - lag));
        }
        assert_left(u, "+7-200000+299999");
}

static void test_rows_without_an_equal_fill_it(void **state) {
        _cleanup_(unmatched_freep) Unmatched *u = unmatched_new(2);
        unsigned n = 0;

        while (add(u, SIDE_SOURCE, n))
                n++;
        assert_in_range(n, 10000, 100000);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_each_row_cancels_one_equal_row_of_the_other_side),
                cmocka_unit_test(test_any_number_of_rows_in_about_the_same_order_fits),
                cmocka_unit_test(test_rows_without_an_equal_fill_it),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
