/* Deletes the rows of the partitions that the source has lost. values.c says how values are stored. */

#include "base/strv.h"
#include "sink/sql/partition.h"
#include "sink/sqlite/driver.h"

#define DOING "delete a partition's rows"

typedef struct Deletion {
        SqliteSink *sink;
        const SqliteTable *table;
} Deletion;

static int gives_row(SqliteSink *s, const char *sql, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *rows = NULL;
        int r = sqlite_prepare(s, sql, DOING, &rows, error);

        return r < 0 ? r : sqlite_step(s, rows, DOING, error);
}

/* The texts of dates and times sort as their values do, but only from the year 1 to 9999. */
static bool has_odd_year(char *const *limit, size_t i) {
        return i < strv_length(limit) && (strspn(limit[i], "0123456789") > 4 || strstr(limit[i], " BC"));
}

static int moments_sort_as_text(const Deletion *d, const Column *column, Error *error) {
        const PartitionTree *tree = d->table->sql.table->partitions;
        _cleanup_free_ char *name = sql_quote_name(column->name);
        _cleanup_free_ char *sql =
                xasprintf("SELECT 1 FROM %s WHERE %s GLOB '[0-9][0-9][0-9][0-9][0-9]*' OR substr(%s, -3) = ' BC'",
                          d->table->sql.name, name, name);

        FOREACH_ARRAY(p, tree->members + 1, tree->n_members - 1) {
                const PartitionKey *key = &tree->members[p->parent].key;

                for (size_t i = 0; i < key->n_columns; i++)
                        if (key->columns[i] == column->id &&
                            (has_odd_year(p->bound.low, i) || has_odd_year(p->bound.high, i)))
                                return 0;
        }

        int r = gives_row(d->sink, sql, error);
        return r < 0 ? r : r == 0;
}

/* A numeric column's affinity turns the quoted bounds into numbers. */
static int compares_exactly(void *userdata, const PartitionKey *key, size_t index, char **ret_suffix, Error *error) {
        const Deletion *d = userdata;
        const Column *column = &d->table->sql.table->columns[index];
        bool is_list = key->method == PARTITION_BY_LIST, is_number = d->table->affinities[index] == AFFINITY_NUMERIC,
             is_text = d->table->affinities[index] == AFFINITY_TEXT;

        *ret_suffix = xstrdup(column->kind == KIND_PADDED_TEXT ? " COLLATE RTRIM" : is_text ? " COLLATE BINARY" : "");

        switch (column->kind) {
        case KIND_BOOLEAN:
        case KIND_INTEGER:
                return is_number;
        case KIND_DECIMAL:
                return is_number && column->details.scale == 0 && decimal_type_fits_a_number(column->details);
        case KIND_TEXT:
        case KIND_PADDED_TEXT:
                return !is_text || is_list
                               ? is_text
                               : gives_row(d->sink, "SELECT 1 FROM pragma_encoding WHERE encoding = 'UTF-8'", error);
        case KIND_DATE:
        case KIND_TIMESTAMP:
        case KIND_TIMESTAMPTZ:
                return !is_text || is_list ? is_text : moments_sort_as_text(d, column, error);
        case KIND_OTHER:
                return is_text && (column->details.is_uuid || (is_list && key->is_by_label));
        default:
                return 0;
        }
}

int sqlite_partitions_alter(SqliteSink *s, const SinkTableSpec *spec, Error *error) {
        _cleanup_(sqlite_table_freep) SqliteTable *t = sqlite_table_new(s, spec);
        const PartitionTree *tree = spec->table->partitions;
        int r;

        r = sqlite_table_find(s, t, error);
        if (r <= 0)
                return r;
        t->sql.partial = true;
        r = sqlite_table_load_columns(s, t, error);

        FOREACH_ARRAY(p, tree->members, tree->n_members) {
                _cleanup_(buffer_done) Buffer sql = {};

                if (r < 0 || !partition_fate_removes_rows(p->fate))
                        continue;
                r = sql_put_partition_delete(&t->sql, p, compares_exactly, &(Deletion){s, t}, &sql, error);
                if (r == 0)
                        return PARTITIONS_IN_DOUBT;
                if (r > 0)
                        r = sqlite_run(s, buffer_string(&sql), DOING, error);
        }
        return MIN(r, 0);
}
