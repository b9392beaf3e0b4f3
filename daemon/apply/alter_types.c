#include "apply/alter_types.h"

#include "apply/alter_table.h"
#include "base/strv.h"
#include "change/table_types.h"

#define STAND_IN_SUFFIX "_hde_row"
#define ASIDE_SUFFIX "_hde_%" PRIu32
/* Added to the id of a type that no longer stands for one of the source's. A column that has such a type differs from
 * any definition, and so gets the new type. */
#define REPLACED (UINT64_C(1) << 48)

typedef struct TypeAlteration {
        Sink *sink;
        TableCheckpoints *checkpoints;
        Table *table;
        TypesScope scope;
        Buffer *report;
        const PrepServer *prep;
} TypeAlteration;

static bool is_stand_in(const UserType *type) {
        return type->kind == TYPE_COMPOSITE && type->table_id > 0;
}

static bool is_for_copy(TypesScope scope) {
        return scope >= TYPES_OF_PLANNED_COPY;
}

/* Whether TABLE is at least as recent as the definition that has named KNOWN. */
static bool may_rename(const Table *table, const UserType *known, TypesScope scope) {
        return scope >= TYPES_OF_DEFINITION && table->revision >= known->revision;
}

static bool lacks_labels(const UserType *known, const UserType *type) {
        return type->kind == TYPE_ENUM && type->n_parts > known->n_parts;
}

bool alter_types_lack_labels(const TableCheckpoints *checkpoints, const Table *table) {
        FOREACH_ARRAY(type, table->types, table->n_types) {
                const UserType *known = table_type_by_id(checkpoints_types(checkpoints), type->id);

                if (known && lacks_labels(known, type))
                        return true;
        }
        return false;
}

/* Whether a field has another type than before, which ALTER TYPE cannot do to a type that is in use. */
static bool has_retyped_part(const Table *types, const UserType *known, const Table *table, const UserType *type) {
        FOREACH_ARRAY(part, known->parts, type->kind == TYPE_ENUM || type->extension ? 0 : known->n_parts) {
                const TypePart *same = user_type_part_by_id(type, part->id);

                if (same && (!table_same_type(types, part->type, table, same->type) ||
                             !table_same_collation(types, part->collation, table, same->collation)))
                        return true;
        }
        return false;
}

/* Finds the type that has the name of TYPE at the destination, if that is another one. */
static UserType *find_holder(const Table *types, const UserType *type) {
        FOREACH_ARRAY(other, types->types, types->n_types)
                if (other->id != type->id && user_type_names_collide(other, type))
                        return other;
        return NULL;
}

bool alter_types_need_copy(const TableCheckpoints *checkpoints, const Table *table, TypesScope scope) {
        const Table *types = checkpoints_types(checkpoints);

        FOREACH_ARRAY(type, table->types, table->n_types) {
                const UserType *known = table_type_by_id(types, type->id), *holder = find_holder(types, type);

                if (known && (user_type_changes_values(known, type) || user_type_changes_values(type, known) ||
                              has_retyped_part(types, known, table, type)))
                        return true;
                if (!known && holder && type->id > 0 && !may_rename(table, holder, scope))
                        return true;
        }
        return false;
}

static bool has_other_names(const UserType *known, const UserType *type) {
        if (!is_stand_in(known) && !streq(known->name, type->name))
                return true;

        for (size_t i = 0; user_type_has_fields(type) && i < MIN(known->n_parts, type->n_parts); i++)
                if (!streq(known->parts[i].name, type->parts[i].name))
                        return true;
        return false;
}

/* Whether TYPE cannot exist beside a table of this name, because each table has a row type. */
static bool has_name_of_table(const UserType *type, const char *schema, const char *name) {
        if (type->kind == TYPE_ROW || !user_type_is_data_type(type) || !streq(type->schema, schema))
                return false;

        _cleanup_free_ char *bare = user_type_bare_name(type);
        return streq(bare, name);
}

/* Finds the type that has the name of TABLE at the destination, and has lost it at the source. */
static UserType *find_type_in_way(const TableCheckpoints *checkpoints, const PrepServer *prep, const Table *table) {
        const Table *types = checkpoints_types(checkpoints);

        FOREACH_ARRAY(known, types->types, types->n_types) {
                if (!has_name_of_table(known, table->schema, table->name))
                        continue;
                FOREACH_ARRAY(t, prep->tables, prep->n_tables)
                        if (table_type_by_name(t->table, known) && table_type_by_name(t->table, known)->id == known->id)
                                return NULL;
                return known;
        }
        return NULL;
}

/* Finds the table that has the name of TYPE at the destination, and has lost it at the source. */
static TableCheckpoint *find_table_in_way(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                                          const UserType *type) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));) {
                if (!has_name_of_table(type, entry->table->schema, table_checkpoint_place(entry)))
                        continue;

                const PrepTable *t = prep_table(prep, entry->id);
                const SendRule *send = t ? rule_send_to(&t->rule, sink->spec.destination) : NULL;
                bool keeps_name = send && (entry->state == TABLE_COPYING ||
                                           has_name_of_table(type, send->as_schema ?: t->table->schema,
                                                             send->as_name ?: t->table->name));
                return keeps_name ? NULL : entry;
        }
        return NULL;
}

bool alter_types_are_outdated(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                              const Table *table) {
        FOREACH_ARRAY(type, table->types, table->n_types) {
                const UserType *known = table_type_by_id(checkpoints_types(checkpoints), type->id);

                if ((known && has_other_names(known, type)) || find_table_in_way(sink, checkpoints, prep, type))
                        return true;
        }
        return find_type_in_way(checkpoints, prep, table) || alter_types_need_copy(checkpoints, table, TYPES_OF_CHANGE);
}

bool alter_types_were_replaced(const TableCheckpoint *entry) {
        FOREACH_ARRAY(type, entry->table->types, entry->table->n_types)
                if (type->id >= REPLACED)
                        return true;
        return false;
}

static bool type_is_current(const Table *types, const Table *table, const UserType *type, TypesScope scope) {
        const UserType *known = table_type_by_id(types, type->id);

        if (!known)
                return type->id == 0 && scope != TYPES_WITH_LABELS && !is_for_copy(scope);
        if (lacks_labels(known, type) && (scope == TYPES_WITH_LABELS || is_for_copy(scope)))
                return false;
        if (!may_rename(table, known, scope))
                return true;
        return !has_other_names(known, type) && !user_type_changes_values(known, type) &&
               !has_retyped_part(types, known, table, type);
}

bool alter_types_is_needed(const Sink *sink, const TableCheckpoints *checkpoints, const Table *table,
                           TypesScope scope) {
        FOREACH_ARRAY(type, table->types, sink_has(sink, SINK_USER_TYPES) ? table->n_types : 0)
                if (!type_is_current(checkpoints_types(checkpoints), table, type, scope))
                        return true;
        return false;
}

/* The new name may still be that of a later type of TABLE, so that one gets out of the way. */
static void take_name(Table *table, UserType *type, const UserType *known) {
        UserType *other = find_holder(table, known);

        if (other) {
                _cleanup_free_ char *suffix = xasprintf(ASIDE_SUFFIX, (uint32_t) other->id),
                                    *name = user_type_name_with(other, suffix);

                table_rename_type(table, other, other->schema, name);
        }
        table_rename_type(table, type, known->schema, known->name);
        type->kind = known->kind;
}

static int run_step(const TypeAlteration *e, AlterationKind kind, const UserType *type, const UserType *old,
                    const char *name, Error *error) {
        return e->sink->ops->ddl->alter(
                e->sink, &(Alteration){kind, &(SinkTableSpec){e->table}, .name = name, .type = type, .old_form = old},
                error);
}

static void report_step(const TypeAlteration *e, const UserType *type, const char *what, const char *name) {
        buffer_printf(e->report, "%s%s %s %s%s", e->report->size > 0 ? ", " : "", user_type_noun(type), type->name,
                      what, name);
}

/* Changes the id by which the tables' checkpoints know TYPE. */
static void renumber_in_tables(TableCheckpoints *checkpoints, const UserType *type, uint64_t id) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));)
                FOREACH_ARRAY(other, entry->table->types, entry->table->n_types)
                        if (other->id == type->id && (type->id > 0 || user_type_names_collide(other, type)))
                                other->id = id;
}

static void mark_replaced(TableCheckpoints *checkpoints, UserType *known) {
        uint64_t id = known->id + REPLACED;

        while (table_type_by_id(checkpoints_types(checkpoints), id))
                id += REPLACED;
        renumber_in_tables(checkpoints, known, id);
        known->id = id;
}

/* Frees the name of HOLDER. If the destination's type of that name already is SUCCESSOR, which may be NULL, it stays,
 * and HOLDER is forgotten. */
static int set_aside(const TypeAlteration *e, UserType *holder, const UserType *successor, Error *error) {
        Table *types = checkpoints_change_types(e->checkpoints);
        _cleanup_free_ char *name = NULL;
        int r;

        for (uint32_t number = (uint32_t) holder->id; !name || table_find_type(types, name); number++) {
                _cleanup_free_ char *suffix = xasprintf(ASIDE_SUFFIX, number);

                string_replace(&name, user_type_name_with(holder, suffix));
        }

        _cleanup_free_ char *bare = user_type_bare_name(&(UserType){.name = name});
        r = run_step(e, ALTER_SET_TYPE_ASIDE, successor, holder, bare, error);
        if (r < 0)
                return r;

        if (r > 0) {
                report_step(e, holder, "renamed to ", name);
                holder->is_aside = true;
                table_rename_type(types, holder, holder->schema, name);
                return 0;
        }
        if (holder->id < REPLACED)
                mark_replaced(e->checkpoints, holder);
        table_remove_type(types, holder);
        return 0;
}

static bool has_column_of(const Table *table, const UserType *type) {
        FOREACH_ARRAY(column, table->columns, table->n_columns)
                if (type ? !!user_type_match(type, column->type) : !!strchr(column->type, '.'))
                        return true;
        return false;
}

/* Whether a table uses TYPE at the destination although the list lacks it. A checkpoint does not know the ids of its
 * types after hdectl reattach, and release 0.1.0 stored only the names of the columns' own types. */
static bool is_used_unlisted(const TypeAlteration *e, const UserType *type) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(e->checkpoints, &i));)
                if (!entry->table->knows_collations &&
                    (has_column_of(entry->table, entry->id == e->table->id ? NULL : type) ||
                     table_type_by_name(entry->table, type)))
                        return true;
        return false;
}

/* The columns that have the unlisted type OLD differ from any definition from now on. */
static void mark_unlisted_replaced(TableCheckpoints *checkpoints, const UserType *old) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));) {
                Table *table = entry->table;
                UserType *own = table_type_by_name(table, old);

                if (own && own->id == 0)
                        own->id = old->id;
                else if (!own && has_column_of(table, old))
                        *ARRAY_ADD(table->types, table->n_types) = user_type_copy(old);
        }
}

/* Lists a type that is in use. Its form at the destination is not known. A copy replaces it if it means something else
 * than TYPE; otherwise it is taken for TYPE. */
static int take_over_unlisted(const TypeAlteration *e, const UserType *type, Error *error) {
        _cleanup_free_ char *suffix = xasprintf(ASIDE_SUFFIX, (uint32_t) type->id),
                            *name = user_type_name_with(type, suffix),
                            *bare = user_type_bare_name(&(UserType){.name = name});
        bool may_replace = is_for_copy(e->scope) && user_type_match(type, type->name) && type->kind != TYPE_OPAQUE;
        UserType old = *type;
        int r;

        old.id = 0;
        r = may_replace ? run_step(e, ALTER_SET_TYPE_ASIDE, type, &old, bare, error) : 0;
        if (r < 0)
                return r;

        Table *types = checkpoints_change_types(e->checkpoints);
        UserType *known = ARRAY_ADD(types->types, types->n_types);

        *known = user_type_copy(type);
        if (r == 0) {
                /* The labels are not known to be there yet. */
                if (type->kind == TYPE_ENUM)
                        user_type_clear_parts(known);
                renumber_in_tables(e->checkpoints, &old, type->id);
                return 0;
        }

        report_step(e, type, "renamed to ", name);
        known->id += REPLACED;
        known->is_aside = true;
        mark_unlisted_replaced(e->checkpoints, known);
        string_replace(&known->name, TAKE_PTR(name));
        return 0;
}

static void remember(const TypeAlteration *e, const UserType *type) {
        Table *types = checkpoints_change_types(e->checkpoints);
        UserType *known = table_type_by_id(types, type->id);
        uint64_t revision = e->scope >= TYPES_OF_DEFINITION ? e->table->revision : 0;

        if (known) {
                table_rename_type(types, known, type->schema, type->name);
                revision = MAX(revision, known->revision);
                user_type_done(known);
        } else
                known = ARRAY_ADD(types->types, types->n_types);

        *known = user_type_copy(type);
        known->revision = revision;
}

/* Returns 1 if the destination's table can give TYPE. Otherwise makes TYPE a composite, which has yet to be created. */
static int choose_row_type(const TypeAlteration *e, UserType *type, Error *error) {
        UserType *known = table_type_by_id(checkpoints_types(e->checkpoints), type->id);
        int r;

        /* The table is renamed, and its columns are, by its own definitions. */
        if (known && known->kind == TYPE_ROW && !user_type_changes_values(known, type))
                return 1;

        r = known && is_stand_in(known) ? 0 : run_step(e, ALTER_TYPE, type, NULL, NULL, error);
        if (r != 0)
                return r;

        if (known && known->kind == TYPE_ROW)
                mark_replaced(e->checkpoints, known);

        _cleanup_free_ char *name = user_type_name_with(type, STAND_IN_SUFFIX);
        table_rename_type(e->table, type, type->schema, name);
        type->kind = TYPE_COMPOSITE;
        return 0;
}

/* Frees the name that TYPE is to have, and gives up its present form if that cannot be altered. */
static int make_room(const TypeAlteration *e, const UserType *type, Error *error) {
        const Table *types = checkpoints_types(e->checkpoints);
        UserType *known = table_type_by_id(types, type->id), *holder;

        if (known && has_retyped_part(types, known, e->table, type))
                mark_replaced(e->checkpoints, TAKE_PTR(known));

        TableCheckpoint *entry = find_table_in_way(e->sink, e->checkpoints, e->prep, type);
        if (entry) {
                _cleanup_(buffer_done) Buffer unused = {};
                Table place = {.schema = entry->table->schema, .name = (char *) table_checkpoint_place(entry)};
                int r = alter_table_free_name(e->sink, e->checkpoints, e->prep, 0, &place, &unused, error);

                if (r < 0)
                        return r;
                report_step(e, type, "has the name of the table that is now ", entry->substitute_name);
        }

        holder = find_holder(types, type);
        return holder ? set_aside(e, holder, known || type->kind == TYPE_MULTIRANGE ? NULL : type, error) : 0;
}

static bool loses_field(const UserType *known, const UserType *type) {
        FOREACH_ARRAY(field, known->parts, known->kind == TYPE_COMPOSITE ? known->n_parts : 0)
                if (!user_type_part_by_id(type, field->id))
                        return true;
        return false;
}

/* Returns the label of a table that uses TYPE and keeps rows which the source may lack, or NULL. */
static const char *find_archive(const TypeAlteration *e, const UserType *type) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(e->checkpoints, &i));) {
                const PrepTable *t = prep_table_or_dropped(e->prep, entry->id);
                bool is_erased =
                        entry->state == TABLE_TO_COPY || (entry->state == TABLE_COPYING && entry->ranges->may_replace);

                if (t && (t->rule.insert_only || !e->sink->spec.destination->copy) && !is_erased &&
                    table_type_by_id(entry->table, type->id))
                        return entry->table->label;
        }
        return NULL;
}

/* A field cannot be dropped while a generated column reads it. The source has dropped such a column first, but the
 * destination's tables are altered after their types. So the columns that are gone stop being computed now. */
static int relax_dropped_derived(const TypeAlteration *e, const UserType *type, Error *error) {
        size_t i = 0;
        int r = 0;

        for (const TableCheckpoint *entry; r >= 0 && (entry = checkpoints_next(e->checkpoints, &i));) {
                if (entry->table->n_derived == 0 || !table_type_by_id(entry->table, type->id))
                        continue;

                const PrepTable *t = prep_table(e->prep, entry->id);
                _cleanup_(table_freep) Table *there = table_copy(entry->table);

                table_rename(there, entry->table->schema, table_checkpoint_place(entry));
                FOREACH_ARRAY(old, there->derived, there->n_derived) {
                        const DerivedColumn *new = t ? table_derived_by_id(t->table, old->id) : NULL;
                        Alteration relax = {ALTER_RELAX_COLUMN, &(SinkTableSpec){there}, .name = old->name};

                        /* A child's column follows its parent's. */
                        if (r >= 0 && entry->n_parents == 0 && (!new || new->version != old->version))
                                r = e->sink->ops->ddl->alter(e->sink, &relax, error);
                }
        }
        return r;
}

static int follow_type(const TypeAlteration *e, UserType *type, Error *error) {
        const UserType *known;
        int r;

        if (type->id == 0)
                return type->kind == TYPE_ROW ? 0 : run_step(e, ALTER_TYPE, type, type, NULL, error);

        r = type->kind == TYPE_ROW ? choose_row_type(e, type, error) : make_room(e, type, error);
        if (r == 0 && is_stand_in(type))
                r = make_room(e, type, error);
        if (r != 0) {
                if (r > 0)
                        remember(e, type);
                return r;
        }

        /* A range is created together with its multirange. */
        FOREACH_ARRAY(other, e->table->types, e->table->n_types)
                if (r >= 0 && other->kind == TYPE_MULTIRANGE && streq(other->parts[0].type, type->name) &&
                    !table_type_by_id(checkpoints_types(e->checkpoints), type->id))
                        r = make_room(e, other, error);
        if (r < 0)
                return r;

        known = table_type_by_id(checkpoints_types(e->checkpoints), type->id);
        bool drops = known && loses_field(known, type);
        r = drops ? relax_dropped_derived(e, type, error) : 0;
        if (r >= 0)
                r = run_step(e, ALTER_TYPE, type, known, drops ? find_archive(e, type) : NULL, error);
        if (r < 0)
                return r;

        if (r > 0 && known && !streq(known->name, type->name))
                report_step(e, known, "renamed to ", type->name);
        else if (r > 0 && known)
                report_step(e, known, "altered", "");
        remember(e, type);
        return 0;
}

static bool is_made_of_row_type(const Table *table, const UserType *type, const bool *earlier) {
        FOREACH_ARRAY(part, type->parts, type->n_parts) {
                const UserType *inner = table_find_type(table, part->type);

                if (inner && earlier[inner - table->types])
                        return true;
        }
        return type->kind == TYPE_ROW;
}

int alter_types(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep, Table *table, TypesScope scope,
                Buffer *report, Error *error) {
        _cleanup_free_ bool *is_left = xnew0(bool, table->n_types);
        TypeAlteration e = {sink, checkpoints, table, scope, report, prep};
        UserType *in_way = scope != TYPES_WITH_LABELS ? find_type_in_way(checkpoints, prep, table) : NULL;
        int r;

        r = in_way ? set_aside(&e, in_way, NULL, error) : 0;
        if (r < 0)
                return r;

        FOREACH_ARRAY(type, table->types, sink_has(sink, SINK_USER_TYPES) ? table->n_types : 0) {
                const Table *types = checkpoints_types(checkpoints);

                is_left[type - table->types] =
                        scope == TYPES_OF_PLANNED_COPY && is_made_of_row_type(table, type, is_left);
                if (is_left[type - table->types])
                        continue;

                bool is_unlisted = type->id > 0 && type->kind != TYPE_ROW && !table_type_by_id(types, type->id) &&
                                   !table_type_by_name(types, type) && is_used_unlisted(&e, type);
                r = is_unlisted ? take_over_unlisted(&e, type, error) : 0;
                if (r < 0)
                        return r;

                types = checkpoints_types(checkpoints);
                const UserType *known = table_type_by_id(types, type->id);
                bool is_current = type_is_current(types, table, type, scope) && !(is_unlisted && is_for_copy(scope));

                if (known && (is_current || !may_rename(table, known, scope)))
                        take_name(table, type, known);
                r = is_current ? 0 : follow_type(&e, type, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static bool is_needed_by_a_table(const TableCheckpoints *checkpoints, const UserType *type) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));)
                if (table_type_by_id(entry->table, type->id))
                        return true;
        return false;
}

int alter_types_drop_replaced(Sink *sink, TableCheckpoints *checkpoints, const Table *table, Error *error) {
        TypeAlteration e = {sink, checkpoints, (Table *) table};

        for (size_t i = checkpoints_types(checkpoints)->n_types; i-- > 0;) {
                UserType *known = &checkpoints_types(checkpoints)->types[i];
                int r;

                if (!known->is_aside || is_needed_by_a_table(checkpoints, known))
                        continue;

                r = run_step(&e, ALTER_DROP_TYPE, NULL, known, NULL, error);
                if (r < 0)
                        return r;
                table_remove_type(checkpoints_change_types(checkpoints), known);
        }
        return 0;
}
