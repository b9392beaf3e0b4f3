/* Runs one contract against a source: test_sources URL OTHER_URL [PATTERN]
 *
 * The urls lead to two empty scratch databases, as a user who may do anything there. Every table of the first is
 * dropped after each test. PATTERN chooses tests by name, and may have * in it. */

#include "contract.h"
#include "postgresql.h"
#include "ranges.h"

#include <stdio.h>

static Dialect *const dialects[] = {&postgresql};
static Dialect *chosen;

static int setup(void **state) {
        *state = harness_new(chosen);
        return 0;
}

#define source_test(f) cmocka_unit_test_setup_teardown(f, setup, harness_teardown)

int main(int argc, char **argv) {
        const struct CMUnitTest tests[] = {CONTRACT_TESTS(source_test), RANGE_TESTS(source_test)};
        const struct CMUnitTest postgresql_tests[] = {POSTGRESQL_RANGE_TESTS(source_test)};

        FOREACH_ARRAY(dialect, dialects, argc >= 3 ? ELEMENTSOF(dialects) : 0)
                if (startswith(argv[1], (*dialect)->scheme))
                        chosen = *dialect;
        if (!chosen) {
                fprintf(stderr, "Usage: %s URL OTHER_URL [PATTERN]\n", argv[0]);
                return EXIT_FAILURE;
        }

        chosen->url = argv[1];
        chosen->other_url = argv[2];
        if (argc > 3)
                cmocka_set_test_filter(argv[3]);

        int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
        if (chosen == &postgresql)
                n_failed += cmocka_run_group_tests(postgresql_tests, NULL, NULL);
        return n_failed > 0;
}
