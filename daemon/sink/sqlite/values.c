/* How values are stored: integers and booleans as INTEGER, floats as REAL, bytes as BLOB, decimals as decimal.c
 * says, and the rest as TEXT.
 *
 * Two floats cannot be stored as REAL. SQLite turns NaN into NULL, so NaN is stored as the TEXT 'NaN'. SQLite turns
 * -0, and the TEXT '-0' too, into 0, so -0 is stored as a BLOB of those two characters. */

#include <math.h>

#include "base/strv.h"
#include "change/value_text.h"
#include "sink/sqlite/driver.h"

#define DOING "bind a value"
/* A double represents every integer up to this one exactly. */
#define EXACT_DOUBLE_MAX (INT64_C(1) << 53)

DEFINE_CLEANUP(sqlite3_value *, sqlite3_value_free)

Affinity affinity_of(const char *declared_type, bool strict) {
        /* By SQLite's rules, the first of these strings that the type's name contains decides the affinity. */
        static const struct {
                const char *part;
                Affinity affinity;
        } rules[] = {
                {"INT", AFFINITY_NUMERIC}, {"CHAR", AFFINITY_TEXT}, {"CLOB", AFFINITY_TEXT}, {"TEXT", AFFINITY_TEXT},
                {"BLOB", AFFINITY_NONE},   {"REAL", AFFINITY_REAL}, {"FLOA", AFFINITY_REAL}, {"DOUB", AFFINITY_REAL},
        };

        if (isempty(declared_type) || (strict && sqlite3_stricmp(declared_type, "ANY") == 0))
                return AFFINITY_NONE;
        if (sqlite3_stricmp(declared_type, SQLITE_DECIMAL_TYPE) == 0)
                return AFFINITY_DECIMAL;
        FOREACH_ARRAY(rule, rules, ELEMENTSOF(rules))
                if (strcasestr(declared_type, rule->part))
                        return rule->affinity;
        return AFFINITY_NUMERIC;
}

/* One value on its way into a statement. */
typedef struct Binding {
        SqliteSink *sink;
        const SqliteTable *table;
        sqlite3_stmt *statement;
        int index;
        size_t column;
        const Value *value;
        Affinity affinity;
} Binding;

static int refuse_value(const Binding *b, const char *why, Error *error) {
        return sql_refuse_value(&b->table->sql, b->column, b->value, why, error);
}

static int check_bind_result(const Binding *b, int code, Error *error) {
        if (code == SQLITE_TOOBIG)
                return refuse_value(b, "is larger than SQLite allows", error);
        return code == SQLITE_OK ? 0 : sqlite_error(b->sink, DOING, error);
}

static const char *terminated(const Binding *b) {
        Buffer *scratch = &b->sink->scratch;

        buffer_reset(scratch);
        buffer_put(scratch, b->value->data, b->value->size);
        return buffer_string(scratch);
}

static int put_text(sqlite3_stmt *statement, int index, const Value *v) {
        return sqlite3_bind_text64(statement, index, v->size > 0 ? v->data : "", v->size, SQLITE_STATIC, SQLITE_UTF8);
}

/* A numeric column converts text that looks like a number. Returns whether the value would still print the same. */
static int survives_as_number(const Binding *b, Error *error) {
        _cleanup_(sqlite3_value_freep) sqlite3_value *copy = NULL;
        SqliteSink *s = b->sink;
        int r, type;

        r = s->echo ? 0 : sqlite_prepare(s, "SELECT ?", DOING, &s->echo, error);
        if (r >= 0)
                r = check_bind_result(b, put_text(s->echo, 1, b->value), error);
        if (r >= 0)
                r = sqlite_step(s, s->echo, DOING, error);
        if (r > 0)
                copy = sqlite3_value_dup(sqlite3_column_value(s->echo, 0));
        (void) sqlite3_reset(s->echo);
        if (r < 0)
                return r;
        if (!copy)
                out_of_memory();

        type = sqlite3_value_numeric_type(copy);
        if (type == SQLITE_TEXT)
                return 1;

        /* A REAL column stores 12 as 12.0, and the others store 12.0 as 12. */
        double number = sqlite3_value_double(copy);
        if (b->affinity == AFFINITY_REAL ? type == SQLITE_INTEGER : type == SQLITE_FLOAT && number == trunc(number))
                return 0;

        char text[32];
        if (type == SQLITE_INTEGER)
                sqlite3_snprintf(sizeof text, text, "%lld", sqlite3_value_int64(copy));
        else
                sqlite3_snprintf(sizeof text, text, "%!.15g", number);
        return value_is(b->value, text);
}

static int bind_text(const Binding *b, Error *error) {
        if (b->affinity == AFFINITY_NUMERIC || b->affinity == AFFINITY_REAL) {
                int r = survives_as_number(b, error);

                if (r < 0)
                        return r;
                if (r == 0)
                        return refuse_value(
                                b, "would become a number that prints differently, as the column is not TEXT", error);
        }
        return check_bind_result(b, put_text(b->statement, b->index, b->value), error);
}

static int bind_integer(const Binding *b, Error *error) {
        const char *text = terminated(b);
        int64_t number;
        char *end;

        errno = 0;
        number = strtoll(text, &end, 10);
        if (errno != 0 || end == text || end != text + b->value->size)
                return refuse_value(b, "is not a 64-bit integer", error);
        if (b->affinity == AFFINITY_REAL && (number > EXACT_DOUBLE_MAX || number < -EXACT_DOUBLE_MAX))
                return refuse_value(b, "could be rounded, as the column is REAL", error);
        return check_bind_result(b, sqlite3_bind_int64(b->statement, b->index, number), error);
}

static int bind_float(const Binding *b, Error *error) {
        const char *text = terminated(b);
        double number;
        char *end;

        number = strtod(text, &end);
        if (end == text || end != text + b->value->size)
                return refuse_value(b, "is not a floating-point number", error);

        /* A TEXT column would convert a double with only 15 digits, so bind the source's text. */
        if (b->affinity == AFFINITY_TEXT || isnan(number))
                return check_bind_result(b, put_text(b->statement, b->index, b->value), error);
        if (number == 0 && signbit(number))
                return check_bind_result(b, sqlite3_bind_blob(b->statement, b->index, "-0", 2, SQLITE_STATIC), error);
        return check_bind_result(b, sqlite3_bind_double(b->statement, b->index, number), error);
}

static int bind_decimal(const Binding *b, Error *error) {
        StoredDecimal stored = {.type = SQLITE_TEXT};

        if (decimal_is_numeric(&b->table->sql.table->columns[b->column], b->affinity))
                stored = decimal_to_stored(b->value, b->affinity);
        if (stored.type == SQLITE_INTEGER)
                return check_bind_result(b, sqlite3_bind_int64(b->statement, b->index, stored.integer), error);
        if (stored.type == SQLITE_FLOAT)
                return check_bind_result(b, sqlite3_bind_double(b->statement, b->index, stored.real), error);
        return bind_text(b, error);
}

static int bind_bytes(const Binding *b, Error *error) {
        const Value *v = b->value;
        _cleanup_free_ char *bytes = NULL;
        size_t size;

        if (!value_looks_like_bytes(v))
                return refuse_value(b, "is not a byte string", error);

        size = v->size / 2 - 1;
        bytes = xreallocarray(NULL, size, 1);
        if (!hex_decode(v->data + 2, size, bytes))
                return refuse_value(b, "is not a byte string", error);
        return check_bind_result(b, sqlite3_bind_blob64(b->statement, b->index, TAKE_PTR(bytes), size, free), error);
}

static int bind_value(const Binding *b, Error *error) {
        if (b->value->state == VALUE_NULL) {
                if ((int) b->column == b->table->rowid)
                        return refuse_value(b, "is NULL, for which an INTEGER PRIMARY KEY would make up a number",
                                            error);
                return check_bind_result(b, sqlite3_bind_null(b->statement, b->index), error);
        }

        switch (b->table->sql.table->columns[b->column].kind) {
        case KIND_BOOLEAN:
                if (!value_is(b->value, "t") && !value_is(b->value, "f"))
                        return refuse_value(b, "is not a boolean", error);
                return check_bind_result(b, sqlite3_bind_int(b->statement, b->index, value_is(b->value, "t")), error);
        case KIND_INTEGER:
                return bind_integer(b, error);
        case KIND_FLOAT:
                return bind_float(b, error);
        case KIND_DECIMAL:
                return bind_decimal(b, error);
        case KIND_BYTES:
                return bind_bytes(b, error);
        default:
                return bind_text(b, error);
        }
}

int sqlite_bind_value(SqliteSink *s, const SqliteTable *t, sqlite3_stmt *statement, int index, const SqlParameter *p,
                      Error *error) {
        return bind_value(&(Binding){s, t, statement, index, p->column, p->value, t->affinities[p->column]}, error);
}

int sqlite_bind_plan(SqliteSink *s, const SqliteTable *t, sqlite3_stmt *statement, Error *error) {
        int r = 0;

        for (size_t i = 0; i < t->sql.plan.n_parameters && r >= 0; i++)
                r = sqlite_bind_value(s, t, statement, (int) i + 1, &t->sql.plan.parameters[i], error);
        return r;
}
