#include "apply/alter_table.h"

#include "apply/former_names.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"
#include "change/table_types.h"

typedef struct TableAlteration {
        Sink *sink;
        TableCheckpoint *entry;
        Table *now; /* the entry's */
        const Table *target;
        const SinkTableSpec *spec;
        bool whole;
        Buffer *report;
        const PrepServer *prep;
} TableAlteration;

static const Column *counterpart(const Table *table, const Column *column) {
        return column->id > 0 ? table_column_by_id(table, column->id) : NULL;
}

/* A generated column whose expression has changed counts as dropped and added. */
static const DerivedColumn *derived_counterpart(const Table *table, const DerivedColumn *column) {
        const DerivedColumn *other = table_derived_by_id(table, column->id);

        return other && other->version == column->version ? other : NULL;
}

static bool is_retyped(const Table *before, const Column *old, const Table *now, const Column *new) {
        return !table_same_type(before, old->type, now, new->type) ||
               !table_same_collation(before, old->collation, now, new->collation);
}

bool alter_table_is_needed(const TableCheckpoint *entry, const Table *table, bool whole) {
        const Table *now = entry->table;

        if (!streq(now->label, table->label) || (whole && entry->substitute_name) ||
            now->n_columns != table->n_columns || !table_same_key(now, table))
                return true;
        /* The checkpoint must also know of columns that are not sent, for alter_table_lacks_values(). */
        if (now->last_id < table->last_id)
                return true;

        for (size_t i = 0; i < table->n_columns; i++) {
                const Column *old = &now->columns[i], *new = &table->columns[i];

                if (old->id != new->id || !streq(old->name, new->name) || is_retyped(now, old, table, new) ||
                    (old->not_null && !new->not_null))
                        return true;
        }
        if (!whole)
                return false;

        FOREACH_ARRAY(old, now->derived, now->n_derived) {
                const DerivedColumn *new = derived_counterpart(table, old);

                if (!new || !streq(old->name, new->name))
                        return true;
        }
        return now->n_derived != table->n_derived;
}

bool alter_table_lacks_values(const TableCheckpoint *entry, const Table *table, const Table *defined) {
        FOREACH_ARRAY(column, table->columns, table->n_columns)
                if (column->id > 0 && column->id <= entry->table->last_id && !counterpart(entry->table, column) &&
                    counterpart(defined, column))
                        return true;
        return false;
}

static Buffer *report_next_item(Buffer *report) {
        buffer_puts(report, report->size > 0 ? ", " : "");
        return report;
}

static int alter_if_supported(Sink *sink, const Alteration *alteration, Error *error) {
        return sink_has(sink, SINK_TABLES) ? sink->ops->ddl->alter(sink, alteration, error) : 0;
}

static int rename_table(Sink *sink, const PrepServer *prep, TableCheckpoint *entry, const char *schema,
                        const char *name, Error *error) {
        _cleanup_(table_freep) Table *renamed = table_copy(entry->table);
        SinkTableSpec spec = {renamed};
        int r;

        table_rename(renamed, schema, name);
        r = alter_if_supported(
                sink, &(Alteration){ALTER_RENAME_TABLE, &spec, entry->table->schema, table_checkpoint_place(entry)},
                error);
        return r < 0 ? r : former_name_note_table(sink, prep, entry, &spec, error);
}

int alter_table_free_name(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep, uint64_t id,
                          const Table *table, Buffer *report, Error *error) {
        TableCheckpoint *holder = names_find_holder(sink, checkpoints, prep, id, table);
        _cleanup_free_ char *name = NULL;
        int r;

        if (!holder || !sink_has(sink, SINK_TABLES))
                return 0;

        holder = checkpoints_change(checkpoints, holder->id);
        name = identifier_substitute(table_checkpoint_place(holder), holder->id);
        r = rename_table(sink, prep, holder, holder->table->schema, name, error);
        if (r < 0)
                return r;

        buffer_printf(report_next_item(report), "the table that had its name is now %s", name);
        string_replace(&holder->substitute_name, TAKE_PTR(name));
        return 0;
}

static int follow_name(TableAlteration *e, TableCheckpoints *checkpoints, Error *error) {
        const Table *target = e->target;
        int r;

        /* A table that was renamed to free its name keeps that substitute until the source gives it a new name. */
        if (streq(e->now->label, target->label) && !(e->whole && e->entry->substitute_name))
                return 0;

        r = alter_table_free_name(e->sink, checkpoints, e->prep, e->entry->id, target, e->report, error);
        if (r >= 0)
                r = rename_table(e->sink, e->prep, e->entry, target->schema, target->name, error);
        if (r < 0)
                return r;

        if (!streq(e->now->label, target->label))
                buffer_printf(report_next_item(e->report), "renamed from %s", e->now->label);
        table_rename(e->now, target->schema, target->name);
        e->entry->substitute_name = mfree(e->entry->substitute_name);
        return 0;
}

static int run_alteration(const TableAlteration *e, Alteration alteration, Error *error) {
        if (!alteration.spec)
                alteration.spec = e->spec;
        return alter_if_supported(e->sink, &alteration, error);
}

/* Finds the column of the destination's table that has NAME, among both the replicated and the dropped ones. */
static char **find_name(const TableAlteration *e, const char *name) {
        FOREACH_ARRAY(column, e->now->columns, e->now->n_columns)
                if (names_are_same(e->sink, column->name, name))
                        return &column->name;
        FOREACH_ARRAY(column, e->now->derived, e->now->n_derived)
                if (names_are_same(e->sink, column->name, name))
                        return &column->name;
        STRV_FOREACH(dropped, e->entry->dropped_columns)
                if (names_are_same(e->sink, *dropped, name))
                        return dropped;
        return NULL;
}

static int rename_column(const TableAlteration *e, char **name, const char *new_name, Error *error) {
        int r = run_alteration(e, (Alteration){ALTER_RENAME_COLUMN, .old_name = *name, .name = new_name}, error);

        if (r >= 0)
                r = former_name_note_column(e->sink, e->prep, e->entry, e->spec, *name, new_name, error);
        if (r >= 0)
                string_replace(name, xstrdup(new_name));
        return r;
}

static bool target_has_name(const TableAlteration *e, const char *name) {
        FOREACH_ARRAY(column, e->target->columns, e->target->n_columns)
                if (names_are_same(e->sink, column->name, name))
                        return true;
        return false;
}

static int free_column_name(const TableAlteration *e, const char *name, Error *error) {
        char **holder = find_name(e, name);

        for (uint64_t number = 1; holder; number++) {
                _cleanup_free_ char *substitute = identifier_substitute(*holder, number);

                if (!find_name(e, substitute) && !target_has_name(e, substitute))
                        return rename_column(e, holder, substitute, error);
        }
        return 0;
}

static int rename_to_target(const TableAlteration *e, char **name, const char *wanted, Error *error) {
        int r;

        if (streq(*name, wanted))
                return 0;

        buffer_printf(report_next_item(e->report), "column %s renamed to %s", *name, wanted);
        r = find_name(e, wanted) == name ? 0 : free_column_name(e, wanted, error);
        return r < 0 ? r : rename_column(e, name, wanted, error);
}

/* Keeps a column that the source has dropped, by moving NAME to the list of dropped columns. */
static void keep_dropped_column(const TableAlteration *e, char *name) {
        buffer_printf(report_next_item(e->report),
                      e->sink->spec.destination->mirror ? "column %s gets no more values"
                                                        : "column %s is kept but gets no more values",
                      name);
        strv_add(&e->entry->dropped_columns, name);
        name[0] = 0;
}

/* Hands over the objects of columns that have lost their names. Only then do the dropped columns, from the index FIRST
 * on, lose the constraints that are left. */
static int settle_old_columns(const TableAlteration *e, size_t first, Error *error) {
        _cleanup_(strv_freep) char **moved = NULL;
        int r = former_names_pass_to_columns(e->sink, e->prep, e->entry, e->spec, e->whole, &moved, error);

        if (moved) {
                _cleanup_free_ char *list = strv_join(moved, ", ");

                buffer_printf(report_next_item(e->report), "the columns that took names got their objects (%s)", list);
        }
        for (size_t i = first; i < strv_length(e->entry->dropped_columns) && r >= 0; i++)
                r = run_alteration(e, (Alteration){ALTER_RETIRE_COLUMN, .name = e->entry->dropped_columns[i]}, error);
        return r;
}

static int drop_key(const TableAlteration *e, Error *error) {
        _cleanup_(table_freep) Table *keyless = table_copy(e->spec->table);
        _cleanup_(strv_freep) char **old_key = NULL;

        FOREACH_ARRAY(column, e->now->columns, e->now->n_columns)
                if (column->key > 0)
                        strv_add(&old_key, column->name);
        FOREACH_ARRAY(column, keyless->columns, keyless->n_columns)
                column->key = 0;
        keyless->n_keys = 0;

        return old_key ? run_alteration(e,
                                        (Alteration){ALTER_KEY, &(SinkTableSpec){keyless, e->spec->origin},
                                                     .old_key = old_key},
                                        error)
                       : 0;
}

static int follow_old_columns(const TableAlteration *e, Error *error) {
        int r = 0;

        FOREACH_ARRAY(old, e->now->derived, e->now->n_derived)
                if (r >= 0 && e->whole && !derived_counterpart(e->target, old)) {
                        /* Its expression would be in the way of the other steps. */
                        r = run_alteration(e, (Alteration){ALTER_RELAX_COLUMN, .name = old->name}, error);
                        keep_dropped_column(e, old->name);
                }
        FOREACH_ARRAY(old, e->now->columns, e->now->n_columns)
                if (r >= 0 && old->id > 0 && !counterpart(e->target, old))
                        keep_dropped_column(e, old->name);

        FOREACH_ARRAY(old, e->now->columns, e->now->n_columns)
                if (r >= 0 && counterpart(e->target, old))
                        r = rename_to_target(e, &old->name, counterpart(e->target, old)->name, error);
        FOREACH_ARRAY(old, e->now->derived, e->now->n_derived)
                if (r >= 0 && e->whole && derived_counterpart(e->target, old))
                        r = rename_to_target(e, &old->name, derived_counterpart(e->target, old)->name, error);
        return r;
}

static int follow_column(const TableAlteration *e, Column *column, Error *error) {
        const Column *old = counterpart(e->now, column);
        int r = 0;

        if (!old) {
                buffer_printf(report_next_item(e->report), "column %s added", column->name);
                r = column->id > 0 ? free_column_name(e, column->name, error) : 0;
                return r < 0 ? r : run_alteration(e, (Alteration){ALTER_ADD_COLUMN, .column = column}, error);
        }

        if (is_retyped(e->now, old, e->target, column)) {
                buffer_printf(report_next_item(e->report), "column %s is now %s%s%s", column->name, column->type,
                              column->collation ? " COLLATE " : "", column->collation ?: "");
                r = run_alteration(e, (Alteration){ALTER_RETYPE_COLUMN, .column = column, .old_type = old->type},
                                   error);
        }

        /* hde never adds NOT NULL to an existing column. */
        column->not_null = column->not_null && old->not_null;
        return r;
}

/* This comes after the handover, since a column that has lost its name may have had the primary key until then. */
static int relax_columns(const TableAlteration *e, Error *error) {
        int r = 0;

        FOREACH_ARRAY(column, e->target->columns, e->target->n_columns) {
                const Column *old = counterpart(e->now, column);

                if (r < 0 || !old || !old->not_null || column->not_null)
                        continue;
                buffer_printf(report_next_item(e->report), "column %s may be NULL", column->name);
                r = run_alteration(e, (Alteration){ALTER_RELAX_COLUMN, .name = column->name}, error);
        }
        return r;
}

/* RESULT starts as a copy of the target, and is updated to what the destination has afterwards. */
static int follow_columns(const TableAlteration *e, Table *result, Error *error) {
        size_t n_dropped_before = strv_length(e->entry->dropped_columns);
        bool rekey = !table_same_key(e->now, e->target);
        int r;

        r = rekey ? drop_key(e, error) : 0;
        if (r >= 0)
                r = follow_old_columns(e, error);

        FOREACH_ARRAY(column, result->columns, result->n_columns)
                if (r >= 0 && (column->id > 0 || table_find_column(e->now, column->name) < 0))
                        r = follow_column(e, column, error);

        FOREACH_ARRAY(column, result->derived, result->n_derived) {
                if (r < 0 || !e->whole || derived_counterpart(e->now, column))
                        continue;
                buffer_printf(report_next_item(e->report), "generated column %s added", column->name);
                r = free_column_name(e, column->name, error);
                if (r >= 0)
                        r = run_alteration(e, (Alteration){ALTER_ADD_COLUMN, .derived = column}, error);
        }

        if (r >= 0)
                r = settle_old_columns(e, n_dropped_before, error);
        if (r >= 0)
                r = relax_columns(e, error);
        if (r < 0 || !rekey)
                return r;
        buffer_puts(report_next_item(e->report), "key changed");
        return e->target->n_keys > 0 ? run_alteration(e, (Alteration){ALTER_KEY}, error) : 0;
}

int alter_table(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep, TableCheckpoint *entry,
                const Mapping *mapping, bool whole, Buffer *report, Error *error) {
        _cleanup_(table_freep) Table *result = table_copy(mapping->table), *at_destination = table_copy(mapping->table);
        SinkTableSpec spec = {at_destination, mapping->spec.origin};
        TableAlteration e = {
                sink, checkpoints_change(checkpoints, entry->id), entry->table, mapping->table, &spec, whole, report,
                prep};
        int r;

        r = follow_name(&e, checkpoints, error);
        if (r < 0)
                return r;

        table_rename(at_destination, entry->table->schema, table_checkpoint_place(entry));
        r = follow_columns(&e, result, error);
        if (r < 0)
                return r;

        result->last_id = MAX(result->last_id, entry->table->last_id);
        if (!whole) {
                Table swapped = *result;

                result->derived = entry->table->derived;
                result->n_derived = entry->table->n_derived;
                entry->table->derived = swapped.derived;
                entry->table->n_derived = swapped.n_derived;
        }
        table_free(entry->table);
        entry->table = TAKE_PTR(result);
        return 0;
}
