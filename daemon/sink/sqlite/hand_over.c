/* Gives the file's own views, indexes, triggers, foreign keys and generated columns on one table or column to another
 * that has taken its name.
 *
 * SQLite keeps only the text of each object, and rewrites the names in it when it renames something. So the old table
 * or column gets a marker for a name, inside a savepoint. The texts that then contain the marker are those that use
 * it, and they show where. */

#include "base/strv.h"
#include "sink/sqlite/definition.h"
#include "sink/sqlite/driver.h"

#define DOING "look for dependent objects"
#define OLD_MARKER "\"hde_old_name\""
#define HEIR_MARKER "\"hde_new_name\""
/* An index on a dropped column has this before its columns, in place of the word UNIQUE. */
#define WAS_UNIQUE "/* hde: was UNIQUE */"
/* Not SINK_GENERATED_COLUMN_KEY, because hde makes none of the source's generated columns in a file. */
#define GENERATED_KEY "generated column %s"
#define PLAIN_INDEX "CREATE INDEX "
#define UNIQUE_INDEX "CREATE UNIQUE INDEX "

typedef struct FileObject {
        char *type, *name, *key;
        char *sql; /* with markers */
} FileObject;

typedef struct FileObjects {
        FileObject *objects;
        size_t n_objects;
} FileObjects;

static void file_objects_done(FileObjects *l) {
        FOREACH_ARRAY(object, l->objects, l->n_objects) {
                free(object->type);
                free(object->name);
                free(object->key);
                free(object->sql);
        }
        free(l->objects);
}

/* Reads the objects whose text contains TEXT, except for the table OWN itself. */
static int read_objects(SqliteSink *s, const char *own, const char *text, FileObjects *l, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *row = NULL;
        int r;

        r = sqlite_query(
                s,
                "SELECT type, name, sql FROM sqlite_schema WHERE instr(sql, $1)"
                " AND NOT (type = 'table' AND (name = $2 OR NOT instr(upper(sql), 'REFERENCES'))) ORDER BY rowid",
                (const char *[]){text, own, NULL}, DOING, &row, error);
        while (r >= 0 && (r = sqlite_step(s, row, DOING, error)) > 0) {
                const char *type = sqlite_text(row, 0), *name = sqlite_text(row, 1);

                /* A mirror's index follows the source's, and not a name. */
                r = streq(type, "index") ? sqlite_is_mirrored(s, name, error) : 0;
                if (r != 0)
                        continue;

                *ARRAY_ADD(l->objects, l->n_objects) =
                        (FileObject){xstrdup(type), xstrdup(name),
                                     xasprintf("%s %s", streq(type, "table") ? "the foreign keys of" : type, name),
                                     xstrdup(sqlite_text(row, 2))};
        }
        return r;
}

int sqlite_run_unchecked(SqliteSink *s, const char *sql, const char *doing, Error *error) {
        int r;

        s->has_unchecked_views = true;
        (void) sqlite3_db_config(s->db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, (int *) NULL);
        r = sqlite_run(s, sql, doing, error);
        (void) sqlite3_db_config(s->db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 0, (int *) NULL);
        return r;
}

/* SQLite checks all views and triggers whenever it renames a table. */
int sqlite_check_views(SqliteSink *s, Error *error) {
        int r;

        if (!s->has_unchecked_views)
                return 0;

        s->has_unchecked_views = false;
        r = sqlite_run(s,
                       "SAVEPOINT checking; CREATE TABLE " SQLITE_SPARE_TABLE " (x); ALTER TABLE " SQLITE_SPARE_TABLE
                       " RENAME TO " OLD_MARKER "; ROLLBACK TO checking; RELEASE checking",
                       "follow a schema change", error);
        if (r == -EINVAL && error) {
                error->code = MSG_DESTINATION_TABLE;
                error_hint(error, "Nothing was changed. Drop that view or trigger there, start the sender again, and "
                                  "then make it anew to fit.");
        }
        return r;
}

/* Reads the objects that have the old marker after RENAMES, which are undone. */
static int probe_objects(SqliteSink *s, const char *renames, const char *own, FileObjects *l, Error *error) {
        bool had_unchecked_views = s->has_unchecked_views;
        int r;

        r = sqlite_run(s, "SAVEPOINT probing", DOING, error);
        if (r >= 0)
                r = sqlite_run_unchecked(s, renames, DOING, error);
        if (r >= 0)
                r = read_objects(s, own, OLD_MARKER, l, error);
        s->has_unchecked_views = had_unchecked_views;
        return r < 0 ? r : sqlite_run(s, "ROLLBACK TO probing; RELEASE probing", DOING, error);
}

/* Parses T's definition into D, and gives its generated columns that read COLUMN. */
static int read_generated_columns(SqliteSink *s, const SqliteTable *t, const char *column, SqliteDefinition *d,
                                  char ***ret, Error *error) {
        _cleanup_free_ char *sql = NULL;
        int r = sqlite_definition_read(s, t, &sql, error);

        if (r < 0)
                return r;
        sqlite_definition_parse(d, sql);
        *ret = sqlite_definition_readers(d, column);
        return 0;
}

static int list_generated_columns(SqliteSink *s, const SqliteTable *t, const char *column, char ***keys, Error *error) {
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        _cleanup_(strv_freep) char **readers = NULL;
        int r = read_generated_columns(s, t, column, &d, &readers, error);

        STRV_FOREACH(reader, readers) {
                _cleanup_free_ char *key = xasprintf(GENERATED_KEY, *reader);

                strv_add(keys, key);
        }
        return r;
}

/* The renaming has just put the new name, in quotes, into every object that uses it. */
int sqlite_list_dependents(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(a->name ?: t->name);
        _cleanup_(file_objects_done) FileObjects l = {};
        int r = read_objects(s, t->name, name, &l, error);

        FOREACH_ARRAY(object, l.objects, l.n_objects)
                strv_add(a->ret_objects, object->key);

        /* The table's own constraints and columns cannot be handed over, but the operator must hear of that. */
        if (!a->name)
                strv_add(a->ret_objects, "its definition");
        return r < 0 || !a->name ? r : list_generated_columns(s, t, a->name, a->ret_objects, error);
}

static char *replace_markers(const char *sql, const char *for_old, const char *for_heir) {
        Buffer b = {};

        while (*sql) {
                const char *after_old = startswith(sql, OLD_MARKER), *after_heir = startswith(sql, HEIR_MARKER);

                if (after_old || after_heir)
                        buffer_puts(&b, after_old ? for_old : for_heir);
                else
                        buffer_putc(&b, *sql);
                sql = after_old ?: after_heir ?: sql + 1;
        }
        return buffer_take_string(&b);
}

static int recreate_table(SqliteSink *s, const FileObject *object, const char *sql, Error *error) {
        _cleanup_(table_freep) Table *table = table_new(0, "", "public", object->name);
        _cleanup_(sqlite_table_freep) SqliteTable *t = sqlite_table_new(s, &(SinkTableSpec){table});

        return sqlite_rebuild(s, t, sqlite_definition_skip_head(sql), NULL, error);
}

/* Returns 1, or 0 if the index stays where it is because the heir lacks one of its columns. */
static int recreate_index(SqliteSink *s, const FileObject *object, const char *sql, const char *doing, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(object->name);
        _cleanup_free_ char *both = xasprintf("SAVEPOINT moving; DROP INDEX %s; %s\n; RELEASE moving", name, sql);
        _cleanup_(error_done) Error failure = {};
        int r, takes_strings = 0;

        /* SQLite would otherwise take the quoted name of a missing column for a string. */
        (void) sqlite3_db_config(s->db, SQLITE_DBCONFIG_DQS_DDL, -1, &takes_strings);
        (void) sqlite3_db_config(s->db, SQLITE_DBCONFIG_DQS_DDL, 0, (int *) NULL);
        r = sqlite_run(s, both, doing, &failure);
        bool lacks_column = r == -EINVAL && startswith(sqlite3_errmsg(s->db), "no such column");
        (void) sqlite3_db_config(s->db, SQLITE_DBCONFIG_DQS_DDL, takes_strings, (int *) NULL);
        if (r >= 0)
                return 1;
        if (!lacks_column) {
                error_move(error, &failure);
                return r;
        }

        sink_warn(&s->base, "%s stays with the old table. %s", object->key, failure.message);
        return sqlite_run(s, "ROLLBACK TO moving; RELEASE moving", doing, error);
}

/* The triggers of a view are dropped with it. */
static int recreate_view_or_trigger(SqliteSink *s, const FileObject *object, const char *sql, const char *doing,
                                    Error *error) {
        _cleanup_free_ char *name = sql_quote_name(object->name);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *trigger = NULL;
        _cleanup_(buffer_done) Buffer all = {};
        int r = 0;

        buffer_printf(&all, "DROP %s %s; %s\n", object->type, name, sql);
        if (streq(object->type, "view"))
                r = sqlite_query(
                        s, "SELECT sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE",
                        (const char *[]){object->name, NULL}, DOING, &trigger, error);
        while (trigger && (r = sqlite_step(s, trigger, DOING, error)) > 0)
                buffer_printf(&all, "; %s\n", sqlite_text(trigger, 0));

        s->has_unchecked_views = true;
        return r < 0 ? r : sqlite_run(s, buffer_string(&all), doing, error);
}

/* Replaces OBJECT by SQL. Returns whether it has. */
static int recreate_object(SqliteSink *s, const FileObject *object, const char *sql, Error *error) {
        _cleanup_free_ char *doing = xasprintf("make %s again after a schema change", object->key);
        int r;

        if (streq(object->type, "index"))
                r = recreate_index(s, object, sql, doing, error);
        else {
                r = streq(object->type, "table") ? recreate_table(s, object, sql, error)
                                                 : recreate_view_or_trigger(s, object, sql, doing, error);
                r = r < 0 ? r : 1;
        }
        if (r == -EINVAL && error) {
                error->code = MSG_DESTINATION_TABLE;
                error_hint(error,
                           "Nothing was changed. Drop %s there, start the sender again, and then make it anew to fit.",
                           object->key);
        }
        return r;
}

static void make_unique_again(char **sql) {
        const char *rest = startswith(*sql, PLAIN_INDEX), *note = rest ? strstr(rest, WAS_UNIQUE) : NULL;

        if (note)
                string_replace(sql,
                               xasprintf(UNIQUE_INDEX "%.*s%s", (int) (note - rest), rest, note + strlen(WAS_UNIQUE)));
}

/* HEIR and OLD are the quoted names. SQLite passes over a view that reads a broken one, so this goes on until mending
 * one view brings no further one to light. */
static int hand_over(SqliteSink *s, const Alteration *a, const char *renames, const char *own, const char *heir,
                     const char *old, Error *error) {
        _cleanup_(strv_freep) char **seen = NULL;
        size_t n_before;

        do {
                _cleanup_(file_objects_done) FileObjects l = {};
                int r = probe_objects(s, renames, own, &l, error);

                n_before = strv_length(seen);
                FOREACH_ARRAY(object, l.objects, l.n_objects) {
                        /* As at the source, a column that is only renamed keeps what constrains its values. */
                        bool stays = a->name && a->old_is_live &&
                                     (startswith(object->sql, UNIQUE_INDEX) || streq(object->type, "table"));

                        if (r < 0 || stays || !strv_contains(a->objects, object->key) ||
                            strv_contains(seen, object->key))
                                continue;

                        _cleanup_free_ char *sql = replace_markers(object->sql, heir, old);
                        if (a->name)
                                make_unique_again(&sql);
                        strv_add(&seen, object->key);
                        r = recreate_object(s, object, sql, error);
                        if (r > 0)
                                strv_add(a->ret_objects, object->key);
                }
                if (r < 0)
                        return r;
        } while (strv_length(seen) > n_before);
        return 0;
}

static int warn_of_constraints(SqliteSink *s, const SqliteTable *old, const SqliteTable *t, Error *error) {
        _cleanup_(strv_freep) char **constraints = NULL, **existing = NULL;
        int r;

        r = sqlite_read_constraints(s, old, &constraints, error);
        if (r >= 0)
                r = sqlite_read_constraints(s, t, &existing, error);
        STRV_FOREACH(constraint, constraints)
                if (!strv_contains(existing, *constraint))
                        sink_warn(&s->base, "%s has taken the name of %s, but does not get this of its definition: %s",
                                  t->name, old->name, *constraint);
        return r;
}

static int warn_of_columns(SqliteSink *s, const SqliteTable *old, const SqliteTable *t, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *row = NULL;
        int r;

        r = sqlite_query(
                s,
                "SELECT group_concat(name, ', ') FROM pragma_table_xinfo($1) WHERE name NOT GLOB '*_hde_[0-9]*'"
                " AND name COLLATE NOCASE NOT IN (SELECT name FROM pragma_table_xinfo($2))",
                (const char *[]){old->name, t->name, NULL}, DOING, &row, error);
        if (r >= 0)
                r = sqlite_step(s, row, DOING, error);
        if (r > 0 && sqlite_text(row, 0))
                sink_warn(&s->base, "%s has taken the name of %s, and lacks these of its columns: %s.", t->name,
                          old->name, sqlite_text(row, 0));
        return MIN(r, 0);
}

int sqlite_hand_over_table(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_(table_freep) Table *before = table_new(0, t->sql.table->dialect, a->old_schema, a->old_name);
        _cleanup_(sqlite_table_freep) SqliteTable *old = sqlite_table_new(s, &(SinkTableSpec){before});
        _cleanup_(buffer_done) Buffer renames = {};
        int r;

        r = sqlite_table_find(s, old, error);
        if (r <= 0)
                return r;

        buffer_printf(&renames, "ALTER TABLE %s RENAME TO " OLD_MARKER, old->sql.name);
        if (a->old_is_live)
                buffer_printf(&renames, "; ALTER TABLE %s RENAME TO " HEIR_MARKER, t->sql.name);

        r = warn_of_columns(s, old, t, error);
        if (r >= 0)
                r = warn_of_constraints(s, old, t, error);
        return r < 0 ? r : hand_over(s, a, buffer_string(&renames), "hde_old_name", t->sql.name, old->sql.name, error);
}

static int hand_over_generated_columns(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        _cleanup_(strv_freep) char **readers = NULL;
        int r = read_generated_columns(s, t, a->old_name, &d, &readers, error);
        bool changed = false;

        STRV_FOREACH(reader, readers) {
                _cleanup_free_ char *key = xasprintf(GENERATED_KEY, *reader);

                if (strv_contains(a->objects, key) &&
                    sqlite_definition_redirect(&d, *reader, a->old_name, a->name, /* swap= */ a->old_is_live)) {
                        strv_add(a->ret_objects, key);
                        changed = true;
                }
        }
        if (!changed)
                return r;

        _cleanup_free_ char *body = sqlite_definition_body(&d);
        return sqlite_rebuild(s, t, body, NULL, error);
}

int sqlite_hand_over_column(SqliteSink *s, const SqliteTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *old = sql_quote_name(a->old_name), *heir = sql_quote_name(a->name);
        _cleanup_(buffer_done) Buffer renames = {};

        buffer_printf(&renames, "ALTER TABLE %s RENAME %s TO " OLD_MARKER, t->sql.name, old);
        if (a->old_is_live)
                buffer_printf(&renames, "; ALTER TABLE %s RENAME %s TO " HEIR_MARKER, t->sql.name, heir);

        int r = hand_over(s, a, buffer_string(&renames), t->name, heir, old, error);
        return r < 0 ? r : hand_over_generated_columns(s, t, a, error);
}

static int make_index_plain(SqliteSink *s, const FileObject *index, const char *column, Error *error) {
        _cleanup_free_ char *unique = replace_markers(index->sql, column, column), *plain = NULL;
        const char *rest = unique + strlen(UNIQUE_INDEX), *columns = sqlite_definition_skip_head(rest);

        plain = xasprintf(PLAIN_INDEX "%.*s" WAS_UNIQUE "%s", (int) (columns - rest), rest, columns);
        sink_warn(&s->base, "%s is no longer unique, since the source has dropped column %s.", index->key, column);
        return recreate_object(s, index, plain, error);
}

int sqlite_retire_dependents(SqliteSink *s, const SqliteTable *t, const char *column, Error *error) {
        _cleanup_free_ char *name = sql_quote_name(column);
        _cleanup_free_ char *rename = xasprintf("ALTER TABLE %s RENAME %s TO " OLD_MARKER, t->sql.name, name);
        _cleanup_(file_objects_done) FileObjects l = {};
        _cleanup_(strv_freep) char **readers = NULL;
        int r = probe_objects(s, rename, t->name, &l, error);

        FOREACH_ARRAY(object, l.objects, l.n_objects)
                if (r >= 0 && startswith(object->sql, UNIQUE_INDEX))
                        r = make_index_plain(s, object, name, error);
                else if (!streq(object->type, "index"))
                        strv_add(&readers, object->key);
        if (r >= 0)
                r = list_generated_columns(s, t, column, &readers, error);

        STRV_FOREACH(reader, readers)
                sink_warn(&s->base, "column %s.%s gets no more values, but this uses it: %s.", t->name, column,
                          *reader);
        return r;
}
