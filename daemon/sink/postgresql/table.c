/* Finds a table at the destination, and decides whether and how hde can write to it. */

#include "base/strv.h"
#include "db/postgresql/extension.h"
#include "sink/postgresql/ddl/types.h"
#include "sink/postgresql/driver.h"

/* $3 names the columns that identify a row. The subqueries hide $1 and $2 from the planner, so that one plan serves all
 * tables. */
/* clang-format off */
static const char table_sql[] =
        "SELECT c.oid, c.relkind, has_schema_privilege(n.oid, 'USAGE'), quote_ident(n.nspname),"
        " has_table_privilege(c.oid, 'SELECT'), has_table_privilege(c.oid, 'INSERT'),"
        " has_table_privilege(c.oid, 'UPDATE'), has_table_privilege(c.oid, 'DELETE'),"
        " has_table_privilege(c.oid, 'TRUNCATE'), row_security_active(c.oid),"
        " EXISTS (SELECT FROM pg_class WHERE oid = ANY (tree) AND relpersistence <> 'p'),"
        " EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND confrelid = ANY (tree)"
        "  AND conrelid <> ALL (tree)),"
        " EXISTS (SELECT FROM pg_constraint WHERE (contype = 'f' OR condeferrable) AND conrelid = ANY (tree)),"
        " ARRAY (SELECT tgenabled FROM pg_trigger WHERE tgrelid = ANY (tree) AND NOT tgisinternal UNION"
        "  SELECT ev_enabled FROM pg_rewrite WHERE ev_class = ANY (tree)),"
        " EXISTS (SELECT FROM pg_index i WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid"
        "  AND indpred IS NULL AND indexprs IS NULL AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid"
        "   AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1]) AND attname::text <> ALL ($3::text[]))),"
        " EXISTS (SELECT FROM pg_index i WHERE indrelid = ANY (tree) AND (indisexclusion OR indisunique AND"
        "  (cardinality($3::text[]) = 0 OR NOT $3::text[] <@ ARRAY (SELECT attname::text FROM pg_attribute"
        "    WHERE attrelid = indrelid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1]))"
        "   OR EXISTS (SELECT FROM pg_collation WHERE oid = ANY (indcollation) AND NOT collisdeterministic)))),"
        " " PG_EXTENSION_CONDITION("c.oid")
        " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,"
        " LATERAL (SELECT c.oid || ARRAY (SELECT relid::oid FROM pg_partition_tree(c.oid)) OFFSET 0) p (tree)"
        " WHERE n.nspname = (SELECT $1::text) AND c.relname = (SELECT $2::text)";
/* clang-format on */

enum {
        TABLE_OID,
        TABLE_KIND,
        TABLE_MAY_USE_SCHEMA,
        TABLE_SCHEMA,
        TABLE_MAY_SELECT,
        TABLE_MAY_INSERT,
        TABLE_MAY_UPDATE,
        TABLE_MAY_DELETE,
        TABLE_MAY_TRUNCATE,
        TABLE_ROW_SECURITY,
        TABLE_UNLOGGED,
        TABLE_REFERENCED,
        TABLE_CHECKS_LATE, /* it has a foreign key or deferrable constraint, which rows may briefly violate */
        TABLE_FIRING, /* when its triggers and rules fire: O outside the replica role, R in it, A always, D never */
        TABLE_UNIQUE,
        TABLE_OTHER_UNIQUE, /* an index can refuse two rows whose keys differ */
        TABLE_EXTENSION_CLAUSE,
};

PgTable *pg_table_free(PgTable *t) {
        if (!t)
                return NULL;

        /* The source's table is only borrowed, and may be gone by now. */
        FOREACH_ARRAY(column, t->columns, t->n_columns)
                pg_column_done(column);
        free(t->oid);
        free(t->columns);
        pg_money_free(t->money);
        sql_table_done(&t->sql);
        return mfree(t);
}

PgTable *pg_table_new(const PgSink *s, const SinkTableSpec *spec) {
        PgTable *t = xnew0(PgTable, 1);
        Buffer name = {};

        sql_table_init(&t->sql, &pg_dialect, &s->base, spec);
        pg_put_table(&name, spec->table->schema, spec->table->name);
        t->sql.name = buffer_take_string(&name);
        t->sql.locator = "t.tableoid, t.ctid";
        t->user_path = s->connection->user_path;
        t->n_columns = spec->table->n_columns;
        t->columns = xnew0(PgColumn, t->n_columns);
        return t;
}

/* The names of the columns that identify a row, as an array literal. */
static char *identifying_names(const SqlTable *t) {
        _cleanup_(strv_freep) char **names = NULL;

        for (size_t i = 0; i < t->table->n_columns; i++)
                if (sql_table_identifies(t, (int) i))
                        strv_add(&names, t->table->columns[i].name);
        return pg_array_of(names);
}

static int check_kind(const PgTable *t, const PGresult *facts, Error *error) {
        int r;

        if (!strchr("rp", PQgetvalue(facts, 0, TABLE_KIND)[0])) {
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "is a view or something else that is no table");
                error_hint(error, "Rename it there, or send the table under another name with the setting \"as\".");
                return r;
        }

        if (pg_get_bool(facts, 0, TABLE_UNLOGGED)) {
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "is unlogged, so a crash would empty it without hde's knowing");
                error_hint(error, "Run there, and likewise for its partitions: ALTER TABLE %s SET LOGGED;",
                           t->sql.name);
                return r;
        }
        return 0;
}

/* Collects the privileges that the user lacks for one table, so that one message can name them all. */
typedef struct MissingRights {
        Buffer reasons;
        char **grants;
} MissingRights;

static void missing_rights_done(MissingRights *l) {
        buffer_done(&l->reasons);
        strv_free(l->grants);
}

_printf_(2, 3) static void add_grant(MissingRights *l, const char *format, ...) {
        va_list ap;

        va_start(ap, format);
        _cleanup_free_ char *statement = xvasprintf(format, ap);
        va_end(ap);
        strv_add(&l->grants, statement);
}

/* Returns the buffer to which the caller adds a reason. The reason continues "Table T at destination D ". */
static Buffer *add_reason(MissingRights *l) {
        buffer_puts(&l->reasons, l->reasons.size > 0 ? "; it also " : "");
        return &l->reasons;
}

static void check_privileges(const PgSink *s, const PgTable *t, const PGresult *facts, MissingRights *l) {
        bool changes = t->sql.table->identity != IDENTITY_NONE;
        const struct {
                const char *name;
                int field;
                bool needed;
        } privileges[] = {
                {"SELECT", TABLE_MAY_SELECT, true},
                {"INSERT", TABLE_MAY_INSERT, true},
                {"UPDATE", TABLE_MAY_UPDATE, changes},
                {"DELETE", TABLE_MAY_DELETE, changes || !t->can_truncate},
        };
        _cleanup_(buffer_done) Buffer missing = {};

        FOREACH_ARRAY(privilege, privileges, ELEMENTSOF(privileges))
                if (privilege->needed && !pg_get_bool(facts, 0, privilege->field))
                        buffer_printf(&missing, "%s%s", missing.size > 0 ? ", " : "", privilege->name);

        if (!pg_get_bool(facts, 0, TABLE_MAY_USE_SCHEMA))
                add_grant(l, "GRANT USAGE ON SCHEMA %s TO %s;", PQgetvalue(facts, 0, TABLE_SCHEMA), s->user);
        if (missing.size > 0)
                add_grant(l, "GRANT %s ON %s TO %s;", buffer_string(&missing), t->sql.name, s->user);
        if (l->grants)
                buffer_printf(add_reason(l), "may not be written by user %s", s->user);

        if (pg_get_bool(facts, 0, TABLE_ROW_SECURITY)) {
                buffer_printf(add_reason(l), "has row-level security that could hide rows from user %s", s->user);
                add_grant(l, "ALTER ROLE %s BYPASSRLS;", s->user);
        }
}

static void check_replica_role(const PgSink *s, const PGresult *facts, MissingRights *l) {
        if (s->replica || !(strpbrk(PQgetvalue(facts, 0, TABLE_FIRING), "ORA") ||
                            pg_get_bool(facts, 0, TABLE_REFERENCED) || pg_get_bool(facts, 0, TABLE_CHECKS_LATE)))
                return;

        buffer_printf(add_reason(l),
                      "has triggers, rules, foreign keys or deferrable constraints, and user %s may not keep them "
                      "from firing again",
                      s->user);
        if (PQserverVersion(s->connection->conn) >= 150000)
                add_grant(l, "GRANT SET ON PARAMETER session_replication_role TO %s;", s->user);
        else
                add_grant(l, "ALTER ROLE %s SET session_replication_role = replica;", s->user);
}

static void check_types(const PgSink *s, const PgTable *t, MissingRights *l) {
        _cleanup_(strv_freep) char **schemas = NULL;

        FOREACH_ARRAY(column, t->columns, t->n_columns) {
                if (!column->closed_schema || strv_contains(schemas, column->closed_schema))
                        continue;
                strv_add(&schemas, column->closed_schema);
                buffer_printf(add_reason(l), "has a column of type %s, which user %s may not name", column->type,
                              s->user);
                add_grant(l, "GRANT USAGE ON SCHEMA %s TO %s;", column->closed_schema, s->user);
        }
}

/* A column that only the destination has gets its default, so hde's user needs the right to use that default's
 * sequence. */
static int check_sequences(PgSink *s, const PgTable *t, MissingRights *l, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_prepared(
                s->connection,
                "SELECT attname, q.oid::regclass FROM pg_attrdef d"
                " JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum"
                " JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid"
                " JOIN pg_class q ON refclassid = 'pg_class'::regclass AND q.oid = refobjid WHERE adrelid = $1"
                " AND CASE q.relkind WHEN 'S' THEN NOT has_sequence_privilege(q.oid, 'USAGE, UPDATE') END",
                (const char *[]){t->oid, NULL}, "read a table's defaults", &result, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(result); row++) {
                if (!strv_contains(t->sql.others, PQgetvalue(result, row, 0)))
                        continue;
                buffer_printf(add_reason(l), "fills column %s from a sequence that user %s may not use",
                              PQgetvalue(result, row, 0), s->user);
                add_grant(l, "GRANT USAGE ON SEQUENCE %s TO %s;", PQgetvalue(result, row, 1), s->user);
        }
        return 0;
}

static int load_if_allowed(PgSink *s, PgTable *t, const PGresult *facts, Error *error) {
        _cleanup_(missing_rights_done) MissingRights lacks = {};
        int r;

        check_privileges(s, t, facts, &lacks);
        check_replica_role(s, facts, &lacks);

        r = lacks.grants ? 0 : pg_guard_load(s, t, error);
        if (r >= 0)
                r = pg_columns_load(s, t, error);
        if (r >= 0 && t->sql.others)
                r = check_sequences(s, t, &lacks, error);
        if (r < 0)
                return r;

        check_types(s, t, &lacks);
        if (!lacks.grants)
                return 0;

        r = sql_refuse_table(&t->sql, MSG_DESTINATION_PRIVILEGE, error, "%s", buffer_string(&lacks.reasons));
        error_add_statements(error, "Run there:", lacks.grants);
        return r;
}

int pg_table_load(PgSink *s, PgTable *t, Error *error) {
        _cleanup_free_ char *names = identifying_names(&t->sql);
        _cleanup_(PQclearp) PGresult *facts = NULL;
        const Table *table = t->sql.table;
        int r;

        r = pg_sink_settle(s, error);
        if (r < 0)
                return r;

        r = pg_query_prepared(s->connection, table_sql, (const char *[]){table->schema, table->name, names, NULL},
                              "look for a table", &facts, error);
        if (r < 0)
                return r;
        if (PQntuples(facts) == 0)
                return 0;

        t->oid = xstrdup(PQgetvalue(facts, 0, TABLE_OID));
        /* A partitioned table includes the rows of its partitions. Any other table excludes those of tables that
         * inherit from it. */
        t->sql.target = xasprintf("%s%s", streq(PQgetvalue(facts, 0, TABLE_KIND), "p") ? "" : "ONLY ", t->sql.name);
        t->sql.unique = pg_get_bool(facts, 0, TABLE_UNIQUE) && !sql_table_key_is_nullable(&t->sql);
        t->sql.base.ordered = strpbrk(PQgetvalue(facts, 0, TABLE_FIRING), "RA");
        t->sql.base.has_other_unique = pg_get_bool(facts, 0, TABLE_OTHER_UNIQUE);
        if (!PQgetisnull(facts, 0, TABLE_EXTENSION_CLAUSE)) {
                _cleanup_free_ char *from = xasprintf("FROM %s", t->sql.target);

                t->sql.own_rows = pg_extension_rows(from, PQgetvalue(facts, 0, TABLE_EXTENSION_CLAUSE));
        }
        t->can_truncate = t->sql.origin < 0 && !t->sql.own_rows && pg_get_bool(facts, 0, TABLE_MAY_TRUNCATE) &&
                          !pg_get_bool(facts, 0, TABLE_REFERENCED);

        r = check_kind(t, facts, error);
        if (r >= 0)
                r = load_if_allowed(s, t, facts, error);
        if (r < 0)
                return r;

        t->sql.base.raw_format = pg_copy_takes_raw(s, t) ? PG_RAW_FORMAT : NULL;
        return 1;
}

int pg_sink_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error) {
        PgSink *s = (PgSink *) sink;
        _cleanup_(pg_table_freep) PgTable *t = pg_table_new(s, spec);
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_free_ char *doing = xasprintf("read table %s", spec->table->label);
        int r;

        r = pg_table_load(s, t, error);
        if (r >= 0)
                r = pg_table_check_meaning(s, t, error);
        if (r < 0)
                return r;
        if (!t->oid)
                return pg_table_create(s, t, /* read_only= */ true, error);

        buffer_puts(pg_sink_sql(s), "SELECT");
        sql_put_own_rows(&t->sql, &s->sql);
        buffer_puts(&s->sql, " LIMIT 1");
        r = pg_query_with_user_path(s->connection, buffer_string(&s->sql), doing, &result, error);
        return r < 0 ? r : PQntuples(result);
}

int pg_sink_open_table(Sink *sink, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error) {
        PgSink *s = (PgSink *) sink;
        _cleanup_(pg_table_freep) PgTable *t = pg_table_new(s, spec);
        int r;

        r = pg_table_load(s, t, error);
        if (r == 0 && mode == OPEN_OR_CREATE) {
                r = pg_partition_take_back(s, t, error);
                if (r == 0) {
                        r = pg_table_create(s, t, /* read_only= */ false, error);
                        t->sql.base.was_created = r > 0;
                }
                if (r >= 0)
                        r = pg_table_load(s, t, error);
                if (r > 0) {
                        int k = pg_table_defer_key(s, t, error);

                        r = k < 0 ? k : r;
                }
                if (r == 0) {
                        r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                             "cannot be created, as its name is too long or that of a type");
                        error_hint(error, "Send the table under another name with the setting \"as\".");
                }
        }
        if (r < 0)
                return r;
        if (r == 0)
                return sql_refuse_missing(&t->sql, error);

        *ret = &TAKE_PTR(t)->sql.base;
        return 0;
}

SinkTable *pg_sink_close_table(Sink *sink, SinkTable *table) {
        if (table)
                pg_sink_forget_table((PgSink *) sink, (PgTable *) table);
        pg_table_free((PgTable *) table);
        return NULL;
}
