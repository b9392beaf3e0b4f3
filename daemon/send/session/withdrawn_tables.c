#include "send/session/withdrawn_tables.h"

#include "apply/safety_checks.h"
#include "log/log.h"
#include "send/session/transaction.h"

static bool is_sent(const PrepTable *t, const DestinationConfig *destination) {
        return t && rule_send_to(&t->rule, destination);
}

bool withdrawn_is(const TableCheckpoint *entry, const PrepServer *tables, const DestinationConfig *destination) {
        const PrepTable *t = prep_table_or_dropped(tables, entry->id);

        if (is_sent(t, destination))
                return false;
        if (entry->state == TABLE_WITHDRAWN || prep_excludes(tables, entry->id))
                return true;
        if (t)
                return t->dropped == 0;

        /* The prep file forgets a dropped table only once every destination has marked it inactive. */
        return entry->state != TABLE_INACTIVE && !prep_left_out(tables, entry->table->label);
}

void withdrawn_mark(Session *s, TableCheckpoint *entry) {
        Error *warning = error_list_add(&s->notices);

        checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_WITHDRAWN;
        error_fill(warning, 0, MSG_ROWS_LEFT,
                   "Table %s at %s no longer gets changes from %s. Its rows are still there.", entry->table->label,
                   s->destination->name, s->server->name);
        error_hint(warning, "To remove them, run: hdectl purge %s:%s", s->server->name, s->destination->name);
        error_table(warning, entry->table->label);
}

void withdrawn_find(Session *s) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));) {
                if (entry->state == TABLE_WITHDRAWN ||
                    is_sent(prep_table_or_dropped(s->tables, entry->id), s->destination))
                        continue;

                if (sink_has(s->applier.sink, SINK_TABLES) && withdrawn_is(entry, s->tables, s->destination))
                        withdrawn_mark(s, entry);
                else if (entry->state != TABLE_INACTIVE)
                        checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_INACTIVE;
        }
}

void withdrawn_table_done(WithdrawnTable *t) {
        table_free(t->table);
}

int withdrawn_table_find(const TableCheckpoint *entry, const Config *config, const Prep *prep,
                         const ServerConfig *server, const DestinationConfig *destination, WithdrawnTable *ret,
                         Error *error) {
        Table *table = table_copy(entry->table);
        const Column *origin = table_column_by_id(table, 0);

        table_rename(table, entry->table->schema, table_checkpoint_place(entry));
        *ret = (WithdrawnTable){table, {table, origin ? origin->name : NULL}};
        return safety_check_may_empty(config, prep, server, destination, &(Mapping){.table = table, .spec = ret->spec},
                                      error);
}

/* Fails with -ENOTEMPTY if the rows may be the originals, as in a table that has been taken out of a loop. */
static int empty_unless_source(Session *s, const WithdrawnTable *t, Error *error) {
        Sink *sink = s->applier.sink;
        int r = safety_check_has_readers(sink, error);

        if (r > 0)
                r = sink->ops->inspect(sink, &t->spec, server_status_init_id(s->status), error);
        if (r > 0)
                return error_set(error, -ENOTEMPTY, MSG_DESTINATION_TABLE,
                                 "That database has a replication slot, so the rows may be its own.");
        if (r >= 0)
                r = loop_guard_begin_copy(&s->applier, error);
        return r < 0 ? r : sink->ops->ddl->clear(sink, &t->spec, /* keep_readers= */ false, error);
}

int withdrawn_purge(Session *s, uint64_t table_id, Error *error) {
        _cleanup_(withdrawn_table_done) WithdrawnTable t = {};
        TableCheckpoint *entry = checkpoints_find(&s->checkpoints, table_id);
        Sink *sink = s->applier.sink;
        int r;

        /* hdectl purge has made the same checks, but the rules may have changed since. */
        if (!entry || !sink_has(sink, SINK_TABLES) || !withdrawn_is(entry, s->tables, s->destination) ||
            withdrawn_table_find(entry, s->config, s->prep, s->server, s->destination, &t, NULL) < 0)
                return 0;

        checkpoints_change(&s->checkpoints, entry->id)->gone = true;
        r = empty_unless_source(s, &t, error);
        if (r >= 0)
                r = session_commit(s, error);
        if (r >= 0) {
                log_message(MSG_PURGED, "Emptied table %s at %s for %s.", t.table->label, s->destination->name,
                            s->server->name);
                return 0;
        }
        if (!error_is_refusal(error) && error->code != MSG_DESTINATION_TABLE &&
            error->code != MSG_DESTINATION_PRIVILEGE)
                return r;

        /* The other tables must not stop for one that cannot be emptied. */
        session_rollback(s);
        error->code = MSG_ROWS_LEFT;
        string_replace(&error->message, xasprintf("Table %s at %s could not be emptied. %s", t.table->label,
                                                  s->destination->name, error->message));
        error_hint(error, "%s",
                   r == -ENOTEMPTY ? "If they are not, empty the table there and run hdectl purge again."
                                   : "Remove the cause and run hdectl purge again, or drop the table there.");
        log_error(error);
        server_status_write_error(s->status, s->index, error);
        error_done(error);
        return 0;
}
