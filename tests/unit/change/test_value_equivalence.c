#include "change/value_equivalence.h"

#include "fixture.h"

static bool alike(Equivalence equivalence, const char *a, const char *b) {
        Value x = a ? value_of(a, strlen(a)) : (Value){}, y = b ? value_of(b, strlen(b)) : (Value){};

        return equivalence_holds(equivalence, &x, &y);
}

/* The spellings of one line are one number, and no two lines are. */
static void test_numbers_are_alike_by_their_exact_value(void **state) {
        static const char *const numbers[][3] = {
                {"0", "-0", "0.000"},
                {"1.5", "1.500", "15e-1"},
                {"-1.5", "-1.50", "-0.15e+1"},
                {"15", "15.0", "1.5e+01"},
                {"0.15", "0.150", "1.5e-01"},
                {"0.015", "0.0150", "1.5e-02"},
                {"105", "105.00", "1.05e2"},
                {"100000000000000000000", "1e+20", "100000000000000000000.0"},
                {"100000000000000000001", "100000000000000000001.0", "1.00000000000000000001e20"},
                {"NaN", "NaN", "NaN"},
                {"Infinity", "Infinity", "Infinity"},
                {"-Infinity", "-Infinity", "-Infinity"},
                {"", "", ""},
                {NULL, NULL, NULL},
        };

        for (size_t a = 0; a < 3 * ELEMENTSOF(numbers); a++)
                for (size_t b = 0; b < 3 * ELEMENTSOF(numbers); b++)
                        assert_int_equal(alike(SAME_NUMBER, numbers[a / 3][a % 3], numbers[b / 3][b % 3]),
                                         a / 3 == b / 3);
}

static void test_the_other_likenesses_forgive_only_what_they_name(void **state) {
        assert_true(alike(SAME_DOUBLE, "0.1", "0.10000000000000001"));
        assert_true(alike(SAME_DOUBLE, "-Infinity", "-inf"));
        assert_false(alike(SAME_DOUBLE, "0.1", "0.10000000000000002"));
        assert_false(alike(SAME_DOUBLE, "0", "-0"));
        assert_true(alike(SAME_UNPADDED, "a ", "a   "));
        assert_false(alike(SAME_UNPADDED, " a", "a"));
        assert_false(alike(SAME_UNPADDED, " ", NULL));
        assert_false(alike(SAME_TEXT, "1.0", "1.00"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_numbers_are_alike_by_their_exact_value),
                cmocka_unit_test(test_the_other_likenesses_forgive_only_what_they_name),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
