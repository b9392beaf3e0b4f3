/* Passes the events of the source's log to the ring, and keeps the prep file in step with the source's table
 * definitions. */

#include "base/strv.h"
#include "base/wait.h"
#include "capture/internal.h"
#include "log/log.h"
#include "schema/startup_check.h"

static Position find_restart(const Extractor *e) {
        Position first = 0;

        /* In a server's first prep file, a table that was already published has no `since`. */
        FOREACH_ARRAY(t, e->tables->tables, e->restart.applies ? e->tables->n_tables : 0) {
                Position begins = t->since > 0 ? t->since : t->at;

                if (begins > e->replay.start && (first == 0 || begins < first))
                        first = begins;
        }
        return first;
}

static int load_prep(Extractor *e, bool quietly, Error *error) {
        Prep *prep = NULL;
        int r;

        if (e->prep && !prep_is_outdated(e->config, e->prep))
                return 0;

        r = startup_check_prep(e->config, e->server, &prep, error);
        if (r < 0)
                return r;

        const PrepServer *tables = prep_server(prep, e->server->name);
        if (e->tables && e->tables->time_usec != tables->time_usec) {
                if (!quietly)
                        log_message(MSG_PREP_TAKEN_UP, "The extractor of %s now follows %zu table%s.", e->server->name,
                                    tables->n_tables, plural(tables->n_tables));
                schema_monitor_done(&e->watch);
                e->watch.due_usec = e->watch.polled = 0;
        }

        relation_cache_done(&e->shapes);
        prep_free(e->prep);
        e->prep = prep;
        e->tables = tables;
        e->restart.at = find_restart(e);
        return 1;
}

int dispatch_load_prep(Extractor *e, Error *error) {
        return load_prep(e, false, error);
}

void dispatch_plan_restart(Extractor *e) {
        e->restart = (Restart){.applies = e->source->misses_new_tables};
        e->restart.at = find_restart(e);
}

/* It is safe to keep what was buffered before the prep file was written, because any copy that a sender makes of the
 * new tables is later than that. */
int dispatch_check_restart(Extractor *e, Error *error) {
        int r = e->restart.applies && e->restart.reached > 0 ? load_prep(e, false, error) : 0;

        if (r >= 0 && (e->restart.at == 0 || e->restart.reached <= e->restart.at))
                return 0;

        e->restart.reached = 0;
        e->restart.due = true;
        int discarded = ring_writer_discard(e->writer, r < 0 ? NULL : error);
        return r < 0 ? r : discarded;
}

/* Returns whether EVENT lies past the restart position, and so must be read again after a new follow(). */
static bool is_past_restart(Extractor *e, const Event *event) {
        Position position = event->type == EVENT_BEGIN      ? event->change.transaction->position
                            : event->type == EVENT_PROGRESS ? event->position
                                                            : 0;

        if (e->restart.at == 0 || position <= e->restart.at) {
                e->restart.reached = MAX(e->restart.reached, position);
                return false;
        }

        ring_writer_progress(e->writer, e->restart.at);
        e->restart.due = true;
        return true;
}

static int stop_on_finding(Extractor *e, Error *error) {
        error_move(error, &e->watch.finding);
        return -EPROTO;
}

/* Polls the catalogue until the prep file matches it, or until the monitor finds a change that stops the extractor. */
static int poll_catalogue(Extractor *e, Position head, Error *error) {
        int r;

        while ((r = schema_monitor_poll(&e->watch, e->config, e->source, e->tables, head, error)) > 0) {
                r = load_prep(e, e->config->follow_schema, error);
                if (r < 0)
                        return r;

                /* A --drain run must go on to the new prep file's position, because the senders need that to follow the
                 * new definitions. */
                if (e->target > 0)
                        e->target = MAX(e->target, e->tables->position);
        }
        return r;
}

int dispatch_check_definitions(Extractor *e, Error *error) {
        int r = poll_catalogue(e, e->linkage.head, error);

        return r >= 0 && e->watch.stop_at > 0 ? stop_on_finding(e, error) : r;
}

int dispatch_watch(Extractor *e, Error *error) {
        if (e->watch.stop_at > 0 && e->record->position >= e->watch.stop_at)
                return stop_on_finding(e, error);
        if (e->watch.stop_at > 0)
                return e->source ? schema_monitor_while_stopping(&e->watch, e->source, e->tables, error) : 0;

        /* DDL writes to the log, so there is no need to poll while the head of the log has not moved. */
        if (!e->source || !e->checked || wait_reload_is_pending() ||
            (!e->watch.stuck && (e->linkage.head == e->watch.polled || now_usec() < e->watch.due_usec)))
                return 0;
        return poll_catalogue(e, e->linkage.head, error);
}

/* Checks one table against the catalogue. The log describes a table again after any DDL on it, even DDL that leaves its
 * columns as they were. */
static int check_table(Extractor *e, const Change *change, Error *error) {
        const PrepTable *prepared = prep_table(e->tables, change->table->id);
        int r;

        e->source->announced = false;
        if (!prepared || change->transaction->position <= MAX(e->watch.covers, e->tables->position))
                return 0;

        r = schema_monitor_table_is_unchanged(e->source, prepared, change->transaction, error);
        if (r != 0)
                return r;

        r = load_prep(e, false, error);
        return r < 0 ? r : poll_catalogue(e, e->watch.covers, error);
}

/* If the prep file does not know the change's partition, that was created and dropped between two polls. Its rows are
 * gone with it, so the table must be copied again. */
static int check_part(Extractor *e, const Change *change, Error *error) {
        const PrepTable *prepared = prep_table(e->tables, change->table->id);

        if (!prepared || e->source->ops->fingerprint_has_part(prepared->fingerprint, e->source->part))
                return 0;
        if (e->watch.stop_at > 0)
                return stop_on_finding(e, error);
        return relation_cache_add(
                &e->shapes, e->tables, e->writer,
                &(Change){.op = OP_RECOPY, .table = change->table, .transaction = change->transaction}, error);
}

static int take_change(Extractor *e, const Change *change, Error *error) {
        bool announced = e->source->announced;
        int r = announced || change->op >= OP_TRUNCATE ? check_table(e, change, error) : 0;

        if (r < 0)
                return r;
        if (map_get(&e->watch.hidden, change->table->id)) {
                r = load_prep(e, false, error);
                if (r < 0 || map_get(&e->watch.hidden, change->table->id))
                        return r < 0 ? r : stop_on_finding(e, error);
        }

        /* If the table is unknown or differs, hdeprep may have just written a prep file that has it. The file is
         * checked for that once in a transaction. */
        r = announced && e->source->part > 0 ? check_part(e, change, error) : 0;
        if (r >= 0)
                r = relation_cache_add(&e->shapes, e->tables, e->writer, change, error);
        else if (e->watch.stop_at > 0)
                return r;
        if (r > 0 || (r == 0 && e->prep_is_fresh))
                return r;
        e->prep_is_fresh = true;

        int changed = load_prep(e, false, error);

        /* The table may have been altered and altered back. The catalogue no longer shows the definition in between,
         * but a prep file with a later position accepts it. */
        if (changed == 0 && r < 0 && e->config->follow_schema && e->watch.stop_at == 0) {
                changed = schema_monitor_follow(&e->watch, e->config, e->source, e->tables, error);
                if (changed >= 0)
                        changed = load_prep(e, true, error);
        }
        /* The catalogue describes a change better than the log, which cannot show that a column was renamed. */
        if (changed == 0 && r < 0 && e->watch.stop_at > 0 && streq_ptr(e->watch.finding.table, error->table))
                return stop_on_finding(e, error);
        if (changed == 0)
                return r;
        return changed < 0 ? changed : relation_cache_add(&e->shapes, e->tables, e->writer, change, error);
}

int dispatch_event(Extractor *e, const Event *event, Error *error) {
        int r = history_replay_check(&e->replay, e->source, e->tables, event, error);

        if (r <= 0 || is_past_restart(e, event))
                return MIN(r, 0);

        switch (event->type) {
        case EVENT_BEGIN:
                ring_writer_begin(e->writer, event->change.transaction);
                e->prep_is_fresh = false;
                return 0;
        case EVENT_CHANGE:
                ring_writer_note_change(e->writer, event->change.origin);
                return take_change(e, &event->change, error);
        case EVENT_COMMIT:
                ring_writer_commit(e->writer, event->position);
                return 0;
        case EVENT_PROGRESS:
                ring_writer_progress(e->writer, event->position);
                return 0;
        }
        return 0;
}
