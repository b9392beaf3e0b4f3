/* Makes a table inherit from another, or ends that. */

#include "base/strv.h"
#include "sink/postgresql/driver.h"

/* $1 is the child, and $2 and $3 name the parent. No row comes back unless both are plain tables. */
static const char link_sql[] =
        "SELECT p.oid, p.oid::regclass, EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid AND inhparent = p.oid)"
        " FROM pg_class c, pg_class p JOIN pg_namespace n ON n.oid = p.relnamespace"
        " WHERE c.oid = $1::oid AND c.relkind = 'r' AND NOT c.relispartition"
        " AND nspname = $2::text AND p.relname = $3::text AND p.relkind = 'r' AND NOT p.relispartition";

enum {
        LINK_PARENT_OID,
        LINK_PARENT,
        LINK_EXISTS,
};

/* The statements that give the child $1 what it needs to inherit from $2. It may lack the columns and checks that only
 * the destination's parent has. Where only the parent says NOT NULL, the parent gives that up if it can, since the
 * source may send NULL for the child. */
/* clang-format off */
static const char adaptation_sql[] =
        "SELECT concat(string_agg(statement || '; ', '' ORDER BY step)) FROM ("
        " SELECT p.attnum::int, CASE WHEN c.attname IS NULL"
        "  THEN format('ALTER TABLE %s ADD COLUMN %I %s', $1::oid::regclass, p.attname, format_type(p.atttypid, p.atttypmod))"
        "   || CASE WHEN p.attcollation <> 0 THEN ' COLLATE ' || p.attcollation::regcollation ELSE '' END"
        "   || CASE WHEN p.attgenerated <> '' THEN format(' GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid),"
        "     CASE p.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)"
        "    ELSE coalesce(' DEFAULT ' || pg_get_expr(adbin, adrelid), '') END"
        "   || CASE WHEN p.attnotnull THEN ' NOT NULL' ELSE '' END"
        "  WHEN c.attnotnull OR NOT p.attnotnull THEN NULL"
        "  WHEN p.attidentity <> '' OR EXISTS (SELECT FROM pg_index WHERE indrelid = p.attrelid"
        "   AND (indisprimary OR indisreplident) AND p.attnum = ANY (indkey))"
        "  THEN format('ALTER TABLE %s ALTER COLUMN %I SET NOT NULL', $1::oid::regclass, p.attname)"
        "  ELSE format('ALTER TABLE ONLY %s ALTER COLUMN %I DROP NOT NULL', $2::oid::regclass, p.attname) END"
        " FROM pg_attribute p LEFT JOIN pg_attrdef ON adrelid = p.attrelid AND adnum = p.attnum"
        " LEFT JOIN pg_attribute c ON c.attrelid = $1::oid AND c.attname = p.attname"
        " WHERE p.attrelid = $2::oid AND p.attnum > 0 AND NOT p.attisdropped"
        " UNION ALL SELECT 10000, format('ALTER TABLE %s ADD CONSTRAINT %I %s', $1::oid::regclass, conname,"
        "  pg_get_constraintdef(oid)) FROM pg_constraint k WHERE conrelid = $2::oid AND contype = 'c' AND NOT connoinherit"
        "  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = $1::oid AND conname = k.conname)"
        ") s (step, statement)";
/* clang-format on */

/* The columns to which the child $1 and the parent $2 give different types. */
static const char mismatches_sql[] =
        "SELECT attname, quote_ident(attname), format_type(c.atttypid, c.atttypmod), format_type(p.atttypid, p.atttypmod)"
        " FROM pg_attribute c JOIN pg_attribute p USING (attname) WHERE c.attrelid = $1::oid AND p.attrelid = $2::oid"
        " AND c.attnum > 0 AND NOT c.attisdropped AND (c.atttypid, c.atttypmod) <> (p.atttypid, p.atttypmod)";

enum {
        MISMATCH_NAME,
        MISMATCH_QUOTED_NAME,
        MISMATCH_CHILD_TYPE,
        MISMATCH_PARENT_TYPE,
};

static bool is_wider(const char *type, const char *other) {
        return pg_type_takes_any_text(type) || (pg_type_holds_all_of(type, other) && !streq(other, "real"));
}

/* A cast to text spells some values otherwise than the source does, and concat() does not. */
static void put_widening(const char *table, const char *column, const char *type, Buffer *b) {
        buffer_printf(b, "ALTER TABLE %s ALTER COLUMN %s TYPE %s", table, column, type);
        if (pg_type_takes_any_text(type))
                buffer_printf(b, " USING CASE num_nulls(%s) WHEN 0 THEN concat(%s) END", column, column);
        buffer_puts(b, "; ");
}

/* hde never narrows a column, so one table may have a wider type than the other, which was created later. Returns 0 if
 * a column that the parent has kept is in the way. */
static int put_widenings(PgSink *s, const PgTable *t, const Alteration *a, const PGresult *link, Buffer *b,
                         Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(s->connection, mismatches_sql,
                          (const char *[]){t->oid, PQgetvalue(link, 0, LINK_PARENT_OID), NULL},
                          "read a table's columns", &result, error);
        if (r < 0)
                return r;

        r = 1;
        for (int row = 0; row < PQntuples(result); row++) {
                const char *name = PQgetvalue(result, row, MISMATCH_NAME),
                           *child = PQgetvalue(result, row, MISMATCH_CHILD_TYPE),
                           *parent = PQgetvalue(result, row, MISMATCH_PARENT_TYPE);
                bool widens_child = is_wider(parent, child);

                if (a->ret_objects && strv_contains(a->objects, name)) {
                        strv_add(a->ret_objects, name);
                        r = 0;
                } else if (widens_child || is_wider(child, parent))
                        put_widening(widens_child ? t->sql.name : PQgetvalue(link, 0, LINK_PARENT),
                                     PQgetvalue(result, row, MISMATCH_QUOTED_NAME), widens_child ? parent : child, b);
        }
        return r;
}

int pg_inheritance_alter(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(PQclearp) PGresult *link = NULL, *adaptation = NULL;
        _cleanup_(error_done) Error failure = {};
        _cleanup_(buffer_done) Buffer widenings = {};
        bool inherits = a->kind == ALTER_INHERIT;
        int r;

        r = pg_query_with(s->connection, link_sql, (const char *[]){t->oid, a->old_schema, a->old_name, NULL},
                          "look for a table", &link, error);
        if (r < 0)
                return r;
        if (PQntuples(link) == 0)
                return !inherits;
        if (pg_get_bool(link, 0, LINK_EXISTS) == inherits)
                return 1;

        r = inherits ? put_widenings(s, t, a, link, &widenings, error) : 1;
        if (r <= 0)
                return r;

        r = inherits ? pg_query_with(s->connection, adaptation_sql,
                                     (const char *[]){t->oid, PQgetvalue(link, 0, LINK_PARENT_OID), NULL},
                                     "read a table's columns", &adaptation, error)
                     : 0;
        if (r < 0)
                return r;

        r = pg_alter_run(s, t, &failure, "%s%sALTER TABLE %s %sINHERIT %s", buffer_string(&widenings),
                         inherits ? PQgetvalue(adaptation, 0, 0) : "", t->sql.name, inherits ? "" : "NO ",
                         PQgetvalue(link, 0, LINK_PARENT));
        if (r >= 0)
                return 1;
        if ((r != -EIO && r != -EACCES) || s->lost) {
                error_move(error, &failure);
                return r;
        }

        if (inherits)
                sink_warn(&s->base,
                          "table %s does not inherit from %s as at the source, so that table lacks its rows. %s",
                          t->sql.table->label, PQgetvalue(link, 0, LINK_PARENT), failure.message);
        return 0;
}
