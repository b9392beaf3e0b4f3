/* Reads tables' definitions. */

#include "base/strv.h"
#include "change/sql_type.h"
#include "db/postgresql/money.h"
#include "db/postgresql/partitions.h"
#include "source/postgresql/driver.h"

#define FIRST_USER_OID 16384
#define DEFAULT_COLLATION_OID 100

/* SQL for the index that is the key of table c: its replica identity, or else its primary key. A deferrable index does
 * not count. */
#define KEY_INDEX(c)                                                                                      \
        "(SELECT x.indkey, x.indnkeyatts FROM pg_index x WHERE x.indrelid = " c ".oid AND x.indimmediate" \
        " AND x.indisvalid AND CASE " c ".relreplident WHEN 'i' THEN x.indisreplident ELSE x.indisprimary END)"

/* SQL for the names of the key's columns. It gives NULL if the table has no key, or one that the WAL cannot carry. */
#define KEY_NAMES(c)                                                   \
        "(SELECT array_agg(attname ORDER BY attname) FROM " KEY_INDEX( \
                c) " x JOIN pg_attribute ON attrelid = " c ".oid"      \
                   " AND attnum = ANY ((x.indkey::int2[])[0:x.indnkeyatts - 1]) HAVING bool_and(attgenerated = ''))"

/* From version 18 on, the source rejects the updates of a published table whose identity has a generated column. */
#define CANNOT_BE_FULL(c)                                                                            \
        "(current_setting('server_version_num')::int >= 180000 AND EXISTS (SELECT FROM pg_attribute" \
        " WHERE attrelid = " c ".oid AND attgenerated <> '' AND NOT attisdropped))"

enum {
        T_ID,
        T_SCHEMA,
        T_NAME,
        T_PARENT,
        T_PARENT_ID,
        T_PARTITIONED,
        T_LAST_ID,
        T_FULL,
        T_CANNOT_BE_FULL,
        T_KEY,
        T_WITHOUT,
        T_NOTHING,
        T_DEFERRABLE,
        T_UNLOGGED,
        T_GRANT,
        T_ROWS,
        T_PARENTS,
        T_IS_PLAIN,
        T_HAS_CHILDREN,
        T_ANY_EXTENSION
};

/* $1 is the schemas, $2 and $3 are hde's publications, $4 is a single table, $5 says whether hde has to publish, and $6
 * has further tables. A partitioned table can be replicated only as well as the worst of its partitions. */
/* clang-format off */
static const char tables_query[] =
        "SELECT c.oid, n.nspname, c.relname,"
        " CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::text END, pg_partition_root(c.oid)::oid,"
        " c.relkind = 'p', c.relnatts,"
        " coalesce(l.all_full, c.relreplident = 'f'), coalesce(l.cannot_be_full, " CANNOT_BE_FULL("c") "),"
        " k.names IS NOT NULL, l.without, c.relreplident = 'n',"
        " EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate), l.unlogged,"
        " CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE')"
        "       THEN format('GRANT USAGE ON SCHEMA %I TO %I;', n.nspname, current_user)"
        "      WHEN NOT has_table_privilege(c.oid, 'SELECT')"
        "       THEN format('GRANT SELECT ON %s TO %I;', c.oid::regclass, current_user)"
        "      WHEN c.relrowsecurity AND row_security_active(c.oid)"
        "       THEN format('ALTER ROLE %I BYPASSRLS;', current_user)"
        "      WHEN $5 AND NOT pg_has_role(c.relowner, 'USAGE') AND NOT EXISTS (SELECT FROM pg_publication_rel"
        "       JOIN pg_publication b ON b.oid = prpubid WHERE prrelid = c.oid AND pubname IN ($2, $3))"
        "       AND NOT " PG_MAY_DELEGATE("$2") " THEN 'hdeprep --sql, and have a superuser run what it prints.' END,"
        " l.n_rows,"
        " CASE WHEN NOT c.relispartition THEN array_to_string(ARRAY(SELECT inhparent FROM pg_inherits"
        "  WHERE inhrelid = c.oid ORDER BY inhseqno), ' ') END, c.relkind = 'r', c.relkind = 'r' AND c.relhassubclass,"
        " EXISTS (SELECT FROM pg_extension WHERE oid >= 16384)"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,"
        " LATERAL (SELECT " KEY_NAMES("c") " AS names OFFSET 0) k,"
        " LATERAL (SELECT bool_and(f.relreplident = 'f' AND NOT g.cannot) AS all_full, bool_or(g.cannot) AS cannot_be_full,"
        "  sum(greatest(f.reltuples::bigint, pg_stat_get_live_tuples(f.oid))) AS n_rows,"
        "  min(f.oid::regclass::text) FILTER (WHERE CASE WHEN f.relreplident = 'f' THEN g.cannot"
        "   ELSE f.relreplident = 'n' OR k.names IS NULL"
        "   OR f.oid <> c.oid AND " KEY_NAMES("f") " IS DISTINCT FROM k.names END) AS without,"
        "  min(f.oid::regclass::text) FILTER (WHERE f.relpersistence <> 'p' OR f.relkind = 'f') AS unlogged"
        "  FROM pg_class f, LATERAL (SELECT " CANNOT_BE_FULL("f") " AS cannot) g"
        "  WHERE f.relkind <> 'p' AND f.oid = ANY (CASE WHEN c.relkind <> 'p' THEN ARRAY[c.oid]"
        "   ELSE ARRAY" PG_TREE("c.oid") " END)) l"
        " WHERE c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't'"
        " AND c.oid = ANY (CASE WHEN $4::oid <> 0 THEN ARRAY[$4::oid] ELSE ARRAY(SELECT oid FROM pg_class"
        "  WHERE relkind IN ('r', 'p') AND relnamespace IN (SELECT oid FROM pg_namespace WHERE nspname = ANY ($1::name[])"
        "   OR '' = ANY ($1::name[]) AND NOT starts_with(nspname, 'pg_') AND nspname NOT IN ('information_schema', 'hde'))"
        "  UNION ALL SELECT prrelid FROM pg_publication_rel JOIN pg_publication b ON b.oid = prpubid"
        "  WHERE pubname IN ($2, $3)) || $6::oid[] END) ORDER BY c.oid";
/* clang-format on */

enum {
        C_TABLE,
        C_ID,
        C_NAME,
        C_TYPE,
        C_BASE_TYPE,
        C_NOT_NULL,
        C_KEY,
        C_EXPRESSION,
        C_EXPRESSION_ID,
        C_FILL,
        C_TYPE_ID,
        C_COLLATION_ID,
        C_NEEDS_CURRENCY
};

/* clang-format off */
static const char columns_query[] =
        "SELECT c.oid, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), " PG_BASE_TYPE("a.atttypid") ","
        /* From version 18 on, a column that is NOT NULL ... NOT VALID may still have NULL in its old rows. */
        " a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint"
        "  WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated AND conkey[1] = a.attnum),"
        " (SELECT n FROM unnest(x.indkey::int2[]) WITH ORDINALITY u (k, n)"
        "  WHERE k = a.attnum AND n <= x.indnkeyatts LIMIT 1),"
        " pg_get_expr(d.adbin, d.adrelid), d.oid,"
        " CASE WHEN c.relkind = 'r' THEN array_to_string(a.attmissingval, '') ELSE"
        "  (SELECT min(array_to_string(attmissingval, '')) FROM pg_attribute"
        "   WHERE attrelid IN " PG_TREE("c.oid") " AND attname = a.attname) END, a.atttypid, a.attcollation,"
        /* A constant of type money is a count of the currency's smallest unit. Division, multiplication by a float and
         * cash_words() work in that unit too, and a user's function may do any of this. */
        " CASE WHEN d.oid IS NOT NULL THEN d.adbin::text ~ ':consttype (79[01]|[0-9]{5,}) '"
        "  AND pg_get_expr(d.adbin, d.adrelid) ~ " PG_MONEY_CONSTANT
        "  OR EXISTS (SELECT FROM regexp_matches(d.adbin::text, ':(?:op)?funcid ([0-9]+)', 'g') m"
        "   JOIN pg_proc f ON f.oid = m[1]::oid WHERE f.proname ~ '^(cash_(div_int|div_flt|mul_flt|words)|flt._mul_cash)'"
        "   OR f.oid >= 16384 AND f.proargtypes::oid[] || f.prorettype && '{790,791}') END"
        " FROM pg_class c LEFT JOIN LATERAL " KEY_INDEX("c") " x ON true"
        " JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
        " LEFT JOIN pg_attrdef d ON a.attgenerated <> '' AND d.adrelid = c.oid AND d.adnum = a.attnum"
        " WHERE c.oid = ANY ($1::oid[]) ORDER BY c.oid, a.attnum";
/* clang-format on */

ValueKind pg_kind_of(uint64_t base_type) {
        static const struct {
                uint64_t oid;
                ValueKind kind;
        } kinds[] = {
                {16, KIND_BOOLEAN},       /* boolean */
                {17, KIND_BYTES},         /* bytea */
                {19, KIND_TEXT},          /* name */
                {20, KIND_INTEGER},       /* bigint */
                {21, KIND_INTEGER},       /* smallint */
                {23, KIND_INTEGER},       /* integer */
                {25, KIND_TEXT},          /* text */
                {26, KIND_INTEGER},       /* oid */
                {700, KIND_FLOAT},        /* real */
                {701, KIND_FLOAT},        /* double precision */
                {790, KIND_DECIMAL},      /* money, once money.h has converted it */
                {1042, KIND_PADDED_TEXT}, /* character */
                {1043, KIND_TEXT},        /* character varying */
                {1082, KIND_DATE},        /* date */
                {1083, KIND_TIME},        /* time */
                {1114, KIND_TIMESTAMP},   /* timestamp */
                {1184, KIND_TIMESTAMPTZ}, /* timestamp with time zone */
                {1186, KIND_INTERVAL},    /* interval */
                {1266, KIND_TIME},        /* time with time zone */
                {1700, KIND_DECIMAL},     /* numeric */
        };

        FOREACH_ARRAY(k, kinds, ELEMENTSOF(kinds))
                if (k->oid == base_type)
                        return k->kind;
        return KIND_OTHER;
}

static char *explain_no_identity(const PGresult *result, int row, const Table *table) {
        const char *leaf = pg_get_text(result, row, T_WITHOUT);

        if (pg_get_bool(result, row, T_NOTHING))
                return xstrdup("its replica identity is NOTHING");
        if (pg_get_bool(result, row, T_CANNOT_BE_FULL))
                return xstrdup(
                        "its replica identity is no key, and from PostgreSQL 18 on FULL does not work with a generated column");
        if (pg_get_bool(result, row, T_DEFERRABLE))
                return xstrdup("its primary key is deferrable");
        if (pg_get_bool(result, row, T_KEY) && leaf)
                return xasprintf("its partition %s has another replica identity, or none", leaf);
        if (leaf && !streq(leaf, table->label) && !strchr(leaf, '"'))
                return xasprintf("it has no primary key, and its partition %s is not REPLICA IDENTITY FULL", leaf);
        return xstrdup("it has no primary key that the log can carry");
}

static void read_table(const PGresult *result, int row, SourceTable *t) {
        const char *unlogged = pg_get_text(result, row, T_UNLOGGED);

        t->table = table_new(pg_get_u64(result, row, T_ID), PG_DIALECT, PQgetvalue(result, row, T_SCHEMA),
                             PQgetvalue(result, row, T_NAME));
        t->table->partitioned = pg_get_bool(result, row, T_PARTITIONED);
        t->table->last_id = (uint32_t) pg_get_u64(result, row, T_LAST_ID);
        t->table->knows_collations = true;
        t->fingerprint = xstrdup("");
        t->n_rows = pg_get_u64(result, row, T_ROWS);
        t->parent = xstrdup(pg_get_text(result, row, T_PARENT));
        t->parent_id = t->parent ? pg_get_u64(result, row, T_PARENT_ID) : 0;
        t->no_right = xstrdup(pg_get_text(result, row, T_GRANT));
        t->cannot_be_full = pg_get_bool(result, row, T_CANNOT_BE_FULL);
        t->no_log = unlogged ? xasprintf("%s is unlogged or foreign", unlogged) : NULL;
        for (char *at = PQgetvalue(result, row, T_PARENTS); *at;)
                *ARRAY_ADD(t->table->parents, t->table->n_parents) = strtoull(at, &at, 10);

        if (pg_get_bool(result, row, T_FULL))
                t->table->identity = IDENTITY_FULL;
        else if (pg_get_bool(result, row, T_KEY) && PQgetisnull(result, row, T_WITHOUT))
                t->table->identity = IDENTITY_KEY;
        else
                t->no_identity = explain_no_identity(result, row, t->table);
}

/* For DerivedColumn.currency. In a table without money, no amount goes into the expression or comes out of it. */
static uint8_t expression_currency(const PGresult *columns, int row, const PgMoney *money) {
        if (!pg_get_bool(columns, row, C_NEEDS_CURRENCY))
                return 0;

        for (int other = 0; other < PQntuples(columns); other++) {
                unsigned currency = pg_money_currency(money, (size_t) other);

                if (currency > 0 && pg_get_u64(columns, other, C_TABLE) == pg_get_u64(columns, row, C_TABLE))
                        return (uint8_t) currency;
        }
        return 0;
}

static void read_column(const PGresult *result, int row, bool has_key, const PgMoney *money, Table *table) {
        Column column = {
                .name = PQgetvalue(result, row, C_NAME),
                .type = PQgetvalue(result, row, C_TYPE),
                .id = (uint32_t) pg_get_u64(result, row, C_ID),
                .kind = pg_kind_of(pg_get_u64(result, row, C_BASE_TYPE)),
                .not_null = pg_get_bool(result, row, C_NOT_NULL),
                .fill = pg_get_text(result, row, C_FILL),
                .details = sql_type_details(PQgetvalue(result, row, C_TYPE)),
                .key = has_key ? (uint32_t) pg_get_u64(result, row, C_KEY) : 0,
        };

        if (PQgetisnull(result, row, C_EXPRESSION)) {
                pg_money_describe(money, (size_t) row, table_add_column(table, &column));
                return;
        }

        column.fill = NULL;
        pg_money_describe(money, (size_t) row, &column);
        *ARRAY_ADD(table->derived, table->n_derived) = (DerivedColumn){
                .name = xstrdup(column.name),
                .type = xstrdup(column.type),
                .expression = xstrdup(PQgetvalue(result, row, C_EXPRESSION)),
                .id = column.id,
                .version = pg_get_u64(result, row, C_EXPRESSION_ID),
                .currency = expression_currency(result, row, money),
                .kind = column.kind,
                .has_amounts = column.has_amounts,
                .amount_digits = column.amount_digits,
        };
}

/* Each row of COLUMNS counts as one column of *ret. */
static int find_money(PgConnection *c, const PGresult *columns, PgMoney **ret, Error *error) {
        _cleanup_(buffer_done) Buffer types = {};

        buffer_putc(&types, '{');
        for (int row = 0; row < PQntuples(columns); row++)
                buffer_printf(&types, "%s%s", row > 0 ? "," : "", PQgetvalue(columns, row, C_TYPE_ID));
        buffer_putc(&types, '}');
        return pg_money_new(c, buffer_string(&types), ret, error);
}

/* Most tables have only plain columns of built-in types with the default collation. Those need no further query. */
static bool may_have_user_types(const PGresult *columns) {
        for (int row = 0; row < PQntuples(columns); row++) {
                uint64_t collation = pg_get_u64(columns, row, C_COLLATION_ID);

                if (pg_get_u64(columns, row, C_TYPE_ID) >= FIRST_USER_OID || !PQgetisnull(columns, row, C_EXPRESSION) ||
                    (collation != 0 && collation != DEFAULT_COLLATION_OID))
                        return true;
        }
        return false;
}

/* Gives an array of the tables in TABLES for which FIELD is true, or NULL if there are none. */
static char *select_tables(const PGresult *tables, int field) {
        Buffer ids = {};

        for (int row = 0; row < PQntuples(tables); row++)
                if (pg_get_bool(tables, row, field) && PQgetisnull(tables, row, T_PARENT))
                        buffer_printf(&ids, "%c%s", ids.size > 0 ? ',' : '{', PQgetvalue(tables, row, T_ID));
        if (ids.size == 0)
                return NULL;
        buffer_putc(&ids, '}');
        return buffer_take_string(&ids);
}

/* The tables that inherit from those in $1, and that are not in $2. A foreign one cannot be replicated, but
 * must be reported, since its parent lacks its rows at a destination. */
static const char children_query[] =
        "WITH RECURSIVE family (oid) AS (SELECT unnest($1::oid[])"
        " UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid)"
        " SELECT nullif(ARRAY(SELECT oid FROM family JOIN pg_class USING (oid) WHERE relpersistence <> 't'"
        "  EXCEPT SELECT unnest($2::oid[])), '{}')";

/* Runs tables_query. If the tables have children that it has not found, runs it again to include those. */
static int query_tables(PgSource *p, PgConnection *c, char *const *schemas, uint64_t id, PGresult **ret, Error *error) {
        _cleanup_free_ char *schema_array = pg_array_of(schemas), *one = xasprintf("%" PRIu64, id);
        _cleanup_(PQclearp) PGresult *tables = NULL, *children = NULL;
        const ServerConfig *server = p->source.server;
        const char *parameters[] = {
                schema_array, server->own_name, p->insert_publication, one, server->publication ? "f" : "t", "{}",
                NULL};
        int r;

        r = pg_query_prepared(c, tables_query, parameters, "read the catalogue", &tables, error);
        if (r < 0)
                return r;

        _cleanup_free_ char *parents = id == 0 ? select_tables(tables, T_HAS_CHILDREN) : NULL;
        _cleanup_free_ char *found = parents ? select_tables(tables, T_IS_PLAIN) : NULL;
        r = parents ? pg_query_prepared(c, children_query, (const char *[]){parents, found, NULL}, "read the catalogue",
                                        &children, error)
                    : 0;
        if (r < 0)
                return r;
        if (!children || PQgetisnull(children, 0, 0)) {
                *ret = TAKE_PTR(tables);
                return 0;
        }

        parameters[5] = PQgetvalue(children, 0, 0);
        return pg_query_prepared(c, tables_query, parameters, "read the catalogue", ret, error);
}

static int read_partitions(PgConnection *c, const PGresult *tables, Catalogue *catalogue, Error *error) {
        _cleanup_free_ char *ids = select_tables(tables, T_PARTITIONED);
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r = ids ? pg_partitions_query(c, ids, &result, error) : 0;

        FOREACH_ARRAY(t, catalogue->tables, catalogue->n_tables)
                if (r >= 0 && t->table->partitioned && !t->parent)
                        t->table->partitions = pg_partitions_read(result, t->table->id, t->table);
        return r;
}

static int read_catalogue(PgSource *p, PgConnection *c, char *const *schemas, uint64_t id, Catalogue *catalogue,
                          Error *error) {
        _cleanup_(PQclearp) PGresult *tables = NULL, *columns = NULL, *fingerprint = NULL;
        const ServerConfig *server = p->source.server;
        _cleanup_(pg_money_freep) PgMoney *money = NULL;
        _cleanup_(buffer_done) Buffer ids = {};
        const char *doing = "read the catalogue", *borrowed = server->publication;
        int r, column_row = 0, fingerprint_row = 0;

        r = query_tables(p, c, schemas, id, &tables, error);
        if (r < 0)
                return r;

        buffer_putc(&ids, '{');
        for (int row = 0; row < PQntuples(tables); row++)
                if (PQgetisnull(tables, row, T_PARENT))
                        buffer_printf(&ids, "%s%s", ids.size > 1 ? "," : "", PQgetvalue(tables, row, T_ID));
        buffer_putc(&ids, '}');

        r = pg_query_prepared(c, columns_query, (const char *[]){buffer_string(&ids), NULL}, doing, &columns, error);
        if (r >= 0)
                r = find_money(c, columns, &money, error);
        if (r >= 0)
                r = pg_query_prepared(c, pg_fingerprint_query,
                                      (const char *[]){buffer_string(&ids), borrowed ? borrowed : server->own_name,
                                                       borrowed ? borrowed : p->insert_publication, NULL},
                                      doing, &fingerprint, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(tables); row++) {
                SourceTable *t = ARRAY_ADD(catalogue->tables, catalogue->n_tables);

                read_table(tables, row, t);
                if (fingerprint_row < PQntuples(fingerprint) &&
                    pg_get_u64(fingerprint, fingerprint_row, 0) == t->table->id)
                        string_replace(&t->fingerprint, xstrdup(PQgetvalue(fingerprint, fingerprint_row++, 1)));
                for (; column_row < PQntuples(columns) && pg_get_u64(columns, column_row, C_TABLE) == t->table->id;
                     column_row++)
                        read_column(columns, column_row, pg_get_bool(tables, row, T_KEY), money, t->table);
        }

        r = may_have_user_types(columns) ? pg_add_user_types(c, buffer_string(&ids), catalogue, error) : 0;
        if (r >= 0)
                r = read_partitions(c, tables, catalogue, error);
        if (r >= 0 && PQntuples(tables) > 0 && pg_get_bool(tables, 0, T_ANY_EXTENSION))
                r = pg_read_extension_tables(c, buffer_string(&ids), catalogue, error);
        return r < 0 ? r : pg_read_published(p, c, buffer_string(&ids), catalogue, error);
}

bool pg_was_overtaken(const PgConnection *c, int r) {
        /* "cache lookup failed", and no such table, schema or type. */
        return r == -EIO && (pg_failed_with(c, "XX000") || pg_failed_with(c, "42P01") || pg_failed_with(c, "3F000") ||
                             pg_failed_with(c, "42704"));
}

/* No changes are read while the extractor polls the catalogue, and planning would take most of that time. The plans
 * must not depend on the catalogue's statistics, which know nothing of thousands of new tables. */
static int describe_present(PgSource *p, char *const *schemas, uint64_t id, Catalogue *catalogue, Error *error) {
        for (unsigned try = 1;; try++) {
                int r = pg_query(p->control,
                                 "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;"
                                 " SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off",
                                 "read the catalogue", NULL, error);

                if (r >= 0)
                        r = read_catalogue(p, p->control, schemas, id, catalogue, error);

                bool again = pg_was_overtaken(p->control, r) && try < PG_CATALOGUE_TRIES;
                if (r != -ECANCELED)
                        (void) pg_query(p->control, "ROLLBACK", "read the catalogue", NULL, NULL);
                if (!again)
                        return r;
                catalogue_done(catalogue);
        }
}

int pg_describe(Source *s, char *const *schemas, Catalogue *ret, Error *error) {
        _cleanup_(catalogue_done) Catalogue catalogue = {};
        PgSource *p = pg_source(s);
        int r;

        if (p->snapshot) {
                PgConnection *c = pg_snapshot_connection(p->snapshot);

                r = read_catalogue(p, c, schemas, 0, &catalogue, error);
                if (pg_was_overtaken(c, r))
                        return -EAGAIN;
        } else
                r = describe_present(p, schemas, 0, &catalogue, error);
        if (r < 0)
                return r;

        *ret = TAKE_STRUCT(catalogue);
        return 0;
}

int pg_describe_table(PgSource *p, uint64_t id, Catalogue *ret, Error *error) {
        return describe_present(p, NULL, id, ret, error);
}
