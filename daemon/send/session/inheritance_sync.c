#include "send/session/inheritance_sync.h"

#include "apply/alter_table.h"
#include "apply/former_names.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"
#include "change/table_types.h"

static bool is_linked(const TableCheckpoint *child, uint64_t parent) {
        FOREACH_ARRAY(id, child->parents, child->n_parents)
                if (*id == parent)
                        return true;
        return false;
}

static void forget_link(Session *s, TableCheckpoint *child, uint64_t parent) {
        size_t n_kept = 0;

        FOREACH_ARRAY(id, child->parents, child->n_parents)
                if (*id != parent)
                        child->parents[n_kept++] = *id;
        checkpoints_change(&s->checkpoints, child->id)->n_parents = n_kept;
}

/* Returns 0 if the destination refuses. */
static int alter_link(Session *s, AlterationKind kind, const TableCheckpoint *child, const TableCheckpoint *parent,
                      char ***ret_in_the_way, Error *error) {
        _cleanup_(table_freep) Table *table = table_copy(child->table);
        Sink *sink = s->applier.sink;
        int r = session_close_writers(s, error);

        table_rename(table, table->schema, table_checkpoint_place(child));
        /* The commit that follows also ends the transaction that a refusal has begun, and logs its warning. */
        s->checkpoints.dirty = true;
        return r < 0 ? r
                     : sink->ops->ddl->alter(sink,
                                             &(Alteration){kind, &(SinkTableSpec){table}, parent->table->schema,
                                                           table_checkpoint_place(parent),
                                                           .objects = parent->dropped_columns,
                                                           .ret_objects = ret_in_the_way},
                                             error);
}

static int remove_link(Session *s, TableCheckpoint *child, const TableCheckpoint *parent, Error *error) {
        int r = alter_link(s, ALTER_DISINHERIT, child, parent, NULL, error);

        if (r > 0)
                forget_link(s, child, parent->id);
        return r;
}

static bool has_derived(const Table *table, const char *name) {
        FOREACH_ARRAY(column, table->derived, table->n_derived)
                if (streq(column->name, name))
                        return true;
        return false;
}

/* A child has all of its parent's columns. It may have been copied, or altered, at another point in the stream. */
static bool columns_agree(const TableCheckpoint *child, const TableCheckpoint *parent) {
        FOREACH_ARRAY(column, parent->table->columns, parent->table->n_columns) {
                int i = table_find_column(child->table, column->name);

                if (i < 0 || !table_same_type(child->table, child->table->columns[i].type, parent->table, column->type))
                        return false;
        }
        FOREACH_ARRAY(column, parent->table->derived, parent->table->n_derived)
                if (!has_derived(child->table, column->name) && table_find_column(child->table, column->name) < 0)
                        return false;
        return true;
}

/* Parts ENTRY from its parents and children, and gives their ids. */
static int part_from_relatives(Session *s, TableCheckpoint *entry, uint64_t **ids, size_t *n_ids, Error *error) {
        size_t i = 0;

        for (TableCheckpoint *other; (other = checkpoints_next(&s->checkpoints, &i));) {
                int r = is_linked(other, entry->id)   ? remove_link(s, other, entry, error)
                        : is_linked(entry, other->id) ? remove_link(s, entry, other, error)
                                                      : 0;

                if (r < 0)
                        return r;
                if (r > 0)
                        *ARRAY_ADD(*ids, *n_ids) = other->id;
        }
        return 0;
}

static bool is_name_in_use(const Session *s, const char *name) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (table_find_column(entry->table, name) >= 0 || has_derived(entry->table, name) ||
                    strv_contains(entry->dropped_columns, name))
                        return true;
        return false;
}

/* Renames a column that PARENT has kept after the source dropped it, since a child has another one of that name. */
static int rename_kept_column(Session *s, TableCheckpoint *parent, char **name, Error *error) {
        _cleanup_(table_freep) Table *table = table_copy(parent->table);
        _cleanup_free_ char *substitute = NULL;
        Sink *sink = s->applier.sink;
        SinkTableSpec spec = {table};
        int r;

        for (uint64_t number = 1; !substitute || is_name_in_use(s, substitute); number++)
                string_replace(&substitute, identifier_substitute(*name, number));

        table_rename(table, table->schema, table_checkpoint_place(parent));
        r = sink->ops->ddl->alter(
                sink, &(Alteration){ALTER_RENAME_COLUMN, &spec, .old_name = *name, .name = substitute}, error);
        if (r >= 0)
                r = former_name_note_column(sink, s->tables, parent, &spec, *name, substitute, error);
        if (r >= 0)
                string_replace(name, TAKE_PTR(substitute));
        return r;
}

/* CHILD and its own children have got the columns that PARENT has kept, and must free their names as that would. */
static void note_kept_columns(const Session *s, TableCheckpoint *child, const TableCheckpoint *parent) {
        size_t i = 0, n_before = strv_length(child->dropped_columns);

        STRV_FOREACH(name, parent->dropped_columns)
                if (!strv_contains(child->dropped_columns, *name) && table_find_column(child->table, *name) < 0 &&
                    !has_derived(child->table, *name))
                        strv_add(&child->dropped_columns, *name);
        if (strv_length(child->dropped_columns) == n_before)
                return;

        for (TableCheckpoint *other; (other = checkpoints_next(&s->checkpoints, &i));)
                if (is_linked(other, child->id))
                        note_kept_columns(s, other, child);
}

/* Returns 1 if other links have had to be removed, and this one is still to be added. */
static int add_link(Session *s, TableCheckpoint *child, TableCheckpoint *parent, Error *error) {
        _cleanup_(strv_freep) char **in_the_way = NULL;
        int r = alter_link(s, ALTER_INHERIT, child, parent, &in_the_way, error);

        if (r == 0 && in_the_way) {
                _cleanup_free_ uint64_t *relatives = NULL;
                size_t n_relatives = 0, n_renamed = 0;

                r = part_from_relatives(s, parent, &relatives, &n_relatives, error);
                STRV_FOREACH(name, parent->dropped_columns)
                        if (r >= 0 && strv_contains(in_the_way, *name)) {
                                r = rename_kept_column(s, parent, name, error);
                                n_renamed++;
                        }
                return r < 0 ? r : n_renamed > 0;
        }

        child->link_was_refused = child->link_was_refused || r == 0;
        if (r <= 0)
                return r;

        *ARRAY_ADD(child->parents, child->n_parents) = parent->id;
        note_kept_columns(s, child, parent);
        return 0;
}

static bool is_sent(const TableCheckpoint *entry) {
        return entry && !table_state_is_unsent(entry->state);
}

/* A dropped table stays at the destination. Its rows stay in its parent too if that is an archive, or was dropped with
 * it. */
static bool stays_with_parent(const Session *s, const PrepTable *child, uint64_t parent) {
        return child && child->dropped > 0 && (child->rule.insert_only || !prep_table(s->tables, parent));
}

/* Returns as add_link() does. */
static int sync_parents(Session *s, TableCheckpoint *entry, Error *error) {
        const PrepTable *t = prep_table_or_dropped(s->tables, entry->id);
        int r = 0;

        for (size_t i = entry->n_parents; r >= 0 && i-- > 0;) {
                uint64_t id = entry->parents[i];
                const TableCheckpoint *parent = checkpoints_find(&s->checkpoints, id);

                if (t && is_sent(entry) && parent && table_inherits_from(t->table, id))
                        continue;

                r = parent && !stays_with_parent(s, t, id) ? remove_link(s, entry, parent, error) : 1;
                entry->link_was_refused = entry->link_was_refused || r == 0;
                if (r == 0)
                        sink_warn(s->applier.sink,
                                  "table %s should no longer inherit from %s, which hde may not change.",
                                  entry->table->label, parent->table->label);
                else if (r > 0)
                        forget_link(s, entry, id);
        }

        r = MIN(r, 0);
        for (size_t i = 0; r == 0 && t && is_sent(entry) && i < t->table->n_parents; i++) {
                TableCheckpoint *parent = checkpoints_find(&s->checkpoints, t->table->parents[i]);

                if (is_sent(parent) && !is_linked(entry, parent->id) && columns_agree(entry, parent))
                        r = add_link(s, entry, parent, error);
        }
        return r;
}

int inheritance_sync_all(Session *s, Error *error) {
        size_t i = 0;
        int r = 0;

        if (!sink_has(s->applier.sink, SINK_INHERITANCE))
                return 0;
        for (TableCheckpoint *entry; r >= 0 && (entry = checkpoints_next(&s->checkpoints, &i));) {
                r = entry->link_was_refused ? 0 : sync_parents(s, entry, error);
                if (r > 0)
                        i = 0;
        }
        return r;
}

/* How one table's columns have changed, to be repeated for its parent or child. */
typedef struct Repetition {
        const Table *before, *after;
        const Table *prepared, *relative_prepared;
        const Table *relative; /* as the destination has it */
} Repetition;

static void repeat_for_old_column(const Repetition *x, const Column *own, Table *target) {
        int i = own->id > 0 ? table_find_column(x->before, own->name) : -1;
        const Column *old = i >= 0 ? &x->before->columns[i] : NULL;
        const Column *new = old ? table_column_by_id(x->after, old->id) : NULL;

        if (new) {
                Column column = *new;

                column.id = own->id;
                column.key = own->key;
                column.fill = own->fill;
                column.not_null = own->not_null && (new->not_null || !old->not_null);
                table_add_column(target, &column);
        } else if (!old || table_column_by_id(x->relative_prepared, own->id))
                table_add_column(target, own);
}

/* The two tables number their columns differently, and the prep file shows which of them have the same name now. */
static void repeat_for_new_column(const Repetition *x, const Column *new, Table *target) {
        const Column *present = table_column_by_id(x->prepared, new->id);
        int i = present && !table_column_by_id(x->before, new->id)
                        ? table_find_column(x->relative_prepared, present->name)
                        : -1;
        const Column *own = i >= 0 ? &x->relative_prepared->columns[i] : NULL;

        if (!own || own->id <= x->relative->last_id || table_column_by_id(target, own->id) ||
            table_find_column(target, new->name) >= 0)
                return;

        Column column = *new;
        column.id = own->id;
        column.key = 0;
        column.fill = own->fill;
        column.not_null = new->not_null && own->not_null;
        table_add_column(target, &column);
}

/* Returns NULL if the relative's own columns are in the way. */
static Table *repeat_changes(const Repetition *x) {
        _cleanup_(table_freep) Table *target =
                table_new(x->relative->id, x->relative->dialect, x->relative->schema, x->relative->name);

        target->identity = x->relative->identity;
        target->last_id = x->relative->last_id;
        table_copy_types(target, x->relative);
        FOREACH_ARRAY(type, x->after->types, x->after->n_types)
                if (!table_type_by_name(target, type))
                        *ARRAY_ADD(target->types, target->n_types) = user_type_copy(type);

        FOREACH_ARRAY(column, x->relative->columns, x->relative->n_columns)
                repeat_for_old_column(x, column, target);
        FOREACH_ARRAY(column, x->after->columns, x->after->n_columns)
                repeat_for_new_column(x, column, target);

        for (size_t i = 0; i < target->n_columns; i++)
                if (table_find_column(target, target->columns[i].name) != (int) i)
                        return NULL;
        return table_same_key(target, x->relative) ? TAKE_PTR(target) : NULL;
}

/* What has kept ENTRY from its parents or its children may be about to change. */
static void forget_refusals(Session *s, TableCheckpoint *entry) {
        entry->link_was_refused = false;
        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                TableCheckpoint *child = table_inherits_from(t->table, entry->id)
                                                 ? checkpoints_find(&s->checkpoints, t->table->id)
                                                 : NULL;

                if (child)
                        child->link_was_refused = false;
        }
}

static int alter_family(Session *s, TableCheckpoint *entry, const Mapping *mapping, bool whole, Buffer *report,
                        size_t *n_altered, Error *error);

/* The DDL that has changed ENTRY from BEFORE has changed its relatives at the same moment, but the stream tells that
 * only with their next changes. The parent would lack its child's rows until then. */
static int alter_relative(Session *s, const Table *before, const TableCheckpoint *entry, uint64_t id, size_t *n_altered,
                          Error *error) {
        const PrepTable *t = prep_table(s->tables, entry->id), *other = prep_table(s->tables, id);
        TableCheckpoint *relative = checkpoints_find(&s->checkpoints, id);
        _cleanup_(buffer_done) Buffer report = {};

        if (!t || !other || !table_state_gets_changes(relative->state) || relative->substitute_name ||
            !(table_inherits_from(t->table, id) || table_inherits_from(other->table, entry->id)))
                return 0;

        _cleanup_(table_freep) Table *target =
                repeat_changes(&(Repetition){before, entry->table, t->table, other->table, relative->table});
        if (!target || !alter_table_is_needed(relative, target, /* whole= */ false))
                return 0;

        ++*n_altered;
        return alter_family(s, relative, &(Mapping){.table = target, .spec = {target, other->rule.origin}},
                            /* whole= */ false, &report, n_altered, error);
}

static int alter_family(Session *s, TableCheckpoint *entry, const Mapping *mapping, bool whole, Buffer *report,
                        size_t *n_altered, Error *error) {
        _cleanup_(table_freep) Table *before = table_copy(entry->table);
        _cleanup_free_ uint64_t *relatives = NULL;
        size_t n_relatives = 0;
        int r;

        forget_refusals(s, entry);
        r = part_from_relatives(s, entry, &relatives, &n_relatives, error);
        if (r >= 0)
                r = alter_table(s->applier.sink, &s->checkpoints, s->tables, entry, mapping, whole, report, error);

        /* The whole definitions of all relatives come in one transaction, and so need no repetition. */
        FOREACH_ARRAY(id, relatives, n_relatives)
                if (r >= 0 && !whole)
                        r = alter_relative(s, before, entry, *id, n_altered, error);
        return r;
}

static bool has_relatives(const Session *s, const TableCheckpoint *entry) {
        const PrepTable *t = prep_table_or_dropped(s->tables, entry->id);

        FOREACH_ARRAY(other, s->tables->tables, s->tables->n_tables)
                if (table_inherits_from(other->table, entry->id))
                        return true;
        FOREACH_ARRAY(other, s->tables->dropped, s->tables->n_dropped)
                if (table_inherits_from(other->table, entry->id))
                        return true;
        return entry->n_parents > 0 || (t && t->table->n_parents > 0);
}

int inheritance_sync_alter(Session *s, TableCheckpoint *entry, const Mapping *mapping, bool whole, Buffer *report,
                           Error *error) {
        if (!sink_has(s->applier.sink, SINK_INHERITANCE) || !has_relatives(s, entry))
                return alter_table(s->applier.sink, &s->checkpoints, s->tables, entry, mapping, whole, report, error);

        size_t n_altered = 0;
        int r = alter_family(s, entry, mapping, whole, report, &n_altered, error);
        if (n_altered > 0 && report->size > 0)
                buffer_printf(report, ", and likewise for %zu related table%s", n_altered, plural(n_altered));
        return r < 0 ? r : inheritance_sync_all(s, error);
}
