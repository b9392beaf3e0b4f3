/* The limit of the prep file, as hde.conf(5) states it. */

#include "fixture.h"

#include <sys/stat.h>

#include "base/strv.h"
#include "config/prep.h"

/* With names and types of a usual length, and the evidence that a PostgreSQL source gives. */
static void add_table(PrepServer *server, unsigned n_columns) {
        PrepTable *t = ARRAY_ADD(server->tables, server->n_tables);
        Buffer fingerprint = {};

        t->table = table_new(1000000 + server->n_tables, "postgresql", "tenant_12345", "order_lines");
        t->rule.schema = xstrdup("tenant_12345");
        for (unsigned i = 1; i <= n_columns; i++) {
                table_add_column(t->table, &(Column){"delivery_note", "character varying(255)", i, KIND_TEXT});
                buffer_printf(&fingerprint, "0 %u 123456789 0 0 1234567890 ", i);
        }
        buffer_puts(&fingerprint, "1 1000000 1000000 0 1 1000003 2 2000001 1000009 123456789 0 0");
        t->fingerprint = buffer_take_string(&fingerprint);
}

static Prep *prep_of_one_table(void) {
        Prep *prep = xnew0(Prep, 1);
        PrepServer server = {.name = xstrdup("shop"), .database = xstrdup("shop")};

        add_table(&server, 30);
        prep_put_server(prep, &server);
        return prep;
}

static size_t saved_size(const Config *config, const Prep *prep) {
        _cleanup_free_ char *path = prep_path(config);
        struct stat st;

        assert_int_equal(prep_save(config, prep, NULL), 0);
        assert_int_equal(stat(path, &st), 0);
        return (size_t) st.st_size;
}

static void test_a_hundred_thousand_tables_of_thirty_columns_would_fit(void **state) {
        _cleanup_(prep_freep) Prep *prep = prep_of_one_table();
        const Config config = {.state_folder = *state};
        size_t one = saved_size(&config, prep);

        add_table(prep->servers, 30);
        assert_in_range(100000 * (saved_size(&config, prep) - one), 1, 256 * MIB);
}

static void test_largest_file_is_read_back_and_one_byte_more_leaves_it_alone(void **state) {
        _cleanup_(prep_freep) Prep *prep = prep_of_one_table(), *loaded = NULL;
        _cleanup_(error_done) Error error = {};
        const Config config = {.state_folder = *state};
        char **database = &prep->servers->database;

        /* Its length then takes four bytes in place of one. */
        size_t length = 256 * MIB - (saved_size(&config, prep) - strlen(*database)) - 3;
        string_replace(database, memset(xcalloc(length + 2, 1), 'x', length));
        assert_int_equal(saved_size(&config, prep), 256 * MIB);

        (*database)[length] = 'x';
        assert_int_equal(prep_save(&config, prep, &error), -EFBIG);
        assert_contains(error.message, "/prep would be larger than the 256 MiB");
        assert_contains(error.hint, "Select fewer tables");

        prep = prep_free(prep);
        assert_int_equal(prep_load(&config, &loaded, NULL), 0);
        assert_int_equal(strlen(loaded->servers->database), length);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                folder_test(test_a_hundred_thousand_tables_of_thirty_columns_would_fit),
                folder_test(test_largest_file_is_read_back_and_one_byte_more_leaves_it_alone),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
