/* A table's encoding, and the neutral details of its types. */

#include "change/sql_type.h"
#include "fixture.h"

static void assert_details(TypeDetails found, TypeDetails expected) {
        assert_int_equal(found.length, expected.length);
        assert_int_equal(found.precision, expected.precision);
        assert_int_equal(found.scale, expected.scale);
        assert_int_equal(found.is_unsigned, expected.is_unsigned);
        assert_int_equal(found.is_uuid, expected.is_uuid);
}

static void test_details_are_read_from_standard_type_names(void **state) {
        static const struct {
                const char *type;
                TypeDetails details;
        } cases[] = {
                {"character varying(40)", {.length = 40}},
                {"character varying"},
                {"character(1)", {.length = 1}},
                {"numeric(10,2)", {.precision = 10, .scale = 2}},
                {"numeric(3,-2)", {.precision = 3, .scale = -2}},
                {"numeric"},
                {"numeric(10,2)[]"},
                {"smallint", {.precision = 16}},
                {"oid", {.precision = 32, .is_unsigned = true}},
                {"timestamp(0) with time zone"},
                {"time without time zone", {.scale = 6}},
                {"interval day to second(3)", {.scale = 3}},
                {"timesheet.\"numeric(1,1)\""},
                {"uuid", {.is_uuid = true}},
                {""},
        };

        FOREACH_ARRAY(c, cases, ELEMENTSOF(cases))
                assert_details(sql_type_details(c->type), c->details);
}

static void test_encoding_keeps_details_and_revision(void **state) {
        _cleanup_(table_freep) Table *table = table_new(7, "other", "s", "t"), *copy = NULL;
        const TypeDetails details = {1, 2, -3, true, true};

        table->revision = UINT64_C(1) << 50;
        table_add_column(table, &(Column){"v", "own", .details = details});
        copy = table_copy(table);
        assert_int_equal(copy->revision, table->revision);
        assert_details(copy->columns[0].details, details);
}

static void test_table_of_format_1_gets_its_details(void **state) {
        static const char bytes[] = "\7\13postgresql\2s\2t\1\0\1"
                                    "\1\2v\16numeric(10,2)\1\5\1\1\0"
                                    "\0\0";
        Cursor c = cursor_of(bytes, sizeof bytes - 1);
        _cleanup_(table_freep) Table *table = table_decode(&c);

        assert_non_null(table);
        assert_int_equal(cursor_left(&c), 0);
        assert_string_equal(table->label, "s.t");
        assert_int_equal(table->n_keys, 1);
        assert_details(table->columns[0].details, (TypeDetails){.precision = 10, .scale = 2});
}

static void test_type_of_format_1_is_read_from_its_statement(void **state) {
        _cleanup_(user_type_done) UserType type = {};
        _cleanup_(buffer_done) Buffer b = {};

        buffer_put_string(&b, "s");
        buffer_put_string(&b, "s.pair");
        buffer_put_string(&b, "CREATE TYPE s.pair AS (\"a, \"\"(b\" numeric(9,2)[], c s.\"d) e\")");
        buffer_put_strv(&b, NULL);

        Cursor c = cursor_of(b.data, b.size);
        user_type_decode_format_1(&c, &type);
        assert_false(c.bad);
        assert_int_equal(type.kind, TYPE_COMPOSITE);
        assert_int_equal(type.n_parts, 2);
        assert_string_equal(type.parts[0].name, "a, \"(b");
        assert_string_equal(type.parts[0].type, "numeric(9,2)[]");
        assert_string_equal(type.parts[1].type, "s.\"d) e\"");
}

static void test_later_encoding_is_refused(void **state) {
        _cleanup_(table_freep) Table *table = table_new(7, "other", "s", "t");
        _cleanup_(buffer_done) Buffer b = {};

        table_encode(table, &b);
        b.data[1]++;

        Cursor c = cursor_of(b.data, b.size);
        assert_null(table_decode(&c));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_details_are_read_from_standard_type_names),
                cmocka_unit_test(test_encoding_keeps_details_and_revision),
                cmocka_unit_test(test_table_of_format_1_gets_its_details),
                cmocka_unit_test(test_type_of_format_1_is_read_from_its_statement),
                cmocka_unit_test(test_later_encoding_is_refused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
