#include "sink/sql/statement.h"

#include <stdio.h>

#include "base/strv.h"

/* A plan's shape has these flags for each column, and then the verb. */
enum {
        USE_WRITE = 1 << 0,
        USE_MATCH = 1 << 1,
        USE_MATCH_NULL = 1 << 2,
};

/* Conditions are bracketed in groups, as SQLite limits how deep an expression may be. */
#define CONDITIONS_PER_GROUP 32

SqlVerb sql_verb(const SqlTable *t, Operation op) {
        assert(op != OP_TRUNCATE);

        if (op == OP_UPDATE)
                return SQL_UPDATE;
        if (op == OP_DELETE)
                return SQL_DELETE;
        return op == OP_INSERT && t->table->n_keys > 0 ? SQL_INSERT_NEW : SQL_INSERT;
}

static int refuse_absent(const SqlTable *t, size_t column, const Value *value, Error *error) {
        int r = sql_refuse_value(t, column, value, "is needed, but the source's WAL left it out", error);

        error_hint(error, "Give the source's table REPLICA IDENTITY FULL, then run: hdectl resync %s:%s", t->server,
                   t->destination);
        return r;
}

static bool update_sets(const SqlTable *t, size_t i, const Value *before, const Value *after) {
        bool key = t->table->columns[i].key > 0;

        if (after[i].state == VALUE_ABSENT || (int) i == t->origin)
                return false;
        if (!before)
                return !key;
        return !(key || t->columns[i].fixed) || !value_equal(&before[i], &after[i]);
}

static void plan_add(SqlPlan *plan, size_t column, const Value *value, uint8_t use) {
        plan->shape[column] |= use;
        plan->parameters[plan->n_parameters++] = (SqlParameter){column, value};
}

int sql_plan(SqlTable *t, SqlVerb verb, const Value *before, const Value *after, Error *error) {
        const Value *identity = before ? before : after;
        size_t n = t->table->n_columns;
        SqlPlan *plan = &t->plan;

        memset(plan->shape, 0, n);
        plan->n_parameters = 0;

        for (size_t i = 0; i < n && verb != SQL_DELETE && verb != SQL_FIND; i++) {
                if (t->columns[i].generated || (verb == SQL_UPDATE && !update_sets(t, i, before, after)))
                        continue;
                if (after[i].state == VALUE_ABSENT)
                        return refuse_absent(t, i, &after[i], error);
                plan_add(plan, i, &after[i], USE_WRITE);
        }
        plan->n_written = plan->n_parameters;

        for (size_t i = 0; i < n && verb != SQL_INSERT; i++) {
                if ((int) i == t->origin || (t->table->n_keys > 0 && t->table->columns[i].key == 0))
                        continue;
                if (identity[i].state == VALUE_ABSENT)
                        return refuse_absent(t, i, &identity[i], error);
                if (identity[i].state == VALUE_NULL)
                        plan->shape[i] |= USE_MATCH_NULL;
                else
                        plan_add(plan, i, &identity[i], USE_MATCH);
        }

        plan->shape[n] = verb == SQL_UPDATE && plan->n_written == 0 ? SQL_FIND : verb;
        return 0;
}

void sql_plan_match_fixed(SqlTable *t) {
        SqlPlan *plan = &t->plan;

        for (size_t i = plan->n_written; i-- > 0;) {
                SqlParameter p = plan->parameters[i];

                if (!t->columns[p.column].fixed)
                        continue;
                memmove(&plan->parameters[i], &plan->parameters[i + 1], (--plan->n_parameters - i) * sizeof p);
                plan->n_written--;
                plan->shape[p.column] = 0;
                plan_add(plan, p.column, p.value, USE_MATCH);
        }
        if (plan->n_written == 0)
                plan->shape[t->table->n_columns] = SQL_FIND;
}

int sql_plan_check_text(const SqlTable *t, Error *error) {
        FOREACH_ARRAY(p, t->plan.parameters, t->plan.n_parameters) {
                int r;

                if (p->value->state != VALUE_PRESENT || utf8_is_valid(p->value->data, p->value->size))
                        continue;
                r = sql_refuse_value(t, p->column, p->value, "is not valid UTF-8", error);
                error_hint(error, "Correct the value at the source, then run: hdectl resync %s:%s", t->server,
                           t->destination);
                return r;
        }
        return 0;
}

void sql_statement_done(const SqlTable *t, SqlStatement *statement) {
        if (t->dialect->forget)
                t->dialect->forget(statement);
        free(statement->shape);
        *statement = (SqlStatement){};
}

SqlStatement *sql_statement(SqlTable *t) {
        size_t size = t->table->n_columns + 1;
        SqlStatement *statement;

        FOREACH_ARRAY(known, t->statements, t->n_statements)
                if (memcmp(known->shape, t->plan.shape, size) == 0)
                        return known;

        if (t->n_statements < SQL_STATEMENTS_MAX)
                statement = ARRAY_ADD(t->statements, t->n_statements);
        else {
                statement = &t->statements[t->n_evicted++ % SQL_STATEMENTS_MAX];
                sql_statement_done(t, statement);
        }
        statement->shape = memcpy(xnew0(uint8_t, size), t->plan.shape, size);
        return statement;
}

ShortText sql_operand(const char *prefix, size_t parameter) {
        ShortText text;

        (void) snprintf(text.s, sizeof text.s, "%s%zu", prefix, parameter + 1);
        return text;
}

void sql_put_written_names(const SqlTable *t, Buffer *b) {
        for (size_t i = 0; i < t->plan.n_written; i++) {
                buffer_puts(b, i > 0 ? ", " : "");
                sql_put_name(b, t->table->columns[t->plan.parameters[i].column].name);
        }
}

void sql_put_written_values(const SqlTable *t, const char *prefix, Buffer *b) {
        for (size_t i = 0; i < t->plan.n_written; i++) {
                buffer_puts(b, i > 0 ? ", " : "");
                t->dialect->put_value(t, t->plan.parameters[i].column, sql_operand(prefix, i).s, b);
        }
}

void sql_put_insert(const SqlTable *t, const char *prefix, Buffer *b) {
        buffer_printf(b, "%s %s ", t->dialect->insert, t->name);
        if (t->plan.n_written > 0) {
                buffer_putc(b, '(');
                sql_put_written_names(t, b);
                buffer_printf(b, ") %s ", t->dialect->overriding);
        }
        buffer_puts(b, "SELECT ");
        sql_put_written_values(t, prefix, b);
}

size_t sql_put_update(const SqlTable *t, const char *prefix, Buffer *b) {
        size_t n = 0;

        for (size_t i = 0; i < t->plan.n_written; i++) {
                size_t column = t->plan.parameters[i].column;

                if (t->columns[column].fixed)
                        continue;
                if (n++ == 0)
                        buffer_printf(b, "%s %s AS t SET ", t->dialect->update, t->target);
                else
                        buffer_puts(b, ", ");
                sql_put_name(b, t->table->columns[column].name);
                buffer_puts(b, " = ");
                t->dialect->put_value(t, column, sql_operand(prefix, i).s, b);
        }
        return n;
}

static void put_origin(const SqlTable *t, Buffer *b) {
        _cleanup_(buffer_done) Buffer literal = {};

        buffer_put_quoted(&literal, t->server, '\'');
        t->dialect->put_match(t, (size_t) t->origin, buffer_string(&literal), b);
}

static void put_and(size_t *n, Buffer *b) {
        if (*n > 0)
                buffer_puts(b, *n % CONDITIONS_PER_GROUP == 0 ? ") AND (" : " AND ");
        (*n)++;
}

/* With HIDDEN, the operands are subqueries, which hides their values from the planner. */
static void put_conditions(const SqlTable *t, const char *prefix, bool hidden, Buffer *b) {
        size_t n = 0;

        buffer_putc(b, '(');
        for (size_t i = t->plan.n_written; i < t->plan.n_parameters; i++) {
                _cleanup_free_ char *operand = xasprintf(hidden ? "(SELECT %s)" : "%s", sql_operand(prefix, i).s);

                put_and(&n, b);
                t->dialect->put_match(t, t->plan.parameters[i].column, operand, b);
        }
        for (size_t i = 0; i < t->table->n_columns; i++) {
                if (!(t->plan.shape[i] & USE_MATCH_NULL))
                        continue;
                put_and(&n, b);
                buffer_puts(b, "t.");
                sql_put_name(b, t->table->columns[i].name);
                buffer_printf(b, " %s", t->dialect->is_null);
        }
        if (t->origin >= 0) {
                put_and(&n, b);
                put_origin(t, b);
        }
        buffer_puts(b, n > 0 ? ")" : "1 = 1)");
}

void sql_put_where(const SqlTable *t, const char *prefix, Buffer *b) {
        bool pick = t->table->n_keys == 0 && t->locator;
        bool shortcut = pick && t->shortcut && sql_plan_verb(t) != SQL_FIND;

        buffer_puts(b, " WHERE ");
        if (pick)
                buffer_printf(b, "(%s) = (SELECT %s FROM %s AS t WHERE ", t->locator, t->locator, t->target);
        if (shortcut) {
                put_conditions(t, prefix, /* hidden= */ false, b);
                buffer_printf(b, " AND %s UNION ALL SELECT %s FROM %s AS t WHERE ", t->shortcut, t->locator, t->target);
        }
        /* The full search seldom runs after a shortcut, so hide its values. If they made it seem cheaper, the server
         * would plan the statement again for each row. */
        put_conditions(t, prefix, /* hidden= */ shortcut, b);
        if (pick)
                buffer_puts(b, " LIMIT 1)");
}

void sql_put_statement(const SqlTable *t, const char *prefix, Buffer *b) {
        switch (sql_plan_verb(t)) {
        case SQL_INSERT:
                sql_put_insert(t, prefix, b);
                return;
        case SQL_INSERT_NEW:
                sql_put_insert(t, prefix, b);
                buffer_printf(b, " WHERE NOT EXISTS (SELECT 1 FROM %s AS t", t->target);
                sql_put_where(t, prefix, b);
                buffer_putc(b, ')');
                return;
        case SQL_UPDATE:
                sql_put_update(t, prefix, b);
                break;
        case SQL_DELETE:
                buffer_printf(b, "DELETE FROM %s AS t", t->target);
                break;
        case SQL_FIND:
                buffer_printf(b, "SELECT 1 FROM %s AS t", t->target);
                break;
        }
        sql_put_where(t, prefix, b);
}

void sql_put_own_condition(const SqlTable *t, const char *lead, Buffer *b) {
        if (t->own_rows)
                buffer_printf(b, "%s%s", lead, t->own_rows);
        if (t->origin < 0)
                return;
        buffer_puts(b, t->own_rows ? " AND " : lead);
        put_origin(t, b);
}

void sql_put_own_rows(const SqlTable *t, Buffer *b) {
        buffer_printf(b, " FROM %s AS t", t->target);
        sql_put_own_condition(t, " WHERE ", b);
}

int sql_check_outcome(const SqlTable *t, SqlVerb verb, uint64_t n_rows, Error *error) {
        int r;

        if (n_rows == 1)
                return 0;

        if (verb == SQL_INSERT) {
                r = sql_refuse_row(t, NULL, error);
                error_detail(error, "A trigger or rule there turned one row into %" PRIu64 " rows.", n_rows);
                return r;
        }

        if (n_rows > 1) {
                r = -ENOTUNIQ;
                (void) sql_refuse_table(t, MSG_CONFLICT, error, "has %" PRIu64 " rows with the same key", n_rows);
        } else if (verb == SQL_INSERT_NEW) {
                r = -EEXIST;
                (void) sql_refuse_table(t, MSG_CONFLICT, error,
                                        "already has a row with the key that is being inserted");
        } else {
                r = -ENOENT;
                (void) sql_refuse_table(t, MSG_CONFLICT, error, "lacks a row to %s",
                                        verb == SQL_DELETE ? "delete" : "update");
        }
        error_hint(error, "Correct the row there and start the sender again, or run: hdectl verify --repair %s:%s",
                   t->server, t->destination);
        return r;
}
