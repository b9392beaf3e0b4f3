#include "send/session/schema_sync.h"

#include "apply/alter_table.h"
#include "apply/former_names.h"
#include "base/strv.h"
#include "change/table_types.h"
#include "log/log.h"
#include "mirror/leftovers.h"
#include "send/session/inheritance_sync.h"
#include "send/session/transaction.h"

static void report_later(Session *s, MessageCode code, const char *table, char *message) {
        Error *notice = error_list_add(&s->notices);

        *notice = (Error){.code = code, .message = message, .table = xstrdup(table)};
}

void schema_sync_report(Session *s, const Table *table, Buffer *report) {
        if (report->size > 0)
                report_later(s, MSG_DESTINATION_ALTERED, table->label,
                             xasprintf("Table %s of %s %s %s: %s.", table->label, s->server->name,
                                       sink_has(s->applier.sink, SINK_TABLES) ? "was altered at"
                                                                              : "has a new definition from here on at",
                                       s->destination->name, buffer_string(report)));
}

void schema_sync_deactivate(Session *s, const PrepTable *dropped, TableCheckpoint *entry, bool early) {
        const char *caveat = early ? ", without its last changes, which do not fit the rows there" : "";

        if (entry->state == TABLE_COPYING)
                caveat = entry->ranges->is_complete ? "" : ", but its copy had not ended";
        checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_INACTIVE;
        entry->was_dropped = !dropped->rule.insert_only;
        if (entry->was_dropped && s->destination->mirror && s->record.drops_leftovers &&
            leftovers_may_go(entry, s->destination))
                return;

        report_later(s, MSG_TABLE_DROPPED, dropped->table->label,
                     xasprintf("Table %s was dropped at %s. It stays at %s%s%s%s.", dropped->table->label,
                               s->server->name, s->destination->name, entry->substitute_name ? " as " : "",
                               entry->substitute_name ? entry->substitute_name : "", caveat));
}

bool schema_sync_may_replace_rows(const Session *s, const PrepTable *t) {
        return !sink_has(s->applier.sink, SINK_TABLES) || (s->destination->copy && !t->rule.insert_only);
}

char *schema_sync_describe_gap(const PrepTable *t, const char *cause) {
        return xasprintf("table %s may have changed in ways that the WAL does not show (%s)", t->table->label,
                         cause ? cause : "its definition or its partitions were changed");
}

int schema_sync_needs_resync(const Session *s, char *const *labels, const char *why, Error *error) {
        size_t n_more = strv_length(labels) - 1;
        _cleanup_free_ char *all =
                n_more > 0 ? xasprintf("%s; this affects %zu more table%s", why, n_more, plural(n_more)) : NULL;

        return session_needs_resync(s, labels, all ? all : why, error);
}

int schema_sync_copy_again(Session *s, TableCheckpoint *entry, const char *why, Error *error) {
        const PrepTable *t = prep_table_or_dropped(s->tables, entry->id);

        if (t->dropped > 0) {
                schema_sync_deactivate(s, t, entry, /* early= */ true);
                return 0;
        }

        _cleanup_free_ char *usual = schema_sync_describe_gap(t, NULL);
        if (!why)
                why = usual;
        if (!schema_sync_may_replace_rows(s, t))
                return session_needs_resync(s, (char *[]){t->table->label, NULL}, why, error);

        report_later(s, MSG_TABLE_COPIED_AGAIN, entry->table->label,
                     xasprintf("Table %s of %s is copied to %s again: %s.", entry->table->label, s->server->name,
                               s->destination->name, why));
        checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_TO_COPY;
        s->snapshot_done = false;
        return 0;
}

bool schema_sync_name_is_taken(const Session *s, const TableCheckpoint *entry, const Table *table) {
        const TableCheckpoint *holder = checkpoints_find_place(&s->checkpoints, entry->id, table);

        return !sink_has(s->applier.sink, SINK_TABLES) && holder && holder->copied > s->record.position &&
               holder->copied > entry->copied;
}

int schema_sync_alter(Session *s, TableCheckpoint *entry, const Mapping *mapping, bool whole, Error *error) {
        _cleanup_(buffer_done) Buffer report = {};
        const TableCheckpoint *holder =
                names_find_holder(s->applier.sink, &s->checkpoints, s->tables, entry->id, mapping->table);
        int r;

        /* The table that has this name is about to lose it, and jobs write to a table by its name. */
        if (holder && holder->state == TABLE_COPYING) {
                s->snapshot_done = false;
                s->jobs_must_stop = s->jobs_are_running;
                if (s->jobs_must_stop)
                        return -ERESTART;
        }

        if (ranged_table_is_archive(s, entry)) {
                s->snapshot_done = false;
                /* The ranges were cut by the old key. */
                if (!table_same_key(entry->table, mapping->table))
                        copy_ranges_merge(checkpoints_change(&s->checkpoints, entry->id)->ranges);
        }
        r = alter_types(s->applier.sink, &s->checkpoints, s->tables, mapping->table,
                        whole ? TYPES_OF_DEFINITION : TYPES_OF_CHANGE, &report, error);
        if (r >= 0)
                r = inheritance_sync_alter(s, entry, mapping, whole, &report, error);
        if (r >= 0)
                r = alter_types_drop_replaced(s->applier.sink, &s->checkpoints, mapping->table, error);
        if (r >= 0)
                schema_sync_report(s, mapping->table, &report);
        return r < 0 ? r : schema_sync_pass_names(s, error);
}

int schema_sync_pass_names(Session *s, Error *error) {
        Sink *sink = s->applier.sink;
        int r = 0;

        for (NameTakeover takeover;
             r >= 0 && former_names_find_takeover(sink, &s->checkpoints, s->tables, &takeover);) {
                _cleanup_(strv_freep) char **moved = NULL;
                _cleanup_(buffer_done) Buffer report = {};

                r = session_close_writers(s, error);
                if (r >= 0)
                        r = former_name_pass_to_table(sink, &s->checkpoints, s->tables, &takeover, &moved, error);
                if (r < 0 || !moved)
                        continue;

                _cleanup_free_ char *list = strv_join(moved, ", ");
                buffer_printf(&report, "it got the objects that %s had under its name (%s)",
                              table_checkpoint_place(takeover.old), list);
                schema_sync_report(s, takeover.heir->table, &report);
        }
        return r;
}

int schema_sync_types(Session *s, Table *table, TypesScope scope, Error *error) {
        _cleanup_(buffer_done) Buffer report = {};
        int r = alter_types(s->applier.sink, &s->checkpoints, s->tables, table, scope, &report, error);

        if (r >= 0)
                schema_sync_report(s, table, &report);
        return r;
}

/* Adds the labels that the definition SHAPE has, unless it needs a copy in any case. */
static int add_labels(Session *s, const Table *shape, Error *error) {
        const PrepTable *t = prep_table_or_dropped(s->tables, shape->id);
        const SendRule *send = t ? rule_send_to(&t->rule, s->destination) : NULL;
        _cleanup_(mapping_freep) Mapping *mapping = NULL;

        if (!send || !alter_types_is_needed(s->applier.sink, &s->checkpoints, shape, TYPES_WITH_LABELS) ||
            mapping_new(shape, &t->rule, send, s->server, s->destination, &mapping, NULL) < 0 ||
            alter_types_need_copy(&s->checkpoints, mapping->table, TYPES_WITH_LABELS))
                return 0;
        return schema_sync_types(s, mapping->table, TYPES_WITH_LABELS, error);
}

int schema_sync_labels(Session *s, Error *error) {
        int r = 0;

        /* A refusal ends in a rollback, which must undo nothing else. */
        if (session_has_work(s))
                return 0;

        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                if (r >= 0 && entry && entry->state == TABLE_STREAMING && !table_checkpoint_has_gap(entry, t) &&
                    entry->table->last_id == t->table->last_id && !table_types_change_values(entry->table, t->table))
                        r = add_labels(s, t->table, error);
        }
        if (r < 0 && (error->code == MSG_DESTINATION_PRIVILEGE || error->code == MSG_DESTINATION_TABLE)) {
                error_done(error);
                session_rollback(s);
                return 0;
        }
        return r >= 0 && s->checkpoints.dirty ? session_commit(s, error) : r;
}

bool schema_sync_may_be_past(const Session *s, const TableCheckpoint *entry, const Table *shape, MessageCode code) {
        const PrepTable *t = prep_table_or_dropped(s->tables, shape->id);
        bool unfit = code == MSG_DESTINATION_TABLE || code == MSG_DESTINATION_REJECTED;

        /* The table is gone from the catalogue, so there is no way to tell whether it was rewritten. */
        if (!t || t->dropped > 0)
                return t && (unfit || code == MSG_CONFLICT);
        if (!unfit)
                return false;

        /* The destination may still have a generated column that the source has dropped or redefined. */
        FOREACH_ARRAY(old, entry->table->derived, entry->table->n_derived) {
                const DerivedColumn *new = table_derived_by_id(t->table, old->id);

                if (!new || new->version != old->version)
                        return true;
        }

        _cleanup_free_ char *difference = table_difference(shape, t->table);
        return difference;
}

/* A new label can be used only after it is committed, so it is added only once a change has failed. A change that
 * release 0.1.0 has extracted may have a label that its own definition lacks. Returns 1 if the destination lacked
 * anything of the table's types. */
static int add_types(Session *s, const Table *shape, Error *error) {
        const PrepTable *t = shape->knows_collations ? NULL : prep_table(s->tables, shape->id);
        int r = add_labels(s, t ? t->table : shape, error);

        if (r < 0 || !s->checkpoints.dirty)
                return MIN(r, 0);
        r = session_commit(s, error);
        return r < 0 ? r : 1;
}

/* Some DDL, such as renaming an enum label, shows only at the extractor's next poll. The ring then has the changes that
 * were made meanwhile before the gap, and the sender cannot get past one that fails. Returns the table if that may be
 * so. */
static const PrepTable *find_gap_ahead(const Session *s, const TableCheckpoint *entry, MessageCode code) {
        const PrepTable *t = prep_table(s->tables, entry->id);
        bool may_be_cause = code == MSG_CONFLICT || code == MSG_DESTINATION_REJECTED || code == MSG_DESTINATION_TABLE;

        return t && may_be_cause && table_checkpoint_has_gap(entry, t) ? t : NULL;
}

int schema_sync_recover(Session *s, const Table *shape, MessageCode code, Error *error) {
        TableCheckpoint *entry;
        int r;

        r = shape ? add_types(s, shape, error) : 0;
        if (r != 0)
                return r;

        /* The destination has refused a whole definition that the source has moved on from. Try the later one. */
        const PrepTable *t = shape ? prep_table_or_dropped(s->tables, shape->id) : NULL;
        if (t && shape->revision > s->refused_revision && shape->revision < t->table->revision) {
                s->refused_revision = shape->revision;
                return 1;
        }

        entry = shape ? checkpoints_find(&s->checkpoints, shape->id) : NULL;
        const PrepTable *with_gap = entry ? find_gap_ahead(s, entry, code) : NULL;
        if (!entry || (entry->state == TABLE_COPYING && !entry->ranges->gets_all_changes) ||
            !(with_gap || schema_sync_may_be_past(s, entry, shape, code)))
                return 0;

        _cleanup_free_ char *why = with_gap ? schema_sync_describe_gap(with_gap, with_gap->gap_cause) : NULL;
        r = schema_sync_copy_again(s, entry, why, error);
        if (r >= 0)
                r = session_commit(s, error);
        return r < 0 ? r : 1;
}
