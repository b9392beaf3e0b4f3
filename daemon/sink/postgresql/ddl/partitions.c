/* Follows the source's partitions. The destination's partitions are recognised by their bounds, whatever their names
 * are. Where it has no partition like one that the source has lost, that partition's rows are deleted. */

#include "db/postgresql/partitions.h"

#include "base/strv.h"
#include "change/identifier.h"
#include "sink/postgresql/ddl/hand_over.h"
#include "sink/sql/partition.h"

#define OVERLAP "42P17"
#define DEFAULT_HAS_ITS_ROWS "23514"
/* Of a partition that has been detached and emptied, until its copy as a table begins. The number is the source's id.
 */
#define DETACHED_NAME "hde_detached_%" PRIu64

/* The destination's table for one of the source's partitions. */
typedef struct Counterpart {
        const Partition *there; /* NULL if there is none, or it has just been created */
        char *name;             /* quoted; NULL if there is none */
        bool is_exact;          /* it is certain to hold the same rows */
        bool has_match;         /* one of its partitions has the bounds of one of the source's */
        bool is_unlike;         /* it is not divided as the source's is, so hde leaves its partitions alone */
} Counterpart;

typedef struct Partitioning {
        PgSink *sink;
        PgTable *table;
        const PartitionTree *source;
        PartitionTree *there;
        Counterpart *counterparts; /* one for each member of `source` */
        int outcome;
} Partitioning;

static void partitioning_done(Partitioning *x) {
        FOREACH_ARRAY(c, x->counterparts, x->source->n_members)
                free(c->name);
        free(x->counterparts);
        partition_tree_free(x->there);
}

static char *quote_table(const char *schema, const char *name) {
        Buffer b = {};

        pg_put_table(&b, schema, name);
        return buffer_take_string(&b);
}

static Counterpart *counterpart_of(const Partitioning *x, const Partition *p) {
        return &x->counterparts[p - x->source->members];
}

static size_t index_there(const Partitioning *x, const Counterpart *c) {
        return (size_t) (c->there - x->there->members);
}

static void set_counterpart(Partitioning *x, const Partition *p, const Partition *there, bool is_exact) {
        *counterpart_of(x, p) = (Counterpart){there, quote_table(there->schema, there->name), is_exact,
                                              .is_unlike = !partition_keys_equal(&p->key, &there->key)};
}

static void find_counterparts(Partitioning *x) {
        x->counterparts = xnew0(Counterpart, x->source->n_members);
        if (!x->there)
                return;

        set_counterpart(x, x->source->members, x->there->members, /* is_exact= */ true);
        FOREACH_ARRAY(p, x->source->members + 1, x->source->n_members - 1) {
                Counterpart *parent = &x->counterparts[p->parent];
                const char *comparison = x->source->members[p->parent].key.comparison;

                if (!parent->there || parent->is_unlike)
                        continue;
                FOREACH_ARRAY(there, x->there->members + 1, x->there->n_members - 1)
                        if (there->parent == index_there(x, parent) &&
                            partition_bounds_equal(&p->bound, &there->bound)) {
                                parent->has_match = true;
                                set_counterpart(x, p, there,
                                                parent->is_exact && comparison &&
                                                        streq_ptr(comparison, parent->there->key.comparison));
                                break;
                        }
        }
}

/* What a default partition holds depends on the others. Returns whether all those on P's way have the same others. */
static bool defaults_agree(const Partitioning *x, const Partition *p) {
        for (; p != x->source->members; p = &x->source->members[p->parent]) {
                ssize_t n_unmatched = 0;

                if (!p->bound.is_default)
                        continue;
                FOREACH_ARRAY(other, x->source->members + 1, x->source->n_members - 1) {
                        if (other->parent == p->parent && !counterpart_of(x, other)->there)
                                return false;
                        n_unmatched -= other->parent == p->parent;
                }
                FOREACH_ARRAY(other, x->there->members + 1, x->there->n_members - 1)
                        n_unmatched += other->parent == index_there(x, &x->counterparts[p->parent]);
                if (n_unmatched != 0)
                        return false;
        }
        return true;
}

/* Returns 0, with the transaction still usable, if the destination refuses SQL. */
static int try_statements(Partitioning *x, const char *sql, Error *error) {
        _cleanup_(error_done) Error failure = {};
        int r = pg_alter_run(x->sink, x->table, &failure, "%s", sql);

        if ((r == -EIO || r == -EACCES) && !x->sink->lost)
                return 0;
        if (r < 0)
                error_move(error, &failure);
        else
                x->outcome |= PARTITIONS_ALTERED;
        return r < 0 ? r : 1;
}

static int compares_exactly(void *userdata, const PartitionKey *key, size_t column, char **ret_suffix, Error *error) {
        const Partitioning *x = userdata;
        const Column *source = &x->table->sql.table->columns[column];
        const PgColumn *c = &x->table->columns[column];
        bool is_text = source->kind == KIND_TEXT || source->kind == KIND_PADDED_TEXT;

        if (!streq(x->table->sql.table->dialect, PG_DIALECT) || !pg_type_holds_all_of(c->type, source->type) ||
            (c->retyped && source->kind == KIND_FLOAT) ||
            (is_text && key->method == PARTITION_BY_RANGE && !x->sink->utf8))
                return 0;

        /* An enum under a domain has no operators. */
        if (c->domain && source->kind == KIND_OTHER)
                return 0;
        *ret_suffix = xasprintf("::%s%s", c->base, is_text ? " COLLATE \"C\"" : "");
        return 1;
}

/* The destination refuses a bound that is no longer a value of the column's type, such as an enum's old label. */
static int delete_by_bounds(Partitioning *x, const Partition *p, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};
        int r = sql_put_partition_delete(&x->table->sql, p, compares_exactly, x, &sql, error);

        if (r > 0)
                r = try_statements(x, buffer_string(&sql), error);
        if (r == 0)
                x->outcome |= PARTITIONS_IN_DOUBT;
        return r;
}

/* For a partition that cannot be dropped. pg_hand_over_partition() looks for this name. */
static int give_up_name(Partitioning *x, const Partition *p, Error *error) {
        const Counterpart *c = counterpart_of(x, p);
        _cleanup_free_ char *substitute = identifier_substitute(c->there->name, p->id),
                            *name = sql_quote_name(substitute),
                            *sql = xasprintf("ALTER TABLE %s RENAME TO %s", c->name, name);

        return try_statements(x, sql, error);
}

/* Returns whether the destination has let its partition go. It refuses if hde's user does not own the table, or if a
 * view or a foreign key depends on the partition. */
static int take_out(Partitioning *x, const Partition *p, Error *error) {
        const Counterpart *c = counterpart_of(x, p);
        const char *parent = x->counterparts[p->parent].name;
        /* The copy expects a table without partitions. */
        bool is_refilled = p->fate == FATE_DETACH_AND_EMPTY && c->there->key.method == PARTITION_NONE;
        bool is_doomed = p->fate != FATE_DETACH && !is_refilled;
        _cleanup_free_ char *rename = xasprintf("; ALTER TABLE %s RENAME TO " DETACHED_NAME, c->name, p->id),
                            *detach = xasprintf("ALTER TABLE %s DETACH PARTITION %s%s", parent, c->name,
                                                is_refilled ? rename : ""),
                            *detach_empty = xasprintf("TRUNCATE %s; %s", c->name, detach),
                            *delete = xasprintf("DELETE FROM %s; %s", c->name, detach),
                            *drop = xasprintf("DROP TABLE %s", c->name);
        int r;

        r = try_statements(x, is_doomed ? drop : is_refilled ? detach_empty : detach, error);
        if (r < 0 || (r > 0 && is_doomed))
                return r;
        if (r == 0)
                r = try_statements(x, delete, error);
        if (r <= 0)
                return r;

        /* A foreign key to the table keeps a partition from being dropped only while it is attached. */
        r = is_doomed ? try_statements(x, drop, error) : 0;
        if (r != 0)
                return r;

        r = is_doomed ? give_up_name(x, p, error) : 0;
        if (r >= 0)
                r = pg_partition_warn_of_readers(x->sink, x->table, c->there->id, error);
        return r < 0 ? r : 1;
}

static int remove_partition(Partitioning *x, const Partition *p, Error *error) {
        const Counterpart *c = counterpart_of(x, p);
        int r = p->fate != FATE_DELETE && c->there && defaults_agree(x, p) ? take_out(x, p, error) : 0;

        if (r > 0 && !c->is_exact)
                x->outcome |= PARTITIONS_IN_DOUBT;
        return r == 0 ? delete_by_bounds(x, p, error) : r;
}

static int rename_partition(Partitioning *x, const Partition *p, Error *error) {
        Counterpart *c = counterpart_of(x, p);

        if (!c->there || !streq(c->there->name, p->name))
                return 0;

        _cleanup_free_ char *name = sql_quote_name(p->new_name),
                            *sql = xasprintf("ALTER TABLE %s RENAME TO %s", c->name, name);
        int r = try_statements(x, sql, error);
        if (r > 0)
                string_replace(&c->name, quote_table(c->there->schema, p->new_name));
        return r;
}

/* $1 is the parent, and $2 and $3 are the schema and the name that the partition should have. No row comes back if
 * hde's user may not give the parent a partition. */
/* clang-format off */
static const char place_sql[] =
        "SELECT s.name, EXISTS (SELECT FROM pg_type JOIN pg_namespace o ON o.oid = typnamespace"
        "   WHERE o.nspname = s.name AND typname = $3::text::name)"
        "  OR EXISTS (SELECT FROM pg_class k JOIN pg_namespace o ON o.oid = k.relnamespace"
        "   WHERE o.nspname = s.name AND k.relname = $3::text::name),"
        " NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = s.name),"
        " (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = c.reltablespace),"
        " nullif(c.relowner::regrole::text, quote_ident(current_user)), c.relreplident = 'f',"
        " (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute"
        "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,"
        " LATERAL (SELECT CASE WHEN coalesce((SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE')"
        "   FROM pg_namespace WHERE nspname = $2::text), has_database_privilege(current_database(), 'CREATE'))"
        "  THEN $2::text ELSE n.nspname::text END) s (name)"
        " WHERE c.oid = $1::regclass AND pg_has_role(c.relowner, 'USAGE')";
/* clang-format on */

enum {
        PLACE_SCHEMA,
        PLACE_NAME_IS_TAKEN,
        PLACE_SCHEMA_IS_MISSING,
        PLACE_TABLESPACE,
        PLACE_OWNER,
        PLACE_LOGS_FULL_ROWS,
        PLACE_COLUMNS,
};

/* Returns false if the destination does not get a column of KEY. */
static bool put_key(const Table *table, const PartitionKey *key, Buffer *b) {
        buffer_printf(b, " PARTITION BY %s (%s",
                      key->method == PARTITION_BY_RANGE  ? "RANGE"
                      : key->method == PARTITION_BY_LIST ? "LIST"
                                                         : "HASH",
                      key->expression ?: "");
        for (size_t i = 0; !key->expression && i < key->n_columns; i++) {
                const Column *column = table_column_by_id(table, key->columns[i]);

                if (!column)
                        return false;
                buffer_puts(b, i > 0 ? ", " : "");
                pg_put_name(b, column->name);
        }
        buffer_putc(b, ')');
        return true;
}

/* PARTITION OF would lock the parent's readers and writers out, and ATTACH PARTITION does not. */
static void put_create(const Partitioning *x, const Partition *p, const char *name, const PGresult *place, Buffer *b) {
        _cleanup_(buffer_done) Buffer key = {};

        if (pg_get_bool(place, 0, PLACE_SCHEMA_IS_MISSING)) {
                buffer_puts(b, "CREATE SCHEMA ");
                pg_put_name(b, PQgetvalue(place, 0, PLACE_SCHEMA));
                buffer_puts(b, "; ");
        }
        buffer_printf(b,
                      "CREATE TABLE %s (LIKE %s %sINCLUDING CONSTRAINTS INCLUDING GENERATED"
                      " INCLUDING STORAGE INCLUDING COMPRESSION)",
                      name, x->counterparts[p->parent].name,
                      /* A mirror gives the partition the defaults that it has at the source. */
                      x->sink->base.spec.destination->mirror ? "" : "INCLUDING DEFAULTS ");
        if (p->key.method != PARTITION_NONE && put_key(x->table->sql.table, &p->key, &key))
                buffer_puts(b, buffer_string(&key));
        if (!PQgetisnull(place, 0, PLACE_TABLESPACE))
                buffer_printf(b, " TABLESPACE %s", PQgetvalue(place, 0, PLACE_TABLESPACE));
        if (pg_get_bool(place, 0, PLACE_LOGS_FULL_ROWS))
                buffer_printf(b, "; ALTER TABLE %s REPLICA IDENTITY FULL", name);
}

/* The destination may get a partition before the changes with which the source made room for it in its default
 * partition. So the default partition's rows are taken out for a moment, and then find their places again. */
static int attach_beside_default(Partitioning *x, const Partition *p, const char *attach, const char *columns,
                                 Error *error) {
        const Counterpart *parent = &x->counterparts[p->parent];
        const Partition *fallback = parent->there ? partition_tree_default_of(x->there, index_there(x, parent)) : NULL;

        if (!fallback)
                return 0;

        _cleanup_free_ char *name = quote_table(fallback->schema, fallback->name);
        _cleanup_free_ char *sql = xasprintf(
                "LOCK TABLE %s; CREATE TEMPORARY TABLE hde_moved AS SELECT %s FROM %s; DELETE FROM %s; %s;"
                " INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE TABLE pg_temp.hde_moved; DROP TABLE pg_temp.hde_moved",
                name, columns, name, name, attach, parent->name, columns);
        return try_statements(x, sql, error);
}

static int create_partition(Partitioning *x, const Partition *p, Error *error);

/* Creates P's table and the partitions below it, so that it can take rows as soon as it is attached. */
static int create_table(Partitioning *x, const Partition *p, const PGresult *place, Error *error) {
        _cleanup_free_ char *substitute = identifier_substitute(p->name, p->id);
        _cleanup_free_ char *name = quote_table(PQgetvalue(place, 0, PLACE_SCHEMA),
                                                pg_get_bool(place, 0, PLACE_NAME_IS_TAKEN) ? substitute : p->name);
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        put_create(x, p, name, place, &sql);
        r = try_statements(x, buffer_string(&sql), error);
        if (r <= 0)
                return r;

        counterpart_of(x, p)->name = TAKE_PTR(name);
        FOREACH_ARRAY(child, x->source->members + 1, x->source->n_members - 1)
                if (r >= 0 && &x->source->members[child->parent] == p)
                        r = create_partition(x, child, error);
        return r < 0 ? r : 1;
}

static int attach_table(Partitioning *x, const Partition *p, const PGresult *place, Error *error) {
        Counterpart *parent = &x->counterparts[p->parent];
        const char *name = counterpart_of(x, p)->name;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        buffer_printf(&sql, "ALTER TABLE %s ATTACH PARTITION %s ", parent->name, name);
        pg_partitions_put_bound(&x->source->members[p->parent].key, &p->bound, &sql);
        r = try_statements(x, buffer_string(&sql), error);
        if (r == 0 && pg_failed_with(x->sink->connection, DEFAULT_HAS_ITS_ROWS))
                r = attach_beside_default(x, p, buffer_string(&sql), PQgetvalue(place, 0, PLACE_COLUMNS), error);
        else if (r == 0 && pg_failed_with(x->sink->connection, OVERLAP))
                parent->is_unlike = !parent->has_match;
        if (r <= 0 || PQgetisnull(place, 0, PLACE_OWNER))
                return r;

        _cleanup_free_ char *give = xasprintf("ALTER TABLE %s OWNER TO %s", name, PQgetvalue(place, 0, PLACE_OWNER));
        r = try_statements(x, give, error);
        return r < 0 ? r : 1;
}

/* A partition that cannot be created is left out. The destination then refuses its rows, unless another takes them. */
static int create_partition(Partitioning *x, const Partition *p, Error *error) {
        const Counterpart *parent = &x->counterparts[p->parent];
        const char *schema = streq(p->schema, x->source->members[0].schema) ? x->table->sql.table->schema : p->schema;
        _cleanup_(PQclearp) PGresult *place = NULL;
        Counterpart *c = counterpart_of(x, p);
        int r, outcome = x->outcome;

        if (c->name || !parent->name || parent->is_unlike ||
            (parent->there && !parent->has_match && partition_tree_default_of(x->there, index_there(x, parent))))
                return 0;

        r = pg_query_with(x->sink->connection, place_sql, (const char *[]){parent->name, schema, p->name, NULL},
                          "look for a table", &place, error);
        if (r < 0 || PQntuples(place) == 0)
                return r;

        r = pg_query(x->sink->connection, "SAVEPOINT partitioning", "create a partition", NULL, error);
        if (r >= 0)
                r = create_table(x, p, place, error);
        if (r > 0)
                r = attach_table(x, p, place, error);
        if (r > 0)
                r = pg_hand_over_partition(x->sink, c->name, error) ?: 1;
        if (r < 0)
                return r;
        if (r == 0) {
                c->is_unlike = true;
                x->outcome = outcome;
        }
        return pg_query(x->sink->connection,
                        r > 0 ? "RELEASE partitioning" : "ROLLBACK TO partitioning; RELEASE partitioning",
                        "create a partition", NULL, error);
}

static int read_destination(Partitioning *x, Error *error) {
        _cleanup_free_ char *ids = xasprintf("{%s}", x->table->oid);
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_partitions_query(x->sink->connection, ids, &result, error);
        if (r < 0)
                return r;
        partition_tree_free(x->there);
        x->there = pg_partitions_read(result, strtoull(x->table->oid, NULL, 10), x->table->sql.table);
        return 0;
}

/* A destination that was made from an older dump may have a partition that the source has detached since. */
static int detach_own_tables(Partitioning *x, char *const *labels, Error *error) {
        bool any = false;

        for (size_t i = 1; x->there && i < x->there->n_members; i++) {
                const Partition *p = &x->there->members[i], *parent = &x->there->members[p->parent];
                _cleanup_free_ char *label = table_label(p->schema, p->name);

                if (!strv_contains(labels, label))
                        continue;

                _cleanup_free_ char *from = quote_table(parent->schema, parent->name),
                                    *name = quote_table(p->schema, p->name);
                int r = pg_alter_run(x->sink, x->table, error, "ALTER TABLE %s DETACH PARTITION %s", from, name);
                if (r < 0)
                        return r;
                x->outcome |= PARTITIONS_ALTERED;
                any = true;
        }
        return any ? read_destination(x, error) : 0;
}

static int follow_fates(Partitioning *x, char *const *own_tables, Error *error) {
        int r = read_destination(x, error);

        if (r >= 0)
                r = detach_own_tables(x, own_tables, error);
        if (r < 0)
                return r;
        find_counterparts(x);

        FOREACH_ARRAY(p, x->source->members, x->source->n_members)
                if (r >= 0 && partition_fate_removes_rows(p->fate))
                        r = remove_partition(x, p, error);
        FOREACH_ARRAY(p, x->source->members, x->source->n_members)
                if (r >= 0 && p->fate == FATE_RENAME)
                        r = rename_partition(x, p, error);
        FOREACH_ARRAY(p, x->source->members, x->source->n_members)
                if (r >= 0 && p->fate == FATE_CREATE)
                        r = create_partition(x, p, error);
        return r < 0 ? r : x->outcome;
}

/* Any other destination gets one flat table. Returns whether the table exists now. */
static int create_if_mirror(PgSink *s, PgTable *t, Error *error) {
        const Table *table = t->sql.table;
        _cleanup_(buffer_done) Buffer key = {};
        int r;

        if (!s->base.spec.destination->mirror || t->sql.base.spec.origin ||
            !put_key(table, &table->partitions->members[0].key, &key))
                return 0;

        r = pg_table_create_partitioned(s, t, buffer_string(&key), error);
        return r < 0 ? r : pg_table_load(s, t, error);
}

int pg_partitions_alter(PgSink *s, const Alteration *a, Error *error) {
        _cleanup_(pg_table_freep) PgTable *t = pg_table_new(s, a->spec);
        _cleanup_(partitioning_done) Partitioning x = {s, t, a->spec->table->partitions};
        int r;

        t->sql.partial = true;
        r = pg_table_load(s, t, error);
        if (r == 0)
                r = create_if_mirror(s, t, error);
        if (r > 0)
                r = follow_fates(&x, a->objects, error);
        pg_sink_forget_table(s, t);
        return r;
}

/* $2 and $3 are the names and types of the source's columns, $4 those that may be NULL, and $5 those of the key. */
static const char detached_sql[] =
        "SELECT c.oid::regclass, (SELECT count(*) = cardinality($2::text[]) AND bool_and(coalesce("
        "  format_type(atttypid, atttypmod) = ($3::text[])[array_position($2::text[], attname::text)]"
        "  AND NOT (attnotnull AND attname::text = ANY ($4::text[])), false))"
        "  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)"
        " AND NOT EXISTS (SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid WHERE indrelid = c.oid"
        "  AND indisprimary AND cardinality($5::text[]) > 0 AND (attnum = ANY (indkey)) <> (attname::text = ANY ($5::text[])))"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = $1::name AND nspname = $6::name";

static int find_detached(PgSink *s, const Table *table, PGresult **ret, Error *error) {
        _cleanup_(strv_freep) char **names = NULL, **types = NULL, **nullable = NULL, **key = NULL;

        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                strv_add(&names, column->name);
                strv_add(&types, column->type);
                if (!column->not_null)
                        strv_add(&nullable, column->name);
                if (column->key > 0)
                        strv_add(&key, column->name);
        }
        FOREACH_ARRAY(column, table->derived, table->n_derived) {
                strv_add(&names, column->name);
                strv_add(&types, column->type);
        }

        _cleanup_free_ char *name = xasprintf(DETACHED_NAME, table->id), *a = pg_array_of(names),
                            *b = pg_array_of(types), *c = pg_array_of(nullable), *d = pg_array_of(key);
        return pg_query_with(s->connection, detached_sql, (const char *[]){name, a, b, c, d, table->schema, NULL},
                             "look for a table", ret, error);
}

int pg_partition_take_back(PgSink *s, const PgTable *t, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(t->sql.table->name);
        _cleanup_(PQclearp) PGresult *found = NULL;
        int r;

        r = pg_sink_begin(s, error);
        if (r >= 0)
                r = find_detached(s, t->sql.table, &found, error);
        if (r < 0 || PQntuples(found) == 0)
                return MIN(r, 0);

        bool fits = pg_get_bool(found, 0, 1);
        r = fits ? pg_alter_run(s, t, error, "ALTER TABLE %s RENAME TO %s", PQgetvalue(found, 0, 0), name)
                 : pg_alter_run(s, t, error, "DROP TABLE %s", PQgetvalue(found, 0, 0));
        return r < 0 ? r : fits;
}
