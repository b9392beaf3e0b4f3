#include "apply/former_names.h"

#include <strings.h>

#include "base/clock.h"
#include "base/strv.h"

/* If a name was out of use for this long, then the renaming was meant to last, and was no part of a swap. */
#define SWAP_USEC_MAX (USEC_PER_SEC * 24 * 60 * 60)

bool names_are_same(const Sink *sink, const char *a, const char *b) {
        return sink_has(sink, SINK_IGNORES_CASE) ? strcasecmp(a, b) == 0 : streq(a, b);
}

/* Whether the table has the name at the destination that it has in the prep file, and so is going to keep it. */
static bool has_final_name(const Sink *sink, const PrepServer *prep, const TableCheckpoint *entry) {
        const PrepTable *t = prep_table(prep, entry->id);
        const SendRule *send = t ? rule_send_to(&t->rule, sink->spec.destination) : NULL;

        return send && !entry->substitute_name && streq(send->as_name ?: t->table->name, entry->table->name) &&
               streq(send->as_schema ?: t->table->schema, entry->table->schema);
}

TableCheckpoint *names_find_holder(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                                   uint64_t id, const Table *table) {
        TableCheckpoint *holder = checkpoints_find_place(checkpoints, id, table);
        size_t i = 0;

        if (holder || !sink_has(sink, SINK_IGNORES_CASE))
                return holder;

        /* The sink refuses two tables whose names differ only in case, if both are to stay. A table with an origin
         * stays for the other servers. */
        while ((holder = checkpoints_next(checkpoints, &i)))
                if (holder->id != id && names_are_same(sink, table_checkpoint_place(holder), table->name) &&
                    names_are_same(sink, holder->table->schema, table->schema) && !has_final_name(sink, prep, holder) &&
                    !table_column_by_id(holder->table, 0))
                        break;
        return holder;
}

static void forget_name(TableCheckpoint *entry, FormerName *name) {
        FormerName *end = entry->former_names + --entry->n_former_names;

        former_name_done(name);
        memmove(name, name + 1, (size_t) (end - name) * sizeof *name);
}

/* Takes ownership of NAME. It is not kept if nothing depends on its holder. */
static int note_name(Sink *sink, TableCheckpoint *entry, const SinkTableSpec *spec, FormerName name, Error *error) {
        int r = sink->ops->ddl->alter(sink,
                                      &(Alteration){ALTER_LIST_DEPENDENTS, spec, .old_name = name.name,
                                                    .name = name.column, .ret_objects = &name.objects},
                                      error);

        if (r >= 0 && name.objects)
                *ARRAY_ADD(entry->former_names, entry->n_former_names) = name;
        else
                former_name_done(&name);
        return r;
}

int former_name_note_table(Sink *sink, const PrepServer *prep, TableCheckpoint *entry, const SinkTableSpec *spec,
                           Error *error) {
        if (!sink_has(sink, SINK_TABLES) || entry->substitute_name)
                return 0;

        return note_name(
                sink, entry, spec,
                (FormerName){xstrdup(entry->table->schema), xstrdup(entry->table->name), .lost_usec = prep->time_usec},
                error);
}

static bool is_substitute_name(const char *name) {
        size_t size = strlen(name), stem = size;

        while (stem > 0 && name[stem - 1] >= '0' && name[stem - 1] <= '9')
                stem--;
        return stem < size && stem >= strlen("_hde_") && startswith(name + stem - strlen("_hde_"), "_hde_");
}

int former_name_note_column(Sink *sink, const PrepServer *prep, TableCheckpoint *entry, const SinkTableSpec *spec,
                            const char *old_name, const char *name, Error *error) {
        FOREACH_ARRAY(former, entry->former_names, entry->n_former_names)
                if (streq_ptr(former->column, old_name))
                        string_replace(&former->column, xstrdup(name));

        if (!sink_has(sink, SINK_TABLES) || is_substitute_name(old_name))
                return 0;
        return note_name(sink, entry, spec,
                         (FormerName){.name = xstrdup(old_name), .column = xstrdup(name), .lost_usec = prep->time_usec},
                         error);
}

static void remove_objects(FormerName *name, char *const *objects) {
        _cleanup_(strv_freep) char **all = TAKE_PTR(name->objects);

        STRV_FOREACH(object, all)
                if (!strv_contains(objects, *object))
                        strv_add(&name->objects, *object);
}

/* Runs the step A for the objects of NAME. HEIR is the entry of the table that has the name now, or its column. */
static int hand_over(Sink *sink, const PrepServer *prep, const FormerName *name, TableCheckpoint *heir, Alteration a,
                     char ***moved, Error *error) {
        const PrepTable *prepared = prep_table_or_dropped(prep, heir->id);
        _cleanup_(strv_freep) char **objects = NULL;
        int r;

        if (!name->objects)
                return 0;
        if (a.old_is_live && prepared && prepared->table->revision > name->lost_usec + SWAP_USEC_MAX) {
                _cleanup_free_ char *list = strv_join(name->objects, ", ");

                sink_warn(sink,
                          "%s%s%s is not what had that name more than a day ago. That is now called %s, and these stay "
                          "with it: %s.",
                          heir->table->label, a.name ? "." : "", a.name ?: "", a.old_name, list);
                return 1;
        }

        a.objects = name->objects;
        a.ret_objects = &objects;
        r = sink->ops->ddl->alter(sink, &a, error);
        if (r < 0)
                return r;

        /* A view that used both has been dealt with for both, and must not be handed back. */
        FOREACH_ARRAY(other, heir->former_names, heir->n_former_names)
                if (other != name && streq_ptr(other->column, a.name))
                        remove_objects(other, objects);
        STRV_FOREACH(object, objects)
                if (!strv_contains(*moved, *object))
                        strv_add(moved, *object);
        return 0;
}

static const char *find_column_named(const Sink *sink, const Table *table, bool whole, const char *name) {
        FOREACH_ARRAY(column, table->columns, table->n_columns)
                if (names_are_same(sink, column->name, name))
                        return column->name;
        FOREACH_ARRAY(column, table->derived, whole ? table->n_derived : 0)
                if (names_are_same(sink, column->name, name))
                        return column->name;
        return NULL;
}

/* The source's own generated columns are no objects of the destination. The next whole definition deals with them. */
static void remove_generated_columns(FormerName *name, const Table *table) {
        FOREACH_ARRAY(column, table->derived, table->n_derived) {
                _cleanup_free_ char *key = xasprintf(SINK_GENERATED_COLUMN_KEY "%s", column->name);

                remove_objects(name, (char *[]){key, NULL});
        }
}

/* Whether the column that had NAME has taken the name of another in turn. */
static bool has_swapped(const TableCheckpoint *entry, const FormerName *name) {
        FOREACH_ARRAY(other, entry->former_names, entry->n_former_names)
                if (other->column && streq(other->name, name->column))
                        return true;
        return false;
}

int former_names_pass_to_columns(Sink *sink, const PrepServer *prep, TableCheckpoint *entry, const SinkTableSpec *spec,
                                 bool whole, char ***moved, Error *error) {
        _cleanup_free_ bool *is_settled = xnew0(bool, entry->n_former_names);

        for (size_t i = 0; i < entry->n_former_names; i++) {
                FormerName *name = &entry->former_names[i];
                const char *heir = name->column ? find_column_named(sink, spec->table, whole, name->name) : NULL;
                int r = 0;

                if (!heir)
                        continue;
                if (!whole)
                        remove_generated_columns(name, entry->table);

                bool is_live = !strv_contains(entry->dropped_columns, name->column),
                     is_back = streq(heir, name->column);
                if (!is_back && !(is_live && name->is_passed))
                        r = hand_over(sink, prep, name, entry,
                                      (Alteration){ALTER_HAND_OVER_COLUMN, spec, .old_name = name->column, .name = heir,
                                                   .old_is_live = is_live},
                                      moved, error);
                if (r < 0)
                        return r;

                name->is_passed = true;
                is_settled[i] = r > 0 || is_back || !is_live || has_swapped(entry, name);
        }

        for (size_t i = entry->n_former_names; i > 0; i--)
                if (is_settled[i - 1])
                        forget_name(entry, &entry->former_names[i - 1]);
        return 0;
}

static TableCheckpoint *find_heir(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                                  const FormerName *name) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));)
                if (names_are_same(sink, entry->table->name, name->name) &&
                    names_are_same(sink, entry->table->schema, name->schema) && has_final_name(sink, prep, entry) &&
                    (table_state_gets_changes(entry->state) ||
                     (entry->state == TABLE_COPYING && entry->ranges->is_complete)))
                        return entry;
        return NULL;
}

bool former_names_find_takeover(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                                NameTakeover *ret) {
        size_t i = 0;

        for (TableCheckpoint *old; (old = checkpoints_next(checkpoints, &i));)
                FOREACH_ARRAY(name, old->former_names, old->n_former_names) {
                        TableCheckpoint *heir = name->column ? NULL : find_heir(sink, checkpoints, prep, name);

                        if (heir) {
                                *ret = (NameTakeover){old, heir, name};
                                return true;
                        }
                }
        return false;
}

int former_name_pass_to_table(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep,
                              const NameTakeover *takeover, char ***moved, Error *error) {
        TableCheckpoint *old = checkpoints_change(checkpoints, takeover->old->id), *heir = takeover->heir;
        int r = 0;

        if (old != heir)
                r = hand_over(sink, prep, takeover->name, heir,
                              (Alteration){ALTER_HAND_OVER_TABLE, &(SinkTableSpec){heir->table}, old->table->schema,
                                           table_checkpoint_place(old), .old_is_live = prep_table(prep, old->id)},
                              moved, error);
        if (r >= 0)
                forget_name(old, takeover->name);
        return MIN(r, 0);
}
