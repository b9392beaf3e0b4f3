/* Reads the destination's column types from the catalogue, and decides which of them could alter a value. */

#include "base/strv.h"
#include "sink/postgresql/driver.h"

/* OFFSET keeps the planner from reading all types for a join. */
#define TYPE_ROW(oid) "LATERAL (SELECT * FROM pg_type WHERE oid = " oid " OFFSET 0)"

/* y is the declared type, b the base type under any domains, and e the element type if y is an array, else y. The
 * equality operator is that of the type's default B-tree class, and is qualified because the search path is empty. The
 * cast from text to regclass accepts neither numbers nor "-", so such values go through bpchar, which uses the input
 * function. A subquery hides the parameter from the planner, which would otherwise plan again for each table. */
/* clang-format off */
static const char columns_sql[] =
        "SELECT a.attname, a.attgenerated <> '', a.attidentity = 'a',"
        " (a.attnotnull OR y.typnotnull) AND NOT a.atthasdef AND a.attidentity = '' AND y.typdefault IS NULL,"
        " format_type(a.atttypid, a.atttypmod), "
        " CASE b.oid WHEN 'regclass'::regtype THEN 'bpchar::regclass' ELSE format_type(b.oid, -1) END, b.oid <> y.oid,"
        " b.typtype = 'c' OR b.typcategory = 'A',"
        " b.oid = ANY ('{int2,int4,int8,float4,float8,numeric}'::regtype[]),"
        " CASE WHEN e.typnamespace <> 'pg_catalog'::regnamespace THEN e.typtype ELSE 'b' END,"
        " CASE WHEN b.typtype <> 'b' OR b.typcategory = 'A' THEN 'OPERATOR(pg_catalog.=)' ELSE"
        "  (SELECT format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname)"
        "   FROM (SELECT opcfamily, opcintype FROM pg_opclass"
        "    WHERE opcdefault AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')"
        "     AND opcintype = ANY (b.oid || ARRAY (SELECT casttarget FROM pg_cast WHERE castsource = b.oid"
        "      AND castmethod = 'b' AND castcontext = 'i'))"
        "    ORDER BY opcintype <> b.oid LIMIT 1) c"
        "   JOIN pg_amop m ON m.amopfamily = c.opcfamily AND m.amoplefttype = c.opcintype"
        "    AND m.amoprighttype = c.opcintype AND m.amopstrategy = 3 JOIN pg_operator o ON o.oid = m.amopopr) END,"
        " (SELECT min(n::regnamespace::text) FROM unnest(ARRAY[y.typnamespace, b.typnamespace]) n"
        "  WHERE NOT has_schema_privilege(n, 'USAGE'))"
        " FROM pg_attribute a, " TYPE_ROW("a.atttypid") " y,"
        " " TYPE_ROW("CASE WHEN y.typcategory = 'A' AND y.typelem <> 0 THEN y.typelem ELSE y.oid END") " e,"
        " " TYPE_ROW("(WITH RECURSIVE chain (this, under) AS (SELECT y.oid, y.typbasetype UNION ALL SELECT t.oid,"
        "  t.typbasetype FROM chain, " TYPE_ROW("under") " t) SELECT this FROM chain WHERE under = 0)") " b"
        " WHERE a.attrelid = (SELECT $1::oid) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";
/* clang-format on */

enum {
        COLUMN_NAME,
        COLUMN_GENERATED,
        COLUMN_IDENTITY_ALWAYS,
        COLUMN_REQUIRED,
        COLUMN_TYPE,
        COLUMN_BASE,
        COLUMN_DOMAIN,
        COLUMN_CONTAINER,
        COLUMN_NUMBER,
        COLUMN_CLASS, /* e for an enum, b for a built-in or extension's type; any other is user-defined */
        COLUMN_EQUALITY,
        COLUMN_CLOSED_SCHEMA,
};

/* Whether TO is FROM without its modifier, as numeric is to numeric(10,2). */
static bool is_unmodified(const char *from, const char *to) {
        const char *open = strchr(from, '('), *close = strchr(from, ')');

        return open && close && strncmp(from, to, (size_t) (open - from)) == 0 && streq(to + (open - from), close + 1);
}

static bool is_longer(const char *from, const char *to, const char *prefix) {
        const char *a = startswith(from, prefix), *b = startswith(to, prefix);
        char *a_end, *b_end;

        return a && b && strtoul(a, &a_end, 10) <= strtoul(b, &b_end, 10) && streq(a_end, b_end);
}

bool pg_type_holds_all_of(const char *to, const char *from) {
        static const char *const widenings[][2] = {
                {"smallint", "integer"}, {"smallint", "bigint"}, {"smallint", "numeric"},      {"integer", "bigint"},
                {"integer", "numeric"},  {"bigint", "numeric"},  {"real", "double precision"},
        };

        for (size_t i = 0; i < ELEMENTSOF(widenings); i++)
                if (streq(from, widenings[i][0]) && streq(to, widenings[i][1]))
                        return true;
        return streq(from, to) || is_unmodified(from, to) || is_longer(from, to, "character varying(") ||
               is_longer(from, to, "character(") || is_longer(from, to, "numeric(") ||
               is_longer(from, to, "bit varying(") || is_longer(from, to, "timestamp(") ||
               is_longer(from, to, "time(") ||
               (pg_type_takes_any_text(to) && startswith(from, "character varying") && !strchr(from, '['));
}

bool pg_type_takes_any_text(const char *type) {
        return streq(type, "text") || streq(type, "character varying");
}

static PgCheck choose_check(const PgSink *s, const Table *table, const Column *from, const char *to, char class) {
        if (!pg_type_takes_any_text(to) && !(streq(table->dialect, PG_DIALECT) && pg_type_holds_all_of(to, from->type)))
                return CHECK_ALWAYS;
        /* A domain, composite or range of the same name may still be made of narrower types. */
        if (class != 'b' && class != 'e')
                return CHECK_ALWAYS;
        /* A value of regclass or another reg* type names an object that the destination may lack. */
        return class == 'e' || startswith(to, "reg") || !s->utf8 ? CHECK_ROWS : CHECK_NEVER;
}

static Equivalence choose_equivalence(ValueKind kind, bool number, const char *base) {
        if (number && (kind == KIND_INTEGER || kind == KIND_FLOAT || kind == KIND_DECIMAL))
                return SAME_NUMBER;
        return kind == KIND_PADDED_TEXT && streq(base, "bpchar") ? SAME_UNPADDED : SAME_TEXT;
}

void pg_column_done(PgColumn *c) {
        free(c->type);
        free(c->base);
        free(c->equality);
        free(c->closed_schema);
}

int pg_columns_load(PgSink *s, PgTable *t, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        const Table *table = t->sql.table;
        size_t n_derived = 0;
        int r;

        r = pg_query_prepared(s->connection, columns_sql, (const char *[]){t->oid, NULL}, "read a table's columns",
                              &result, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(result); row++) {
                const char *type = PQgetvalue(result, row, COLUMN_TYPE), *base = PQgetvalue(result, row, COLUMN_BASE);
                bool number = pg_get_bool(result, row, COLUMN_NUMBER);
                char class = PQgetvalue(result, row, COLUMN_CLASS)[0];
                bool is_enum = class == 'e' && !pg_get_bool(result, row, COLUMN_CONTAINER);
                int i;

                r = sql_table_adopt(&t->sql, PQgetvalue(result, row, COLUMN_NAME),
                                    pg_get_bool(result, row, COLUMN_GENERATED),
                                    pg_get_bool(result, row, COLUMN_REQUIRED), &i, error);
                if (r < 0)
                        return r;
                FOREACH_ARRAY(derived, table->derived, table->n_derived)
                        n_derived += streq(derived->name, PQgetvalue(result, row, COLUMN_NAME));
                if (i < 0)
                        continue;

                t->sql.columns[i].fixed = pg_get_bool(result, row, COLUMN_IDENTITY_ALWAYS);
                pg_column_done(&t->columns[i]);
                t->columns[i] = (PgColumn){
                        .type = xstrdup(type),
                        .base = xstrdup(base),
                        .equality = xstrdup(pg_get_text(result, row, COLUMN_EQUALITY)),
                        .closed_schema = xstrdup(pg_get_text(result, row, COLUMN_CLOSED_SCHEMA)),
                        .domain = pg_get_bool(result, row, COLUMN_DOMAIN),
                        .container = pg_get_bool(result, row, COLUMN_CONTAINER),
                        .number = number,
                        .retyped = !streq(type, table->columns[i].type),
                        .equivalence = choose_equivalence(table->columns[i].kind, number, base),
                        .encode = pg_encoder_find(is_enum ? "text" : base),
                        .check = choose_check(s, table, &table->columns[i], type, class),
                };
        }

        t->sql.base.has_derived = n_derived > 0 && n_derived == table->n_derived;
        t->money = pg_money_free(t->money);
        r = pg_money_of_table(s->connection, t->oid, table, &t->money, error);
        for (size_t i = 0; i < table->n_derived && r >= 0; i++)
                r = pg_derived_check_currency(s, t, &table->derived[i], /* creating= */ false, error);
        if (r < 0)
                return r;
        return t->sql.partial ? 0 : sql_table_check_complete(&t->sql, error);
}
