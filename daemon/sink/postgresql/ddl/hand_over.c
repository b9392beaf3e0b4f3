/* Gives the destination's own objects on one table or column to another that has taken its name.
 *
 * PostgreSQL binds an object to a table, and not to its name. But it prints a definition with the present names. So
 * the old table or column gets its name back for a moment, inside a savepoint, and the definitions are read then. Run
 * afterwards, they refer to the heir. */

#include "sink/postgresql/ddl/hand_over.h"

#include "base/strv.h"
#include "sink/postgresql/ddl/removed_objects.h"
#include "sink/sql/alter.h"

#define SPARE_NAME "hde_being_renamed"
#define UNDEFINED_COLUMN "42703"
#define OWN_DEFAULTS "defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user"

/* These describe the rows, so a table that goes on keeps them too. All others serve whoever uses the name. */
#define KINDS_FOR_BOTH                                                                            \
        (DEPENDENT_FOREIGN_KEY | DEPENDENT_CONSTRAINT | DEPENDENT_PRIMARY_KEY | DEPENDENT_INDEX | \
         DEPENDENT_STATISTICS | DEPENDENT_DEFAULT | DEPENDENT_COMMENT | DEPENDENT_ROW_SECURITY | DEPENDENT_OWNER)
/* No reader gets a wrong answer if one of these does not fit the heir. */
#define KINDS_OPTIONAL (DEPENDENT_STATISTICS | DEPENDENT_DEFAULT | DEPENDENT_COMMENT | DEPENDENT_OWNER)

typedef struct Handover {
        PgSink *sink;
        const PgTable *table; /* the heir, or the table of both columns */
        const Alteration *step;
        PgSubject old, heir;
        char *old_oid;
        char *old_label, *heir_label;
        char *heir_name; /* quoted, without a schema */
        Buffer renames;  /* statements that give the old one its name back */

        PgDependents present;  /* the objects to hand over, as they are */
        PgDependents wanted;   /* the same, as the heir is to have them */
        PgDependents existing; /* what the heir has already */
} Handover;

static void handover_done(Handover *h) {
        free(h->old_oid);
        free(h->old_label);
        free(h->heir_label);
        free(h->heir_name);
        buffer_done(&h->renames);
        pg_dependents_done(&h->present);
        pg_dependents_done(&h->wanted);
        pg_dependents_done(&h->existing);
}

/* A table that hde creates gets its user's default privileges, even those that the operator has revoked from the table
 * that had the name. So there is work to do even if no object depends on that table. */
static int list_default_privileges(PgSink *s, const Alteration *a, Error *error) {
        _cleanup_(PQclearp) PGresult *found = NULL;
        int r;

        r = pg_query(s->connection, "SELECT FROM pg_default_acl WHERE " OWN_DEFAULTS, "look for default privileges",
                     &found, error);
        if (r >= 0 && PQntuples(found) > 0)
                strv_add(a->ret_objects, "default privileges");
        return r;
}

/* A view that reads another one may read the table as well. */
static bool is_listed(const PgDependent *object) {
        return !object->is_mirrored && (!object->is_indirect || (object->kind & (DEPENDENT_VIEW | DEPENDENT_FUNCTION)));
}

int pg_list_dependents(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents d = {};
        int r;

        /* A new table has the primary key that the source gives it. */
        r = pg_dependents_read(s, &(PgSubject){"pg_class", t->oid, a->name},
                               DEPENDENTS_ALL & ~(a->name ? 0 : DEPENDENT_PRIMARY_KEY), NULL, &d, error);
        if (r >= 0 && a->name)
                r = pg_removed_objects_read(s, t->sql.name, a->old_name, /* forget= */ false, &d, error);

        if (r >= 0 && !a->name)
                r = list_default_privileges(s, a, error);

        FOREACH_ARRAY(object, d.objects, r >= 0 ? d.n_objects : 0)
                if (is_listed(object))
                        strv_add(a->ret_objects, object->key);
        return MIN(r, 0);
}

static bool heir_has_equal(const Handover *h, const PgDependent *object) {
        FOREACH_ARRAY(other, h->existing.objects, h->existing.n_objects)
                if (object->is_attached && other->is_attached && other->kind == object->kind && object->shape &&
                    streq_ptr(other->shape, object->shape))
                        return true;
        return false;
}

/* For a user who does not own the old table. Returns 0 if the operator has already done the work. */
static int ask_operator(const Handover *h, Error *error) {
        _cleanup_free_ char *to_user = xasprintf(" to %s", h->sink->user), *list = NULL;
        _cleanup_(strv_freep) char **labels = NULL;
        int r;

        FOREACH_ARRAY(object, h->present.objects, h->present.n_objects) {
                bool is_own = object->kind == DEPENDENT_GRANT && streq_ptr(strstr(object->key, " to "), to_user);

                if (object->create && !object->is_indirect && !is_own && !heir_has_equal(h, object) &&
                    !(object->kind & (KINDS_OPTIONAL | DEPENDENT_PRIMARY_KEY)))
                        strv_add(&labels, object->label);
        }
        if (!labels)
                return 0;

        list = strv_join(labels, ", ");
        r = sql_refuse_table(&h->table->sql, MSG_DESTINATION_PRIVILEGE, error,
                             "needs what was made for %s, but user %s may not take it from %s: %s", h->heir_label,
                             h->sink->user, h->old_label, list);
        error_hint(error,
                   "Make user %s a member of the role that owns the table there. Or remove those objects, and make "
                   "them anew once the sender has gone on. Then start the sender again.",
                   h->sink->user);
        return r;
}

/* Returns 0 if there is nothing left that hde could do. */
static int read_wanted(Handover *h, Error *error) {
        _cleanup_(error_done) Error failure = {};
        PgSubject named_back = {"pg_class", h->old.oid, h->heir.column};
        PgSink *s = h->sink;
        int r;

        r = pg_query(s->connection, "SAVEPOINT named_back", "look for dependent objects", NULL, error);
        if (r < 0)
                return r;

        r = pg_alter_run(s, h->table, &failure, "%s", buffer_string(&h->renames));
        if (r == -EACCES)
                r = ask_operator(h, error);
        else if (r < 0)
                error_move(error, &failure);
        else
                r = pg_dependents_read(s, &named_back, DEPENDENTS_ALL, h->step->objects, &h->wanted, error);
        if (r >= 0)
                r = pg_query(s->connection, "ROLLBACK TO named_back; RELEASE named_back", "look for dependent objects",
                             NULL, error);
        return r < 0 ? r : h->wanted.n_objects > 0;
}

/* An object may use the heir too, and goes on doing so. Returns whether it does. */
static bool restore_heir_name(const Handover *h, PgDependent *object) {
        const char *rest = object->create;
        Buffer sql = {};

        if (!rest || !strstr(rest, SPARE_NAME))
                return false;

        for (const char *found; (found = strstr(rest, SPARE_NAME)); rest = found + strlen(SPARE_NAME)) {
                bool is_alias = found[strlen(SPARE_NAME)] == '_';

                buffer_put(&sql, rest, (size_t) (found - rest));
                buffer_puts(&sql, is_alias ? SPARE_NAME : h->heir_name);
        }
        buffer_puts(&sql, rest);
        string_replace(&object->create, buffer_take_string(&sql));
        return true;
}

static bool is_for_both(const PgDependent *object) {
        return (object->kind & KINDS_FOR_BOTH) && !object->is_indirect &&
               (object->kind != DEPENDENT_FOREIGN_KEY || object->is_attached);
}

static bool is_key_column(const Handover *h, const char *name) {
        const Table *table = h->step->spec->table;
        int i = name ? table_find_column(table, name) : -1;

        return i >= 0 && table->columns[i].key > 0;
}

static bool heir_is_key_column(const Handover *h) {
        return is_key_column(h, h->heir.column);
}

/* Whether OBJECT goes with the primary key, which the source has moved from the old column to the heir. The old column
 * has the key only if foreign keys have kept it there. */
static bool follows_key(const Handover *h, const PgDependent *object) {
        if (!(object->kind & (DEPENDENT_PRIMARY_KEY | DEPENDENT_FOREIGN_KEY)) || !heir_is_key_column(h) ||
            is_key_column(h, h->old.column))
                return false;

        FOREACH_ARRAY(other, h->wanted.objects, h->wanted.n_objects)
                if (other->kind == DEPENDENT_PRIMARY_KEY)
                        return true;
        return false;
}

static int refuse_generated_column(const Handover *h, const PgDependent *object, Error *error) {
        int r = sql_refuse_table(&h->table->sql, MSG_DESTINATION_TABLE, error,
                                 "has %s, which would go on reading the column that the source has replaced by %s",
                                 object->label, h->heir_label);

        error_hint(error, "Drop that generated column there, start the sender again, and then add it anew.");
        return r;
}

/* Returns whether OBJECT, which is in h->wanted, goes to the heir. */
static int choose_object(const Handover *h, PgDependent *object, Error *error) {
        bool uses_heir = restore_heir_name(h, object), is_live = h->step->old_is_live;

        if (object->kind == DEPENDENT_GENERATED_COLUMN && !is_live)
                return refuse_generated_column(h, object, error);
        if (object->is_indirect)
                return true;
        if (heir_has_equal(h, object))
                return false;
        if (object->kind & (DEPENDENT_OTHER | DEPENDENT_GENERATED_COLUMN))
                sink_warn(&h->sink->base, "%s stays with %s, although %s has taken its name.", object->label,
                          h->old_label, h->heir_label);
        if (!object->create || (uses_heir && is_for_both(object)))
                return false;

        /* As at the source, a column that is only renamed keeps what constrains its values. */
        if (h->old.column && is_live)
                return !pg_dependent_can_refuse(object) || follows_key(h, object);
        return object->kind != DEPENDENT_PRIMARY_KEY || heir_is_key_column(h);
}

static const PgDependent *find_present(const Handover *h, const PgDependent *wanted) {
        FOREACH_ARRAY(object, h->present.objects, h->present.n_objects)
                if (streq(object->id, wanted->id))
                        return object;
        return NULL;
}

static bool stays_with_old(const Handover *h, const PgDependent *object) {
        return is_for_both(object) && !follows_key(h, object) &&
               (h->step->old_is_live || (!h->old.column && object->kind != DEPENDENT_FOREIGN_KEY));
}

/* Makes OBJECT for the heir. With IS_OPTIONAL, a failure is only a warning. */
static int create_for_heir(const Handover *h, const PgDependent *object, bool is_optional, Error *error) {
        _cleanup_(error_done) Error failure = {};
        PgSink *s = h->sink;
        int r = pg_dependent_create(s, object, &failure);

        if (r >= 0 && is_listed(object) && object->kind != DEPENDENT_COMMENT)
                strv_add(h->step->ret_objects, object->key);
        if (r >= 0)
                return 0;

        /* What concerns a column that the heir lacks has no more use than it would after DROP COLUMN. */
        bool lacks_column = pg_failed_with(s->connection, UNDEFINED_COLUMN) && !object->is_indirect &&
                            (is_for_both(object) || object->kind == DEPENDENT_GRANT);
        if ((r != -EIO && r != -EACCES) || !(is_optional || lacks_column)) {
                error_move(error, &failure);
                return r;
        }
        sink_warn(&s->base, "%s has taken the name of %s, but does not get %s. %s The statement was: %s;",
                  h->heir_label, h->old_label, object->key, failure.message, object->create);
        return 0;
}

static int give_object(const Handover *h, PgDependent *object, const PgDependent *present, Error *error) {
        bool is_kept = stays_with_old(h, object);
        bool is_optional = (!object->is_indirect && (object->kind & KINDS_OPTIONAL)) || (is_kept && h->old.column);

        /* The names of indexes and statistics are unique within a schema. */
        if (is_kept && (object->is_unique || (object->kind & (DEPENDENT_INDEX | DEPENDENT_STATISTICS))))
                string_replace(&object->create, xasprintf("%s; %s", present->free_name, object->create));
        return create_for_heir(h, object, is_optional, error);
}

static int move_objects(Handover *h, Error *error) {
        _cleanup_free_ const PgDependent **chosen = xnew0(const PgDependent *, h->wanted.n_objects);
        int r = 0;

        for (size_t i = 0; i < h->wanted.n_objects && r >= 0; i++) {
                r = choose_object(h, &h->wanted.objects[i], error);
                chosen[i] = r > 0 ? find_present(h, &h->wanted.objects[i]) : NULL;
        }
        for (size_t i = 0; i < h->wanted.n_objects && r >= 0; i++)
                if (chosen[i] && !stays_with_old(h, chosen[i]))
                        r = pg_dependent_drop(h->sink, chosen[i], error);
        for (size_t i = h->wanted.n_objects; i > 0 && r >= 0; i--)
                if (chosen[i - 1])
                        r = give_object(h, &h->wanted.objects[i - 1], chosen[i - 1], error);
        return MIN(r, 0);
}

/* Whether SQL gives TABLE's columns other names, as in "FROM t x(a, b)". */
static bool has_column_aliases(const char *sql, const char *table) {
        for (const char *found; (found = strstr(sql, table));) {
                sql = found + strlen(table);
                if (*sql != ' ')
                        continue;

                const char *end = sql[1] == '"' ? strchr(sql + 2, '"') : sql + strcspn(sql + 1, " \n()");
                if (end && end > sql && end[1] == '(')
                        return true;
        }
        return false;
}

/* Gives the name of the table $2, and whether it begins with the columns of the table $1. */
static const char same_order_sql[] =
        "SELECT $2::oid::regclass, old = heir[:cardinality(old)] FROM (SELECT"
        " array_agg(attname ORDER BY attnum) FILTER (WHERE attrelid = $1) old,"
        " array_agg(attname ORDER BY attnum) FILTER (WHERE attrelid = $2) heir"
        " FROM pg_attribute WHERE attrelid IN ($1, $2) AND attnum > 0 AND NOT attisdropped) a";

/* Aliases go by the columns' places, so the object would be made without an error and read other columns. PostgreSQL
 * also prints them by itself, once a column of a JOIN USING has been renamed. */
static int check_column_aliases(const Handover *h, Error *error) {
        _cleanup_(PQclearp) PGresult *heir = NULL;
        int r;

        r = pg_query_with(h->sink->connection, same_order_sql, (const char *[]){h->old.oid, h->heir.oid, NULL},
                          "read a table's columns", &heir, error);
        if (r < 0 || (!h->old.column && pg_get_bool(heir, 0, 1)))
                return r;

        FOREACH_ARRAY(object, h->wanted.objects, h->wanted.n_objects) {
                if (!(object->kind & DEPENDENTS_IN_THE_WAY) ||
                    !has_column_aliases(object->create, PQgetvalue(heir, 0, 0)))
                        continue;

                r = sql_refuse_table(&h->table->sql, MSG_DESTINATION_TABLE, error,
                                     "cannot get %s from %s, because it picks the columns by their order",
                                     object->label, h->old_label);
                error_hint(error, "Drop %s there, start the sender again, and then make it anew to fit.",
                           object->label);
                return r;
        }
        return 0;
}

static int hand_over(Handover *h, Error *error) {
        PgSink *s = h->sink;
        int r;

        r = pg_dependents_read(s, &h->old, DEPENDENTS_ALL, h->step->objects, &h->present, error);
        if (r < 0 || h->present.n_objects == 0)
                return r;

        r = pg_dependents_read(s, &h->heir, DEPENDENTS_ALL & ~(DEPENDENT_VIEW | DEPENDENT_FUNCTION), NULL, &h->existing,
                               error);
        if (r >= 0)
                r = read_wanted(h, error);
        if (r <= 0)
                return r;

        r = check_column_aliases(h, error);
        return r < 0 ? r : move_objects(h, error);
}

/* $1 and $2 name the old table, and $3 is the heir. */
static const char old_table_sql[] =
        "SELECT c.oid, (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute"
        "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attname !~ '_hde_[0-9]+$'"
        "  AND attname NOT IN (SELECT attname FROM pg_attribute WHERE attrelid = $3)),"
        " (SELECT string_agg(format('ALTER TABLE %s RENAME TO hde_%s; ', id::regclass, id), '') FROM ("
        "  SELECT indexrelid FROM pg_index WHERE indrelid = $3 UNION SELECT seqrelid FROM pg_sequence JOIN pg_depend"
        "  ON (classid, objid, refclassid, refobjid) = (c.tableoid, seqrelid, c.tableoid, $3)) p (id)),"
        " (SELECT string_agg(format('REVOKE %s ON %s FROM %s', privilege_type, $3::regclass,"
        "  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), '; ') FROM ("
        "  SELECT grantee, privilege_type FROM pg_default_acl, aclexplode(defaclacl) WHERE " OWN_DEFAULTS
        "  INTERSECT SELECT grantee, privilege_type FROM pg_class, aclexplode(relacl)"
        "   WHERE oid = $3 AND grantee <> relowner"
        "  EXCEPT SELECT grantee, privilege_type FROM aclexplode(c.relacl)) g)"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = $1::text AND relname = $2::text AND relkind IN ('r', 'p')";

enum {
        OLD_OID,
        OLD_OWN_COLUMNS,
        OLD_FREE_INDEX_NAMES, /* statements that rename the heir's indexes and sequences */
        OLD_REVOKE,           /* statements that take from the heir the default privileges that the old table lacks */
};

int pg_hand_over_table(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(handover_done) Handover h = {s, t, a};
        _cleanup_free_ char *schema = sql_quote_name(t->sql.table->schema), *old_schema = sql_quote_name(a->old_schema),
                            *old_name = sql_quote_name(a->old_name);
        _cleanup_(PQclearp) PGresult *old = NULL;
        int r;

        r = pg_query_with(s->connection, old_table_sql, (const char *[]){a->old_schema, a->old_name, t->oid, NULL},
                          "look for a table", &old, error);
        if (r < 0 || PQntuples(old) == 0)
                return r;

        h.old_oid = xstrdup(PQgetvalue(old, 0, OLD_OID));
        h.old = (PgSubject){"pg_class", h.old_oid};
        h.heir = (PgSubject){"pg_class", t->oid};
        h.old_label = table_label(a->old_schema, a->old_name);
        h.heir_label = xstrdup(t->sql.table->label);
        h.heir_name = sql_quote_name(t->sql.table->name);

        buffer_printf(&h.renames, "ALTER TABLE %s RENAME TO " SPARE_NAME "; ", t->sql.name);
        if (!streq(schema, old_schema))
                buffer_printf(&h.renames,
                              "%sALTER TABLE %s.%s RENAME TO " SPARE_NAME "_too; ALTER TABLE %s." SPARE_NAME
                              "_too SET SCHEMA %s; ALTER TABLE %s." SPARE_NAME "_too RENAME TO %s",
                              PQgetvalue(old, 0, OLD_FREE_INDEX_NAMES), old_schema, old_name, old_schema, schema,
                              schema, h.heir_name);
        else
                buffer_printf(&h.renames, "ALTER TABLE %s.%s RENAME TO %s", schema, old_name, h.heir_name);
        if (streq(schema, old_schema) && a->old_is_live)
                buffer_printf(&h.renames, "; ALTER TABLE %s." SPARE_NAME " RENAME TO %s", schema, old_name);

        if (!PQgetisnull(old, 0, OLD_OWN_COLUMNS))
                sink_warn(&s->base, "%s has taken the name of %s, and lacks these of its columns: %s.", h.heir_label,
                          h.old_label, PQgetvalue(old, 0, OLD_OWN_COLUMNS));
        r = PQgetisnull(old, 0, OLD_REVOKE) ? 0 : pg_alter_run(s, t, error, "%s", PQgetvalue(old, 0, OLD_REVOKE));
        return r < 0 ? r : hand_over(&h, error);
}

static int list_readers(PgSink *s, const char *oid, char ***keys, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents d = {};
        int r = pg_dependents_read(s, &(PgSubject){"pg_class", oid}, DEPENDENT_VIEW | DEPENDENT_FUNCTION, NULL, &d,
                                   error);

        FOREACH_ARRAY(object, d.objects, d.n_objects)
                if (is_listed(object))
                        strv_add(keys, object->key);
        return r;
}

int pg_partition_warn_of_readers(PgSink *s, const PgTable *t, uint64_t id, Error *error) {
        _cleanup_free_ char *oid = xasprintf("%" PRIu64, id);
        _cleanup_(strv_freep) char **keys = NULL;
        int r = list_readers(s, oid, &keys, error);

        if (r >= 0 && keys) {
                _cleanup_free_ char *list = strv_join(keys, ", ");

                sink_warn(&s->base, "a partition has left table %s, but these still read it: %s.", t->sql.table->label,
                          list);
        }
        return r;
}

/* A row for each table that has given up the name $1. */
static const char former_holders_sql[] =
        "SELECT old.oid, nspname, old.relname, heir.relname FROM pg_class heir"
        " JOIN pg_namespace n ON n.oid = heir.relnamespace JOIN pg_class old ON old.relnamespace = n.oid"
        "  AND old.relname > (heir.relname || '_hde_')::name AND old.relname < (heir.relname || '_hde_:')::name"
        " WHERE heir.oid = $1::regclass AND old.relname ~ '_hde_[0-9]+$' AND old.relkind IN ('r', 'p')"
        " AND NOT old.relispartition";

enum {
        HOLDER_OID,
        HOLDER_SCHEMA,
        HOLDER_NAME,
        HOLDER_FORMER_NAME,
};

static int hand_over_readers(PgSink *s, const PGresult *holders, int row, Error *error) {
        const char *schema = PQgetvalue(holders, row, HOLDER_SCHEMA);
        _cleanup_(table_freep) Table *table =
                table_new(0, PG_DIALECT, schema, PQgetvalue(holders, row, HOLDER_FORMER_NAME));
        SinkTableSpec spec = {table};
        _cleanup_(pg_table_freep) PgTable *heir = pg_table_new(s, &spec);
        _cleanup_(strv_freep) char **keys = NULL, **moved = NULL;
        int r;

        r = list_readers(s, PQgetvalue(holders, row, HOLDER_OID), &keys, error);
        if (r < 0 || !keys)
                return r;

        heir->sql.partial = true;
        r = pg_table_load(s, heir, error);
        if (r > 0)
                r = pg_hand_over_table(s, heir,
                                       &(Alteration){ALTER_HAND_OVER_TABLE, &spec, schema,
                                                     PQgetvalue(holders, row, HOLDER_NAME), .objects = keys,
                                                     .ret_objects = &moved},
                                       error);
        pg_sink_forget_table(s, heir);
        return r;
}

int pg_hand_over_partition(PgSink *s, const char *name, Error *error) {
        _cleanup_(PQclearp) PGresult *holders = NULL;
        int r;

        r = pg_query_with(s->connection, former_holders_sql, (const char *[]){name, NULL}, "look for a table", &holders,
                          error);
        for (int row = 0; r >= 0 && row < PQntuples(holders); row++)
                r = hand_over_readers(s, holders, row, error);
        return MIN(r, 0);
}

/* Gives the heir what the old column lost when the source dropped it, in an earlier transaction. */
static int restore_removed_objects(const Handover *h, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents removed = {};
        int r = pg_removed_objects_read(h->sink, h->table->sql.name, h->heir.column, /* forget= */ true, &removed,
                                        error);

        for (size_t i = removed.n_objects; i > 0 && r >= 0; i--)
                if (removed.objects[i - 1].kind != DEPENDENT_PRIMARY_KEY || heir_is_key_column(h))
                        r = create_for_heir(h, &removed.objects[i - 1], /* is_optional= */ true, error);
        return r;
}

int pg_hand_over_column(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(handover_done)
                Handover h = {s, t, a, {"pg_class", t->oid, a->old_name}, {"pg_class", t->oid, a->name}};
        _cleanup_free_ char *old_name = sql_quote_name(a->old_name);
        int r;

        h.old_label = xasprintf("%s.%s", t->sql.table->label, a->old_name);
        h.heir_label = xasprintf("%s.%s", t->sql.table->label, a->name);
        h.heir_name = sql_quote_name(a->name);

        buffer_printf(&h.renames, "ALTER TABLE %s RENAME %s TO " SPARE_NAME "; ALTER TABLE %s RENAME %s TO %s",
                      t->sql.name, h.heir_name, t->sql.name, old_name, h.heir_name);
        if (a->old_is_live)
                buffer_printf(&h.renames, "; ALTER TABLE %s RENAME " SPARE_NAME " TO %s", t->sql.name, old_name);

        r = hand_over(&h, error);
        return r < 0 || a->old_is_live ? r : restore_removed_objects(&h, error);
}
