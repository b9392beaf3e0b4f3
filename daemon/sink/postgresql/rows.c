/* Writes single changes, with prepared statements. */

#include "base/strv.h"
#include "sink/postgresql/row_map.h"

static bool sets_fixed_column(const SqlTable *t) {
        FOREACH_ARRAY(p, t->plan.parameters, t->plan.n_written)
                if (t->columns[p->column].fixed)
                        return true;
        return false;
}

/* Writes the condition that the identity columns, which an UPDATE cannot set, already have their new values. */
static void put_fixed_unchanged(const SqlTable *t, Buffer *b) {
        buffer_puts(b, "(true");
        for (size_t i = 0; i < t->plan.n_written; i++) {
                size_t column = t->plan.parameters[i].column;

                if (!t->columns[column].fixed)
                        continue;
                buffer_puts(b, " AND t.");
                pg_put_name(b, t->table->columns[column].name);
                buffer_puts(b, " IS NOT DISTINCT FROM ");
                t->dialect->put_value(t, column, sql_operand("$", i).s, b);
        }
        buffer_putc(b, ')');
}

/* Writes an INSERT of the row that the common table expression "gone" has deleted, with the new values. */
static void put_reinsert(const SqlTable *t, Buffer *b) {
        _cleanup_(buffer_done) Buffer kept = {};
        const SqlParameter *written = t->plan.parameters, *end = written + t->plan.n_written;

        for (size_t i = 0; i < t->table->n_columns; i++)
                if (written < end && written->column == i)
                        written++;
                else if (!t->columns[i].generated) {
                        buffer_puts(&kept, ", ");
                        pg_put_name(&kept, t->table->columns[i].name);
                }
        STRV_FOREACH(name, t->others) {
                buffer_puts(&kept, ", ");
                pg_put_name(&kept, *name);
        }

        buffer_printf(b, "INSERT INTO %s (", t->name);
        sql_put_written_names(t, b);
        buffer_printf(b, "%s) %s SELECT ", buffer_string(&kept), t->dialect->overriding);
        sql_put_written_values(t, "$", b);
        buffer_printf(b, "%s FROM gone", buffer_string(&kept));
}

/* An UPDATE cannot set a column that is GENERATED ALWAYS AS IDENTITY, so a row in which such a value changes is deleted
 * and inserted. The last common table expression, "changed", has the RETURNED columns of each row that was updated or
 * replaced. */
static void put_update_or_replace(const SqlTable *t, const char *returned, Buffer *b) {
        buffer_printf(b, "gone AS (DELETE FROM %s AS t", t->target);
        sql_put_where(t, "$", b);
        buffer_puts(b, " AND NOT ");
        put_fixed_unchanged(t, b);

        buffer_puts(b, " RETURNING t.*), replaced AS (");
        put_reinsert(t, b);

        buffer_printf(b, " RETURNING %s), updated AS (", returned);
        bool sets = sql_put_update(t, "$", b) > 0;
        if (!sets)
                buffer_printf(b, "SELECT %s FROM %s AS t", returned, t->target);
        sql_put_where(t, "$", b);
        buffer_puts(b, " AND ");
        put_fixed_unchanged(t, b);
        if (sets)
                buffer_printf(b, " RETURNING %s", returned);
        buffer_puts(b, "), changed AS (TABLE replaced UNION ALL TABLE updated) ");
}

static bool replaces_row(const SqlTable *t) {
        return sql_plan_verb(t) == SQL_UPDATE && sets_fixed_column(t);
}

static void put_statement(const SqlTable *t, Buffer *b) {
        if (!replaces_row(t)) {
                sql_put_statement(t, "$", b);
                return;
        }
        buffer_puts(b, "WITH ");
        put_update_or_replace(t, "1", b);
        buffer_puts(b, "TABLE changed");
}

/* Like put_statement(), but finds the row through the table's row map, and adds any new version of the row to the
 * map. */
static void put_mapped_statement(const PgTable *t, Buffer *b) {
        _cleanup_(buffer_done) Buffer entry = {};
        SqlVerb verb = sql_plan_verb(&t->sql);

        buffer_puts(b, "WITH ");
        if (verb != SQL_INSERT) {
                pg_row_map_put_lookup(t, b);
                buffer_puts(b, verb == SQL_DELETE ? " " : ", ");
        }
        if (verb == SQL_DELETE) {
                sql_put_statement(&t->sql, "$", b);
                return;
        }

        pg_row_map_put_entry(t, &entry);
        if (replaces_row(&t->sql))
                put_update_or_replace(&t->sql, buffer_string(&entry), b);
        else {
                buffer_puts(b, "changed AS (");
                sql_put_statement(&t->sql, "$", b);
                buffer_printf(b, " RETURNING %s) ", buffer_string(&entry));
        }
        pg_row_map_put_insert(t, b);
}

int pg_row_send(PgSink *s, PgTable *t, PgPending pending, Error *error) {
        const SqlPlan *plan = &t->sql.plan;
        SqlVerb verb = sql_plan_verb(&t->sql);
        SqlStatement *statement;
        PgCheck least = pending.expect == EXPECT_ROW ? CHECK_ROWS : CHECK_ALWAYS;
        /* A row without a key is searched for by its values as the table would store them. Check those values too, or
         * rounding could match another row. */
        size_t n_checked = t->sql.table->n_keys > 0 ? plan->n_written : plan->n_parameters;
        bool mapped;
        int r;

        r = pg_row_map_prepare(s, t, /* searches= */ verb != SQL_INSERT, error);
        if (r < 0)
                return r;
        mapped = r > 0 && verb != SQL_FIND;

        FOREACH_ARRAY(p, plan->parameters, n_checked) {
                if (t->columns[p->column].check < least || p->value->state != VALUE_PRESENT)
                        continue;
                r = pg_check_value(s, t, p, error);
                if (r < 0)
                        return r;
        }

        pg_parameters_reset(&s->parameters, plan->n_parameters);
        FOREACH_ARRAY(p, plan->parameters, plan->n_parameters) {
                const char *data = p->value->size > 0 ? p->value->data : "";

                pg_parameters_add(&s->parameters, PG_TYPE_TEXT, p->value->state == VALUE_PRESENT ? data : NULL,
                                  p->value->size);
        }

        statement = sql_statement(&t->sql);
        if (!pg_sink_is_prepared(s, statement->number)) {
                if (mapped)
                        put_mapped_statement(t, pg_sink_sql(s));
                else
                        put_statement(&t->sql, pg_sink_sql(s));
        }
        return pg_sink_send(s, &statement->number, pending, error);
}

static int empty_table(PgSink *s, PgTable *t, Error *error) {
        Buffer *sql = pg_sink_sql(s);

        pg_row_map_forget(t);
        if (t->can_truncate)
                buffer_printf(sql, "TRUNCATE %s", t->sql.target);
        else {
                buffer_puts(sql, "DELETE");
                sql_put_own_rows(&t->sql, sql);
        }
        return pg_sink_send_command(s, buffer_string(sql), t, error);
}

int pg_sink_write(Sink *sink, SinkTable *table, const Change *change, Error *error) {
        PgSink *s = (PgSink *) sink;
        PgTable *t = (PgTable *) table;
        SqlVerb verb;
        int r;

        if (change->op == OP_TRUNCATE)
                return empty_table(s, t, error);

        verb = sql_verb(&t->sql, change->op);
        r = pg_sink_add_keys(s, error);
        if (r >= 0)
                r = pg_guard_send(s, t, error);
        if (r >= 0)
                r = sql_plan(&t->sql, verb, change->before, change->after, error);
        if (r >= 0)
                r = sql_plan_check_text(&t->sql, error);
        if (r < 0)
                return r;

        return pg_row_send(s, t, (PgPending){.expect = EXPECT_ROW, .table = t, .verb = verb, .n_rows = 1}, error);
}
