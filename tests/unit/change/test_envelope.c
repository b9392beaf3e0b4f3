#include <json.h>
#include <stdio.h>

#include "change/envelope.h"
#include "change/json.h"
#include "fixture.h"

#define TEXT(s) value_of(s, sizeof(s) - 1)
#define ABSENT ((Value){.state = VALUE_ABSENT})

static void assert_value(ValueKind kind, const char *text, const char *expected) {
        /* Values have no NUL after them, so let the sanitizer see any read past the end. */
        _cleanup_free_ char *exact = memcpy(xcalloc(1, MAX(strlen(text), 1U)), text, strlen(text));
        const Value value = value_of(exact, strlen(text));
        _cleanup_(buffer_done) Buffer b = {};

        json_put_value(&b, kind, &value);
        assert_string_equal(buffer_string(&b), expected);
}

static void test_numbers_keep_every_digit_and_their_sign(void **state) {
        assert_value(KIND_INTEGER, "-9223372036854775808", "-9223372036854775808");
        assert_value(KIND_INTEGER, "0", "0");
        assert_value(KIND_FLOAT, "1.5e-07", "1.5e-07");
        assert_value(KIND_FLOAT, "1e+100", "1e+100");
        assert_value(KIND_FLOAT, "-0", "-0.0");
        assert_value(KIND_FLOAT, "NaN", "\"NaN\"");
        assert_value(KIND_FLOAT, "-Infinity", "\"-Infinity\"");
        assert_value(KIND_DECIMAL, "12.50", "\"12.50\"");
        assert_value(KIND_BOOLEAN, "t", "true");
        assert_value(KIND_BOOLEAN, "f", "false");
}

static void test_times_are_iso_8601(void **state) {
        assert_value(KIND_DATE, "2026-02-03", "\"2026-02-03\"");
        assert_value(KIND_DATE, "5874897-12-31", "\"+5874897-12-31\"");
        assert_value(KIND_DATE, "0001-01-01 BC", "\"0000-01-01\"");
        assert_value(KIND_DATE, "0044-03-15 BC", "\"-0043-03-15\"");
        assert_value(KIND_DATE, "-infinity", "\"-infinity\"");
        assert_value(KIND_TIME, "04:05:06+00", "\"04:05:06+00\"");
        assert_value(KIND_TIMESTAMP, "2026-02-03 04:05:06.789", "\"2026-02-03T04:05:06.789\"");
        assert_value(KIND_TIMESTAMPTZ, "2026-02-03 04:05:06+00", "\"2026-02-03T04:05:06Z\"");
        assert_value(KIND_TIMESTAMPTZ, "4713-01-01 00:00:00.5+00 BC", "\"-4712-01-01T00:00:00.5Z\"");
        assert_value(KIND_TIMESTAMPTZ, "infinity", "\"infinity\"");
}

static void test_bytes_are_base64(void **state) {
        assert_value(KIND_BYTES, "\\x", "\"\"");
        assert_value(KIND_BYTES, "\\x66", "\"Zg==\"");
        assert_value(KIND_BYTES, "\\x00ff", "\"AP8=\"");
        assert_value(KIND_BYTES, "\\xfbefff", "\"++//\"");
        assert_value(KIND_BYTES, "\\x666f6f6261", "\"Zm9vYmE=\"");
}

static void test_text_stays_on_one_line_for_every_reader(void **state) {
        assert_value(KIND_TEXT, "", "\"\"");
        assert_value(KIND_TEXT, "a\"b\\c\n\r\t\x01/", "\"a\\\"b\\\\c\\n\\r\\t\\u0001/\"");
        assert_value(KIND_TEXT, "\u2028x\xc2\x85\u2029", "\"\\u2028x\\u0085\\u2029\"");
        assert_value(KIND_TEXT, "\u20ac\u00a3\U0001f600", "\"\u20ac\u00a3\U0001f600\"");
}

static void test_text_that_is_not_of_its_kind_becomes_a_string(void **state) {
        assert_value(KIND_INTEGER, "1,\"x\":2", "\"1,\\\"x\\\":2\"");
        assert_value(KIND_INTEGER, "007", "\"007\"");
        assert_value(KIND_INTEGER, "", "\"\"");
        assert_value(KIND_FLOAT, "1.", "\"1.\"");
        assert_value(KIND_FLOAT, "1e", "\"1e\"");
        assert_value(KIND_BOOLEAN, "yes", "\"yes\"");
        assert_value(KIND_BYTES, "\\x00112233zz", "\"\\\\x00112233zz\"");
        assert_value(KIND_DATE, "2026-0", "\"2026-0\"");
}

static ShortText format_position(Position position) {
        ShortText t;

        (void) snprintf(t.s, sizeof t.s, "0/%" PRIX64, position);
        return t;
}

/* Of a table (id, note). Checks that it is one line of strict JSON. */
static char *envelope_of(Identity identity, Operation op, const Value *before, const Value *after) {
        const Transaction transaction = {.position = 255, .id = op == OP_READ ? 0 : 812, .commit_usec = 5000999};
        _cleanup_(table_freep) Table *table = table_new(1, "postgresql", "public", "a\"b");
        json_tokener *tokener = json_tokener_new();
        json_object *parsed;
        Buffer b = {};

        table->identity = identity;
        table_add_column(table, &(Column){.name = "id", .type = "integer", .kind = KIND_INTEGER, .key = 1});
        table_add_column(table, &(Column){.name = "note", .type = "text", .kind = KIND_TEXT});
        envelope_put(&b, &(EnvelopeSource){"shop", "db", format_position},
                     &(Change){op, table, before, after, &transaction, 3});

        json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
        parsed = json_tokener_parse_ex(tokener, b.data, (int) b.size);
        assert_true(json_object_get_int64(json_object_object_get(parsed, "ts_ms")) > 5000);
        json_object_put(parsed);
        json_tokener_free(tokener);
        assert_string_equal(strchr(buffer_string(&b), '\n'), "\n");
        return buffer_take_string(&b);
}

static void test_insert_has_the_whole_envelope(void **state) {
        _cleanup_free_ char *line = envelope_of(IDENTITY_KEY, OP_INSERT, NULL, (Value[]){TEXT("1"), {}});

        assert_contains(line,
                        "{\"before\":null,\"after\":{\"id\":1,\"note\":null},\"source\":{\"name\":\"shop\","
                        "\"db\":\"db\",\"schema\":\"public\",\"table\":\"a\\\"b\",\"txId\":812,\"lsn\":255,"
                        "\"ts_ms\":5000,\"snapshot\":false,\"position\":\"0/FF\",\"seq\":3},\"op\":\"c\",\"ts_ms\":");
}

static void test_copied_row_is_marked_as_a_snapshot(void **state) {
        _cleanup_free_ char *line = envelope_of(IDENTITY_KEY, OP_READ, NULL, (Value[]){TEXT("1"), TEXT("x")});

        assert_contains(line, "\"txId\":null");
        assert_contains(line, "\"snapshot\":true");
        assert_contains(line, "\"op\":\"r\"");
}

static void test_delete_has_only_the_key_and_truncate_no_row(void **state) {
        _cleanup_free_ char *delete = envelope_of(IDENTITY_KEY, OP_DELETE, (Value[]){TEXT("1"), ABSENT}, NULL);
        _cleanup_free_ char *truncate = envelope_of(IDENTITY_KEY, OP_TRUNCATE, NULL, NULL);

        assert_contains(delete, "{\"before\":{\"id\":1},\"after\":null,");
        assert_contains(delete, "\"op\":\"d\"");
        assert_contains(truncate, "{\"before\":null,\"after\":null,");
        assert_contains(truncate, "\"op\":\"t\"");
}

static void test_absent_value_comes_from_the_old_row_or_is_marked(void **state) {
        const Value after[] = {TEXT("2"), ABSENT};
        _cleanup_free_ char *full = envelope_of(IDENTITY_FULL, OP_UPDATE, (Value[]){TEXT("1"), TEXT("big")}, after);
        _cleanup_free_ char *moved = envelope_of(IDENTITY_KEY, OP_UPDATE, (Value[]){TEXT("1"), ABSENT}, after);
        _cleanup_free_ char *plain = envelope_of(IDENTITY_KEY, OP_UPDATE, NULL, after);

        assert_contains(full, "\"after\":{\"id\":2,\"note\":\"big\"}");
        assert_contains(moved, "{\"id\":1},\"after\":{\"id\":2,\"note\":\"__debezium_unavailable_value\"}");
        assert_contains(plain, "null,\"after\":{\"id\":2,\"note\":\"__debezium_unavailable_value\"}");
        assert_contains(plain, "\"op\":\"u\"");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_numbers_keep_every_digit_and_their_sign),
                cmocka_unit_test(test_times_are_iso_8601),
                cmocka_unit_test(test_bytes_are_base64),
                cmocka_unit_test(test_text_stays_on_one_line_for_every_reader),
                cmocka_unit_test(test_text_that_is_not_of_its_kind_becomes_a_string),
                cmocka_unit_test(test_insert_has_the_whole_envelope),
                cmocka_unit_test(test_copied_row_is_marked_as_a_snapshot),
                cmocka_unit_test(test_delete_has_only_the_key_and_truncate_no_row),
                cmocka_unit_test(test_absent_value_comes_from_the_old_row_or_is_marked),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
