/* Alters user types to follow the source. Each step first checks whether it is still needed, because the operator or
 * another server's sender may have taken it. */

#include "base/strv.h"
#include "sink/postgresql/ddl/dependents.h"
#include "sink/postgresql/ddl/types.h"

#define TEMPORARY_NAME "hde_renaming_%zu"

/* Writes what follows ALTER or DROP, for TYPE under NAME. */
static void put_object(Buffer *b, const UserType *type, const char *name) {
        if (type->kind == TYPE_FUNCTION) {
                buffer_puts(b, "FUNCTION ");
                pg_put_signature(b, name, type);
        } else
                buffer_printf(b, "%s %s", type->kind == TYPE_COLLATION ? "COLLATION" : "TYPE", name);
}

static int run_statements(PgSink *s, const PgTable *t, Buffer *sql, Error *error) {
        int r = sql->size > 0 ? pg_alter_run(s, t, error, "%s", buffer_string(sql) + strlen("; ")) : 0;

        return r < 0 ? r : sql->size > 0;
}

static void put_alter(Buffer *sql, const UserType *type, const char *name) {
        buffer_puts(sql, "; ALTER ");
        put_object(sql, type, name);
}

/* Gives OLD the schema and the name of TYPE. A type that does both moves under a name that no other type has. */
static int move_type(PgSink *s, const PgTable *t, const UserType *old, const UserType *type, Error *error) {
        _cleanup_free_ char *what = xasprintf("%s %s", user_type_noun(type), type->name),
                            *from = sql_quote_name(old->schema), *to = sql_quote_name(type->schema),
                            *name = xstrdup(old->name);
        const char *local = user_type_local_name(type);
        bool moves = !streq(from, to), renames = !streq(user_type_local_name(old), local);
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = moves ? pg_schema_create(s, type->schema, what, error) : 0;
        if (r < 0)
                return r;

        if (moves && type->extension) {
                buffer_puts(&sql, "; ALTER EXTENSION ");
                pg_put_name(&sql, type->extension);
                buffer_printf(&sql, " SET SCHEMA %s", to);
                moves = renames = false;
        }

        if (moves && renames) {
                put_alter(&sql, old, name);
                buffer_puts(&sql, " RENAME TO hde_moving");
                string_replace(&name, xasprintf("%s.hde_moving", from));
        }
        if (moves) {
                put_alter(&sql, old, name);
                buffer_printf(&sql, " SET SCHEMA %s", to);
                string_replace(&name, xasprintf("%s.hde_moving", to));
        }
        if (renames) {
                put_alter(&sql, old, name);
                buffer_printf(&sql, " RENAME TO %s", local);
        }

        /* A schema that hde has just created is rolled back before anyone reads the hint, so the hint mentions it. */
        r = run_statements(s, t, &sql, error);
        if (r == -EACCES && error && !streq(from, to))
                error_hint(error, "%s (Create schema %s first if it is missing.)", error->hint, to);
        return r;
}

/* Returns the name that a part of OLD has in TYPE, if that is another one. */
static const char *find_new_name(const TypePart *part, const UserType *type) {
        const TypePart *same = part && part->id > 0 ? user_type_part_by_id(type, part->id) : NULL;

        return same && !streq(same->name, part->name) ? same->name : NULL;
}

static void put_rename_part(Buffer *sql, const UserType *type, const char *from, const char *to) {
        char quote = type->kind == TYPE_ENUM ? '\'' : '"';

        put_alter(sql, type, type->name);
        buffer_puts(sql, type->kind == TYPE_ENUM ? " RENAME VALUE " : " RENAME ATTRIBUTE ");
        buffer_put_quoted(sql, from, quote);
        buffer_puts(sql, " TO ");
        buffer_put_quoted(sql, to, quote);
}

/* Parts may have swapped names, so one whose new name is still taken gets it in a second round. THERE is updated. */
static void put_rename_parts(Buffer *sql, UserType *there, const UserType *old, const UserType *type) {
        _cleanup_free_ const char **wanted = xnew0(const char *, there->n_parts);

        for (size_t i = 0; i < there->n_parts; i++)
                wanted[i] = find_new_name(user_type_part_by_name(old, there->parts[i].name), type);

        for (int round = 0; round < 2; round++)
                for (size_t i = 0; i < there->n_parts; i++) {
                        const TypePart *holder = wanted[i] ? user_type_part_by_name(there, wanted[i]) : NULL;

                        if (!wanted[i] || (holder && !wanted[holder - there->parts]))
                                continue;

                        char *name = holder ? xasprintf(TEMPORARY_NAME, i) : xstrdup(TAKE_PTR(wanted[i]));
                        put_rename_part(sql, type, there->parts[i].name, name);
                        string_replace(&there->parts[i].name, name);
                }
}

/* Whether THERE has all labels that OLD had, under their names in TYPE, and in that order. */
static bool has_renamed_labels(const UserType *there, const UserType *old, const UserType *type) {
        const TypePart *last = NULL;

        FOREACH_ARRAY(label, old->parts, old->n_parts) {
                const TypePart *found = user_type_part_by_name(there, find_new_name(label, type) ?: label->name);

                if (!found || (last && found < last))
                        return false;
                last = found;
        }
        return true;
}

static int alter_enum(PgSink *s, const PgTable *t, UserType *there, const UserType *old, const UserType *type,
                      Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};

        if (old && user_type_changes_values(old, type) && !has_renamed_labels(there, old, type))
                put_rename_parts(&sql, there, old, type);

        FOREACH_ARRAY(label, type->parts, type->n_parts) {
                if (user_type_part_by_name(there, label->name))
                        continue;

                put_alter(&sql, type, type->name);
                buffer_puts(&sql, " ADD VALUE IF NOT EXISTS ");
                pg_put_literal(&sql, label->name);
                if (label > type->parts || there->n_parts > 0) {
                        buffer_puts(&sql, label > type->parts ? " AFTER " : " BEFORE ");
                        pg_put_literal(&sql, label > type->parts ? label[-1].name : there->parts[0].name);
                }
        }
        return run_statements(s, t, &sql, error);
}

static int alter_composite(PgSink *s, const PgTable *t, UserType *there, const Alteration *a, Error *error) {
        const UserType *type = a->type, *old = a->old_form;
        _cleanup_(buffer_done) Buffer sql = {};

        FOREACH_ARRAY(field, old->parts, old->n_parts)
                if (!user_type_part_by_id(type, field->id)) {
                        put_alter(&sql, type, type->name);
                        buffer_puts(&sql, " DROP ATTRIBUTE ");
                        pg_put_name(&sql, field->name);
                        there->parts[field - old->parts].name[0] = 0;
                }

        put_rename_parts(&sql, there, old, type);

        FOREACH_ARRAY(field, type->parts, type->n_parts)
                if (!user_type_part_by_id(old, field->id)) {
                        put_alter(&sql, type, type->name);
                        buffer_puts(&sql, " ADD ATTRIBUTE ");
                        pg_put_name(&sql, field->name);
                        buffer_printf(&sql, " %s%s%s", field->type, field->collation ? " COLLATE " : "",
                                      field->collation ?: "");
                }
        if (!a->name || sql.size == 0)
                return run_statements(s, t, &sql, error);

        int r = sql_refuse_table(
                &t->sql, MSG_DESTINATION_TABLE, error,
                "needs type %s to lose a field, whose values would be gone from the rows that %s keeps", type->name,
                a->name);
        error_hint(error, "Save those values if you need them. Then run this there, and start the sender again: %s;",
                   buffer_string(&sql) + strlen("; "));
        return r;
}

static int follow_form(PgSink *s, const PgTable *t, UserType *there, const Alteration *a, Error *error) {
        const UserType *type = a->type, *old = a->old_form;
        bool fits = pg_type_means_the_same(there, type);

        if (type->kind == TYPE_ENUM && there->kind == TYPE_ENUM && (old || fits))
                return alter_enum(s, t, there, old, type, error);
        if (fits || (old && (old->id == 0 || user_type_same_form(old, type))))
                return 0;

        /* The old form's head may name types that have been renamed since. */
        if (old && user_type_heads_differ(there, old) && streq_ptr(there->definition, old->definition))
                return pg_function_create(s, t, a->spec->table, type, /* read_only= */ false, error);

        if (old && old->kind == type->kind && pg_type_means_the_same(there, old)) {
                if (type->kind == TYPE_COMPOSITE)
                        return alter_composite(s, t, there, a, error);
                if (type->kind == TYPE_FUNCTION)
                        return pg_function_create(s, t, a->spec->table, type, /* read_only= */ false, error);
        }
        return pg_type_refuse_other_meaning(t, there, type, error);
}

static int follow_type(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(user_type_done) UserType there = {};
        const UserType *type = a->type, *old = a->old_form;
        int r, moved = 0;

        r = pg_type_find(s, type, &there, error);
        if (type->kind == TYPE_ROW)
                return r <= 0 ? r : pg_type_means_the_same(&there, type);

        if (type->is_closed && r > 0)
                return pg_type_means_the_same(&there, type) ? 0 : pg_type_refuse_other_meaning(t, &there, type, error);

        if (r == 0 && old && !old->is_closed && !type->is_closed && !streq(old->name, type->name)) {
                r = pg_type_find(s, old, &there, error);
                if (r > 0)
                        r = moved = move_type(s, t, old, type, error);
        }
        /* A function is created with the first column that calls it, since an existing table may do without. */
        if (r == 0 && type->kind != TYPE_FUNCTION)
                return pg_type_create(s, t, a->spec->table, type, /* read_only= */ false, error);
        if (r > 0)
                r = follow_form(s, t, &there, a, error);
        return r != 0 ? r : moved;
}

/* Another server's sender may already have made the successor. A table's row type keeps the table's name. A
 * type of unknown form, which has no id, stays if it means the same as its successor. */
static int set_aside(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(user_type_done) UserType there = {};
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = pg_type_find(s, a->old_form, &there, error);
        if (r <= 0)
                return r;
        if (there.kind == TYPE_ROW || there.extension)
                return 0;
        if (a->type && (a->old_form->id > 0 ? user_type_same_form : pg_type_means_the_same)(&there, a->type))
                return 0;

        put_alter(&sql, a->old_form, a->old_form->name);
        buffer_puts(&sql, " RENAME TO ");
        pg_put_name(&sql, a->name);
        return run_statements(s, t, &sql, error);
}

static int drop_if_unused(PgSink *s, const PgTable *t, const UserType *type, Error *error) {
        _cleanup_(error_done) Error failure = {};
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        buffer_puts(&sql, "; DROP ");
        put_object(&sql, type, type->name);
        r = run_statements(s, t, &sql, &failure);
        if (r == -EIO || r == -EACCES)
                return 0;
        if (r < 0)
                error_move(error, &failure);
        return r;
}

int pg_type_alter(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        if (!streq(a->spec->table->dialect, PG_DIALECT))
                return 0;
        if (a->kind != ALTER_TYPE && a->old_form->is_closed)
                return 0;
        if (a->kind == ALTER_SET_TYPE_ASIDE)
                return set_aside(s, t, a, error);
        return a->kind == ALTER_DROP_TYPE ? drop_if_unused(s, t, a->old_form, error) : follow_type(s, t, a, error);
}

static char *replace_all(const char *text, const char *old, const char *new) {
        Buffer b = {};

        for (const char *found; (found = strstr(text, old)); text = found + strlen(old)) {
                buffer_put(&b, text, (size_t) (found - text));
                buffer_puts(&b, new);
        }
        buffer_puts(&b, text);
        return buffer_take_string(&b);
}

/* An object's constants of the OLD type may belong to another column, so they are changed only if they must be. */
static int create_dependent(PgSink *s, PgDependent *object, const char *old, const char *new, Error *error) {
        _cleanup_(error_done) Error failure = {};
        int r;

        r = pg_dependent_create(s, object, &failure);
        if (r == -EIO && strstr(object->create, old)) {
                error_done(&failure);
                string_replace(&object->create, replace_all(object->create, old, new));
                r = pg_dependent_create(s, object, &failure);
        }
        if (r == -EIO && object->kind == DEPENDENT_DEFAULT) {
                sink_warn(&s->base, "%s is dropped, since it does not fit the column's new type. It was: %s;",
                          object->label, object->create);
                return 0;
        }
        if (r < 0)
                error_move(error, &failure);
        return r;
}

int pg_column_replace_type(PgSink *s, const PgTable *t, const Column *column, const char *change, Error *error) {
        _cleanup_free_ char *old = replace_all(t->columns[0].type, "[]", ""),
                            *new = replace_all(column->type, "[]", "");
        PgDependentKind rebuilt = DEPENDENT_CONSTRAINT | DEPENDENT_INDEX | DEPENDENT_DEFAULT;
        _cleanup_(pg_dependents_done) PgDependents d = {};
        int r;

        r = pg_dependents_read(s, &(PgSubject){"pg_class", t->oid, column->name}, DEPENDENTS_IN_THE_WAY | rebuilt, NULL,
                               &d, error);
        FOREACH_ARRAY(object, d.objects, d.n_objects)
                if ((object->kind & rebuilt) && !object->is_indirect && !strstr(object->create ?: "", old)) {
                        object->drop = mfree(object->drop);
                        object->create = mfree(object->create);
                }

        if (r >= 0)
                r = pg_dependents_drop(s, &d, error);
        if (r >= 0)
                r = pg_column_change_type(s, t, column->name, change, error);
        for (size_t i = d.n_objects; i > 0 && r >= 0; i--)
                r = create_dependent(s, &d.objects[i - 1], old, new, error);
        return r;
}
