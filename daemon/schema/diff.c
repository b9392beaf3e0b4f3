#include "schema/diff.h"

#include "base/strv.h"
#include "change/partition.h"
#include "change/table_types.h"
#include "schema/table_selection.h"

#define PARTITION_LEFT "a partition was detached or dropped"

int definition_changed(const char *server, const Table *table, const char *difference, Error *error) {
        error_fill(error, -EPROTO, MSG_DEFINITION_CHANGED, "Table %s of %s has changed since hdeprep: %s.",
                   table->label, server, difference);
        error_hint(error, "Run hdeprep, then start again. Nothing is lost meanwhile.");
        error_table(error, table->label);
        return -EPROTO;
}

char *schema_diff_describe(const Table *before, const Table *now) {
        char *difference = table_types_difference(before, now) ?: table_difference(before, now);

        if (difference)
                return difference;

        for (size_t i = 0; i < now->n_columns; i++)
                if (before->columns[i].not_null && !now->columns[i].not_null)
                        return xasprintf("column %s may now be NULL", now->columns[i].name);

        FOREACH_ARRAY(old, before->derived, before->n_derived) {
                const DerivedColumn *new = table_derived_by_id(now, old->id);

                if (!new || !streq(new->name, old->name))
                        return xasprintf("generated column %s was %s", old->name, new ? "renamed" : "dropped");
                if (new->version != old->version)
                        return xasprintf("generated column %s is computed in another way", old->name);
        }
        FOREACH_ARRAY(new, now->derived, now->n_derived)
                if (!table_derived_by_id(before, new->id))
                        return xasprintf("generated column %s was added", new->name);
        return NULL;
}

/* Whether the old values print the same in the new type. For a type that hde does not know, only the modifier may
 * change: cidr, for example, becomes inet without a rewrite, and prints differently. */
static bool prints_alike(const Column *before, const Column *now) {
        size_t size = strcspn(before->type, "(");

        if (column_gains_amounts(before, now))
                return true;
        if (before->kind != now->kind || before->has_amounts != now->has_amounts)
                return false;
        return before->kind != KIND_OTHER ||
               (size == strcspn(now->type, "(") && strncmp(before->type, now->type, size) == 0);
}

static bool is_renamed_type(const Table *before, const Column *old, const Table *now, const Column *new) {
        return !streq(old->type, new->type) && table_same_type(before, old->type, now, new->type);
}

/* Given that the key has a new index: whether the table may have had a full identity while it had none. Partitions can
 * have that unnoticed, so for them it is assumed, unless a key column's new type explains the new index. */
static bool may_have_been_full(const Table *before, const Table *now) {
        if (before->identity == IDENTITY_FULL || now->identity == IDENTITY_FULL)
                return true;

        FOREACH_ARRAY(old, before->columns, before->n_columns) {
                const Column *new = table_column_by_id(now, old->id);

                if (old->key > 0 && new && !streq(old->type, new->type))
                        return false;
        }
        return now->partitioned;
}

const char *schema_diff_needs_copy(const Source *source, const PrepTable *prepared, const SourceTable *now) {
        const Table *before = prepared->table;

        if (table_types_change_values(before, now->table))
                return "one of its types or functions was replaced, or has other fields, labels or results";

        FOREACH_ARRAY(old, before->derived, before->n_derived)
                if (table_column_by_id(now->table, old->id))
                        return "a generated column has become a plain one";

        FOREACH_ARRAY(old, before->columns, before->n_columns) {
                const Column *new = table_column_by_id(now->table, old->id);

                if (new && old->has_amounts &&new->has_amounts && old->amount_digits != new->amount_digits)
                        return "lc_monetary gives its money another number of decimal places";
                if (new && !prints_alike(old, new) && !is_renamed_type(before, old, now->table, new))
                        return "a column's new type prints its values differently";
        }

        /* With a full identity, the log does not show when the key was missing, and rows may have shared one then. */
        HiddenChanges hidden = source->ops->compare_fingerprints(prepared->fingerprint, now->fingerprint);
        if (hidden.has_lost_key && table_same_key(before, now->table) && may_have_been_full(before, now->table))
                return "it had no key for a while";

        /* Release 0.1.0 did not store the partitions' bounds. */
        return hidden.has_lost_partitions && !before->partitions ? PARTITION_LEFT : hidden.copy_cause;
}

/* Whether a name that the log may still use stands for another column now. */
static bool has_reused_name(const Table *before, const Table *now) {
        FOREACH_ARRAY(old, before->columns, before->n_columns) {
                int i = table_find_column(now, old->name);

                if (i >= 0 && now->columns[i].id != old->id)
                        return true;
        }
        return false;
}

void schema_diff_keep_fills(Table *now, const Table *before) {
        FOREACH_ARRAY(column, now->columns, now->n_columns) {
                const Column *old = table_column_by_id(before, column->id);

                if (old && !column->fill)
                        column->fill = xstrdup(old->fill);
        }
}

Table *schema_diff_renew(const Table *before, const Table *now) {
        Table *renewed = table_copy(now);

        schema_diff_keep_fills(renewed, before);
        partition_tree_keep_history(renewed->partitions, before->partitions);
        /* The log may still hold a column that has come and gone. */
        renewed->last_id = before->last_id;
        renewed->revision = before->revision;
        return renewed;
}

static bool encode_alike(const Table *a, const Table *b) {
        _cleanup_(buffer_done) Buffer x = {}, y = {};

        table_encode(a, &x);
        table_encode(b, &y);
        return x.size == y.size && memcmp(x.data, y.data, x.size) == 0;
}

/* Whether CAUSE, for which the table is to be copied, is all that has happened to it, and no sure sign of DDL. */
static bool is_only_doubt(const Source *source, const PrepTable *prepared, const SourceTable *now, const char *cause) {
        HiddenChanges hidden = source->ops->compare_fingerprints(prepared->fingerprint, now->fingerprint);

        return hidden.is_only_new_storage && !hidden.has_lost_partitions && streq(cause, hidden.copy_cause);
}

SchemaVerdict schema_diff_compare(const Source *source, const PrepTable *prepared, const SourceTable *now,
                                  Error *error) {
        const Table *before = prepared->table;
        const char *server = source->server->name, *hidden;
        _cleanup_free_ char *difference = NULL;

        if (!now) {
                definition_changed(server, before, "it was dropped", error);
                return VERDICT_CHANGED;
        }

        /* The source's trigger unpublishes a table that loses its key, and then the key is the cause to report. */
        bool keyless = now->no_identity && !prepared->rule.insert_only;
        if ((now->published < publication_of(&prepared->rule) && !keyless) || now->parent || now->no_log) {
                definition_changed(server, before,
                                   now->parent   ? "it has become a partition"
                                   : now->no_log ? now->no_log
                                                 : "it is no longer published",
                                   error);
                if (!now->parent && !now->no_log)
                        error_hint(
                                error,
                                "The WAL does not contain the table's changes since then. Run hdeprep and start again; it is then repaired at its destinations. If a whole publication was dropped, run instead: hdectl reattach %s",
                                server);
                return VERDICT_HIDDEN;
        }
        if (keyless) {
                definition_changed(server, before, now->no_identity, error);
                return VERDICT_KEYLESS;
        }

        difference = schema_diff_describe(before, now->table);
        hidden = schema_diff_needs_copy(source, prepared, now);
        if (!hidden && partition_tree_has_lost(before->partitions, now->table->partitions))
                hidden = PARTITION_LEFT;
        if (difference || hidden) {
                /* With a full identity, the log does not show the key. */
                bool key_unseen =
                        before->identity != IDENTITY_KEY && before->n_keys > 0 && !table_same_key(before, now->table);

                definition_changed(server, before, difference ? difference : hidden, error);
                if (!difference && is_only_doubt(source, prepared, now, hidden))
                        return VERDICT_DOUBTFUL;
                return hidden || key_unseen || has_reused_name(before, now->table) ? VERDICT_HIDDEN : VERDICT_CHANGED;
        }

        _cleanup_(table_freep) Table *renewed = schema_diff_renew(before, now->table);
        return streq(prepared->fingerprint, now->fingerprint) && encode_alike(before, renewed) ? VERDICT_SAME
                                                                                               : VERDICT_TOUCHED;
}
