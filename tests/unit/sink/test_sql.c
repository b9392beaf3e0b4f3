/* One contract against every SQL sink, and then what is peculiar to each.
 *
 * PostgreSQL is tested if HDE_TEST_POSTGRESQL_URL gives a superuser's way into a scratch database. Its schemas public,
 * hde and other are dropped after each test. */

#include "alter.h"
#include "contract.h"
#include "postgresql.h"
#include "ranges.h"
#include "sqlite.h"

#define on_sqlite(f) cmocka_unit_test_setup_teardown(f, sqlite_setup, harness_teardown)
#define on_postgresql(f) cmocka_unit_test_setup_teardown(f, postgresql_setup, harness_teardown)

int main(void) {
        const struct CMUnitTest sqlite[] = {CONTRACT_TESTS(on_sqlite), SQLITE_TESTS(on_sqlite),
                                            ALTER_TESTS(on_sqlite),    SQLITE_ALTER_TESTS(on_sqlite),
                                            RANGE_TESTS(on_sqlite),    SQLITE_RANGE_TESTS(on_sqlite)};
        const struct CMUnitTest postgresql[] = {CONTRACT_TESTS(on_postgresql),
                                                POSTGRESQL_TESTS(on_postgresql),
                                                ALTER_TESTS(on_postgresql),
                                                POSTGRESQL_ALTER_TESTS(on_postgresql),
                                                RANGE_TESTS(on_postgresql),
                                                POSTGRESQL_RANGE_TESTS(on_postgresql),
                                                LOCAL_POSTGRESQL_RANGE_TESTS(on_postgresql)};
        int n_failed = cmocka_run_group_tests(sqlite, NULL, NULL);

        if (!isempty(getenv(URL_VARIABLE)))
                n_failed += cmocka_run_group_tests(postgresql, NULL, NULL);
        return n_failed > 0;
}
