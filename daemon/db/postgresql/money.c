#include "db/postgresql/money.h"

#include "base/map.h"
#include "base/strv.h"
#include "db/postgresql/money_text.h"

#define MONEY_OID 790
#define MONEY_ARRAY_OID 791
#define FIRST_USER_OID 16384

/* Every user-defined type that those in $1 are made of: its OID, its sign in a layout or d for a domain, and its parts.
 * OFFSET keeps the planner from reading all types for a join. */
static const char types_query[] =
        "WITH RECURSIVE t (oid, form, parts) AS (SELECT 0::oid, ''::text, $1::oid[]"
        " UNION SELECT y.oid, CASE y.typtype WHEN 'd' THEN 'd' WHEN 'c' THEN '(' WHEN 'r' THEN '<' WHEN 'm' THEN '{'"
        "  ELSE '[' END, CASE y.typtype WHEN 'd' THEN ARRAY[y.typbasetype]"
        "  WHEN 'c' THEN ARRAY(SELECT atttypid FROM pg_attribute"
        "   WHERE attrelid = y.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)"
        "  WHEN 'r' THEN ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = y.oid)"
        "  WHEN 'm' THEN ARRAY(SELECT rngtypid FROM pg_range WHERE rngmultitypid = y.oid)"
        "  ELSE ARRAY(SELECT y.typelem WHERE y.typoutput = 'array_out'::regproc) END"
        " FROM t, unnest(t.parts) p (oid), LATERAL (SELECT * FROM pg_type WHERE oid = p.oid OFFSET 0) y"
        " WHERE p.oid >= 16384) SELECT * FROM t WHERE oid <> 0";

/* The decimal places under the lc_monetary that the session began with, and whether a new session would get another
 * one from ALTER DATABASE or ALTER ROLE. */
static const char digits_query[] =
        "SET lc_monetary TO DEFAULT; SELECT scale('0'::money::numeric), source <> 'client' AND"
        " CASE WHEN source IN ('global', 'database', 'user', 'database user') THEN setting END IS DISTINCT FROM"
        " (SELECT substr(entry, length('lc_monetary=') + 1) FROM pg_db_role_setting, unnest(setconfig) entry"
        "  WHERE starts_with(entry, 'lc_monetary=')"
        "  AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))"
        "  AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))"
        "  ORDER BY setrole DESC, setdatabase DESC LIMIT 1) FROM pg_settings WHERE name = 'lc_monetary'";

typedef struct UserTypeParts {
        char form;
        const char *parts;
        bool without_money; /* as far as it is known yet */
} UserTypeParts;

/* Takes the next number out of the text of an array of OIDs. */
static bool next_oid(const char **list, uint64_t *ret) {
        char *end;

        *list += strcspn(*list, "0123456789");
        if (**list == 0)
                return false;
        *ret = strtoull(*list, &end, 10);
        *list = end;
        return true;
}

/* Adds the type's layout, and returns whether it has money. A type cannot contain itself.
 * NOLINTNEXTLINE(misc-no-recursion) */
static bool put_layout(const Map *user_types, uint64_t oid, Buffer *out) {
        UserTypeParts *type = oid >= FIRST_USER_OID ? map_get(user_types, oid) : NULL;
        size_t size = out->size;
        bool has_money = false;

        if (oid == MONEY_OID || oid == MONEY_ARRAY_OID) {
                buffer_puts(out, oid == MONEY_OID ? "$" : "[$");
                return true;
        }

        if (type && !type->without_money) {
                if (type->form != 'd')
                        buffer_putc(out, type->form);
                for (const char *parts = type->parts; next_oid(&parts, &oid);)
                        has_money = put_layout(user_types, oid, out) || has_money;
                if (type->form == '(')
                        buffer_putc(out, ')');
                type->without_money = !has_money;
        }
        if (!has_money) {
                out->size = size;
                buffer_putc(out, '-');
        }
        return has_money;
}

static int read_digits(PgConnection *c, unsigned *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        const char *doing = "read lc_monetary";
        unsigned digits;
        int r;

        r = pg_query(c, digits_query, doing, &result, error);
        if (r >= 0)
                r = pg_query(c, "SET lc_monetary = 'C'", doing, NULL, error);
        if (r < 0)
                return r;

        /* A reload of the server's configuration changes the default of a running session too. */
        digits = (unsigned) MIN(pg_get_u64(result, 0, 0), (uint64_t) MONEY_DIGITS_MAX);
        if (pg_get_bool(result, 0, 1) || (c->knows_money_digits && c->money_digits != digits))
                return pg_unreachable(c, "go on", "lc_monetary has changed since this session began", error);

        c->knows_money_digits = true;
        *ret = c->money_digits = digits;
        return 0;
}

int pg_money_new(PgConnection *c, const char *types, PgMoney **ret, Error *error) {
        _cleanup_(pg_money_freep) PgMoney *m = xnew0(PgMoney, 1);
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_free_ UserTypeParts *parts = NULL;
        _cleanup_(buffer_done) Buffer layout = {};
        _cleanup_(map_done) Map user_types = {};
        bool has_user_type = false, has_money = false;
        uint64_t oid;
        int r;

        for (const char *list = types; next_oid(&list, &oid);)
                has_user_type = has_user_type || oid >= FIRST_USER_OID;
        if (has_user_type) {
                r = pg_query_prepared(c, types_query, (const char *[]){types, NULL}, "read the catalogue", &result,
                                      error);
                if (r < 0)
                        return r;

                parts = xnew0(UserTypeParts, (size_t) PQntuples(result) + 1);
                for (int row = 0; row < PQntuples(result); row++) {
                        parts[row] = (UserTypeParts){PQgetvalue(result, row, 1)[0], PQgetvalue(result, row, 2)};
                        map_put(&user_types, pg_get_u64(result, row, 0), &parts[row]);
                }
        }

        for (const char *list = types; next_oid(&list, &oid); buffer_reset(&layout)) {
                bool found = put_layout(&user_types, oid, &layout);

                *ARRAY_ADD(m->layouts, m->n_columns) = found ? xstrdup(buffer_string(&layout)) : NULL;
                has_money = has_money || found;
        }

        r = has_money ? read_digits(c, &m->digits, error) : 0;
        if (r >= 0)
                *ret = has_money ? TAKE_PTR(m) : NULL;
        return r;
}

int pg_money_of_table(PgConnection *c, const char *id, const Table *table, PgMoney **ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(strv_freep) char **names = NULL;
        bool has_amounts = false;
        int r;

        FOREACH_ARRAY(column, table->columns, table->n_columns)
                has_amounts = has_amounts || column->has_amounts;
        if (!has_amounts) {
                *ret = NULL;
                return 0;
        }

        FOREACH_ARRAY(column, table->columns, table->n_columns)
                strv_add(&names, column->has_amounts ? column->name : "");

        _cleanup_free_ char *list = pg_array_of(names);
        r = pg_query_with(c,
                          "SELECT array_agg(coalesce(atttypid, 0) ORDER BY n)"
                          " FROM unnest($2::name[]) WITH ORDINALITY u (name, n)"
                          " LEFT JOIN pg_attribute ON attrelid = $1::oid AND attname = u.name",
                          (const char *[]){id, list, NULL}, "read the catalogue", &result, error);
        return r < 0 ? r : pg_money_new(c, PQgetvalue(result, 0, 0), ret, error);
}

PgMoney *pg_money_free(PgMoney *m) {
        if (!m)
                return NULL;
        FOREACH_ARRAY(layout, m->layouts, m->n_columns)
                free(*layout);
        free(m->layouts);
        buffer_done(&m->text);
        return mfree(m);
}

void pg_money_describe(const PgMoney *m, size_t index, Column *column) {
        _cleanup_(buffer_done) Buffer amount = {};

        if (!m || !m->layouts[index])
                return;

        column->has_amounts = true;
        column->amount_digits = (uint8_t) m->digits;
        if (!column->fill)
                return;

        Value fill = value_of(column->fill, strlen(column->fill));
        if (money_convert(&(MoneyConversion){true, m->digits, m->digits}, m->layouts[index], &fill, &amount))
                string_replace(&column->fill, buffer_take_string(&amount));
}

/* With a TABLE, converts to its amounts. A value that does not have the layout then stays as it is: its composite type
 * has been altered since, for which the table is copied again. */
static const Value *convert_rows(PgMoney *m, const Table *table, Value *rows, size_t n_rows) {
        size_t offset = 0;

        buffer_reset(&m->text);
        for (size_t i = 0; i < n_rows * m->n_columns; i++) {
                size_t column = i % m->n_columns, start = m->text.size;
                MoneyConversion conversion = {table, m->digits, table ? table->columns[column].amount_digits : 0};

                if (!m->layouts[column] || rows[i].state != VALUE_PRESENT)
                        continue;
                if (!money_convert(&conversion, m->layouts[column], &rows[i], &m->text)) {
                        if (!table)
                                return &rows[i];
                        buffer_put(&m->text, rows[i].data, rows[i].size);
                }
                rows[i].size = (uint32_t) (m->text.size - start);
        }

        /* Set the pointers only now, because the buffer may have moved while it grew. */
        for (size_t i = 0; i < n_rows * m->n_columns; i++)
                if (m->layouts[i % m->n_columns] && rows[i].state == VALUE_PRESENT) {
                        rows[i].data = buffer_string(&m->text) + offset;
                        offset += rows[i].size;
                }
        return NULL;
}

void pg_money_to_amounts(PgMoney *m, const Table *table, Value *rows, size_t n_rows) {
        if (m)
                (void) convert_rows(m, table, rows, n_rows);
}

const Value *pg_money_from_amounts(PgMoney *m, Value *rows, size_t n_rows) {
        return m ? convert_rows(m, NULL, rows, n_rows) : NULL;
}
