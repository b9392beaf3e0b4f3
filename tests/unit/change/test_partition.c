/* The encoding of a table's partitions, and what a receiver makes of one from another machine. */

#include "change/partition.h"
#include "fixture.h"
#include "sink/postgresql/driver.h"

static Table *sample_table(void) {
        Table *table = table_new(1, "postgresql", "public", "log");
        Partition members[] = {
                {1, 0, "public", "log", .key = {PARTITION_BY_RANGE, (uint32_t[]){0}, 1, "lower(note)"}},
                {2, 0, "public", "log_a", {.low = (char *[]){"a", NULL}, .high = (char *[]){"b", NULL}}},
        };

        table->partitions = partition_tree_copy(&(PartitionTree){members, ELEMENTSOF(members), .revision = 7});
        return table;
}

static bool decodes(const Table *table) {
        _cleanup_(table_freep) Table *copy = table_copy(table);

        return copy;
}

static void test_tree_that_does_not_hold_together_is_malformed(void **state) {
        _cleanup_(table_freep) Table *table = sample_table();
        Partition *p = &table->partitions->members[1];

        assert_true(decodes(table));
        p->parent = 1;
        assert_false(decodes(table));
        p->parent = 0;
        p->fate = FATE_RENAME;
        assert_false(decodes(table));
        p->fate = FATE_NONE;
        strv_add(&p->bound.low, "more values than the key has columns");
        assert_false(decodes(table));
}

static void test_partition_with_other_bounds_counts_as_lost(void **state) {
        _cleanup_(table_freep) Table *before = sample_table(), *now = sample_table();

        string_replace(&now->partitions->members[1].name, xstrdup("renamed"));
        assert_false(partition_tree_has_lost(before->partitions, now->partitions));
        string_replace(&now->partitions->members[1].bound.high[0], xstrdup("c"));
        assert_true(partition_tree_has_lost(before->partitions, now->partitions));
}

static void test_key_that_is_no_expression_and_a_system_schema_are_refused(void **state) {
        _cleanup_(table_freep) Table *table = sample_table();
        Sink sink = {.spec.destination = &(DestinationConfig){.name = "far"}};
        Partition *members = table->partitions->members;

        assert_int_equal(pg_sink_validate(&sink, table, NULL), 0);
        string_replace(&members[1].schema, xstrdup("pg_catalog"));
        assert_int_equal(pg_sink_validate(&sink, table, NULL), -EINVAL);
        string_replace(&members[1].schema, xstrdup("public"));
        string_replace(&members[0].key.expression, xstrdup("note); SELECT (1"));
        assert_int_equal(pg_sink_validate(&sink, table, NULL), -EINVAL);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_tree_that_does_not_hold_together_is_malformed),
                cmocka_unit_test(test_partition_with_other_bounds_counts_as_lost),
                cmocka_unit_test(test_key_that_is_no_expression_and_a_system_schema_are_refused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
