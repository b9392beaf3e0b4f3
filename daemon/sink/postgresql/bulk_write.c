/* Writes a set of rows with one statement: a COPY (see copy.c), or a join with rows that are unnested from one array
 * for each column. */

#include "sink/postgresql/row_map.h"

/* For up to this many rows, a prepared statement for each costs less than planning a join. */
#define FEW_ROWS 7
/* From this many rows on, COPY saves more time than the round trips for leaving the pipeline cost. */
#define COPY_ROWS_MIN 1000

#define OPERAND "v.p"

static void decode(const RowSet *rows, size_t i, Value *ret) {
        Cursor c = rows->rows[i];

        row_decode(&c, rows->table->n_columns, ret);
}

static PgPending expect_count(const PgTable *t, uint64_t n_rows) {
        return (PgPending){.expect = EXPECT_COUNT, .table = t, .n_rows = n_rows};
}

static int send_each(PgSink *s, PgTable *t, const RowSet *rows, Value *row, Error *error) {
        SqlVerb verb = rows->none_expected ? SQL_FIND : sql_verb(&t->sql, rows->op);
        int r;

        if (verb == SQL_INSERT_NEW && t->sql.unique)
                verb = SQL_INSERT;

        for (size_t i = 0; i < rows->n_rows; i++) {
                decode(rows, i, row);
                r = sql_plan(&t->sql, verb, NULL, row, error);
                if (r >= 0)
                        r = pg_row_send(s, t, expect_count(t, !rows->none_expected), error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static bool has_null_key(const SqlTable *t, const RowSet *rows, Value *row) {
        if (!sql_table_key_is_nullable(t))
                return false;

        for (size_t i = 0; i < rows->n_rows; i++) {
                decode(rows, i, row);
                for (size_t k = 0; k < t->table->n_columns; k++)
                        if (t->table->columns[k].key > 0 && row[k].state == VALUE_NULL)
                                return true;
        }
        return false;
}

/* With a unique index, an index scan for each row is faster than the full scan that the planner would choose for many
 * rows, so a subquery hides their number. Rows with a numeric key are mostly stored in key order, so they are sorted by
 * it. */
static void put_unnested(const PgTable *t, Buffer *b) {
        const SqlPlan *plan = &t->sql.plan;
        bool look_up = t->sql.unique && plan->n_parameters > plan->n_written;
        bool sort = look_up && t->columns[plan->parameters[plan->n_written].column].number;

        buffer_puts(b, sort ? "(SELECT * FROM (SELECT " : "(SELECT ");
        for (size_t i = 1; i <= plan->n_parameters; i++)
                buffer_printf(b, look_up ? "%sunnest((SELECT $%zu)) AS p%zu" : "%sunnest($%zu) AS p%zu",
                              i > 1 ? ", " : "", i, i);
        buffer_puts(b, ") AS v");
        if (!sort)
                return;

        buffer_puts(b, " ORDER BY ");
        pg_dialect.put_value(&t->sql, plan->parameters[plan->n_written].column, sql_operand(OPERAND, plan->n_written).s,
                             b);
        buffer_puts(b, ") AS v");
}

/* Sends one statement for all rows. It is not prepared, because the best join depends on the table's present size. */
static int send_joined(PgSink *s, PgTable *t, const RowSet *rows, uint64_t n_expected, Error *error) {
        const SqlTable *sql = &t->sql;
        SqlVerb verb = sql_plan_verb(sql);
        Buffer *b = pg_sink_sql(s);

        if (verb == SQL_INSERT)
                sql_put_insert(sql, OPERAND, b);
        else if (verb == SQL_UPDATE)
                sql_put_update(sql, OPERAND, b);
        else if (verb == SQL_DELETE)
                buffer_printf(b, "DELETE FROM %s AS t", sql->target);
        else
                buffer_puts(b, "SELECT");

        buffer_puts(b, verb == SQL_DELETE ? " USING " : " FROM ");
        put_unnested(t, b);

        if (verb == SQL_FIND)
                buffer_printf(b, " WHERE EXISTS (SELECT FROM %s AS t", sql->target);
        if (verb != SQL_INSERT)
                sql_put_where(sql, OPERAND, b);
        if (verb == SQL_FIND)
                buffer_putc(b, ')');

        pg_arrays_pack(s, rows, sql->plan.parameters, sql->plan.n_parameters);
        return pg_sink_send(s, NULL, expect_count(t, n_expected), error);
}

/* Sends a query that must find all the keys if THERE, and otherwise none of them. */
static int send_probe(PgSink *s, PgTable *t, const RowSet *rows, const Value *first, bool there, Error *error) {
        int r = sql_plan(&t->sql, SQL_FIND, NULL, first, error);

        return r < 0 ? r : send_joined(s, t, rows, there ? rows->n_rows : 0, error);
}

static bool can_join(const PgTable *t, const RowSet *rows, Value *row) {
        const Table *table = t->sql.table;
        size_t n_sought = table->n_keys - (t->sql.origin >= 0 && table->columns[t->sql.origin].key > 0);
        bool writes = false;

        for (size_t i = 0; i < table->n_columns && !writes; i++)
                writes = !t->sql.columns[i].generated;

        if (!writes || t->sql.base.ordered)
                return false;
        if (table->n_keys == 0)
                return rows->op == OP_INSERT || rows->op == OP_READ;
        return n_sought > 0 && !has_null_key(&t->sql, rows, row);
}

int pg_sink_write_set(Sink *sink, SinkTable *table, const RowSet *rows, Error *error) {
        PgSink *s = (PgSink *) sink;
        PgTable *t = (PgTable *) table;
        _cleanup_free_ Value *row = xnew0(Value, t->n_columns);
        SqlVerb verb = sql_verb(&t->sql, rows->op);
        bool checked = false;
        int r;

        r = rows->op == OP_INSERT ? 0 : pg_sink_add_keys(s, error);
        if (r >= 0)
                r = pg_guard_send(s, t, error);
        if (r >= 0)
                r = pg_row_map_prepare(s, t, /* searches= */ false, error);
        if (r < 0)
                return r;

        bool mapped = r > 0;
        if (mapped || rows->n_rows <= FEW_ROWS || !can_join(t, rows, row))
                return send_each(s, t, rows, row, error);

        decode(rows, 0, row);
        if (rows->none_expected)
                return send_probe(s, t, rows, row, /* there= */ false, error);

        /* Without a unique index, nothing would refuse a duplicate key, and a row that exists twice could hide a
         * missing one in the count. So search for the keys first. */
        if (verb != SQL_INSERT && !t->sql.unique) {
                r = send_probe(s, t, rows, row, /* there= */ verb != SQL_INSERT_NEW, error);
                if (r < 0)
                        return r;
                checked = true;
        }
        if (verb == SQL_INSERT_NEW)
                verb = SQL_INSERT;

        r = sql_plan(&t->sql, verb, NULL, row, error);
        if (r < 0)
                return r;
        if (verb == SQL_UPDATE)
                sql_plan_match_fixed(&t->sql);

        FOREACH_ARRAY(p, t->sql.plan.parameters, t->sql.plan.n_written) {
                if (t->columns[p->column].check != CHECK_ALWAYS)
                        continue;
                r = pg_check_set(s, t, rows, p, error);
                if (r < 0)
                        return r;
                checked = true;
        }

        /* If sets need checks, those of the next set would end the COPY, and each set would cost extra round trips. */
        if (verb == SQL_INSERT && !checked && (rows->n_rows >= COPY_ROWS_MIN || pg_copy_is_open(s, t)))
                return pg_copy_send(s, t, rows, row, error);
        return send_joined(s, t, rows, rows->n_rows, error);
}
