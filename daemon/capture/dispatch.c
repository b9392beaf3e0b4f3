/* Passes the source's events to the ring, and keeps the prep file in step with the source's table definitions. */

#include "base/strv.h"
#include "base/wait.h"
#include "capture/internal.h"
#include "log/log.h"
#include "schema/diff.h"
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
                schema_policy_done(&e->policy);
                e->policy.retry_usec = 0;
        }

        if (e->source)
                e->source->ops->expect(e->source, tables);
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

/* Returns whether EVENT lies past the restart position, and so must be read again in a new stream. */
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
        error_move(error, &e->policy.finding);
        return -EPROTO;
}

/* Polls until the prep file matches the catalogue, or until the policy finds a change that stops the extractor. */
static int poll_until_settled(Extractor *e, Error *error) {
        int r;

        while ((r = schema_policy_poll(&e->policy, e->config, e->source, e->tables, error)) > 0) {
                r = load_prep(e, e->config->follow_schema, error);
                if (r < 0)
                        return r;
        }
        return r;
}

int dispatch_check_definitions(Extractor *e, Error *error) {
        int r = poll_until_settled(e, error);

        return r >= 0 && e->policy.stop_at > 0 ? stop_on_finding(e, error) : r;
}

int dispatch_poll(Extractor *e, Error *error) {
        if (e->policy.stop_at > 0 && e->record->position >= e->policy.stop_at)
                return stop_on_finding(e, error);
        if (e->policy.stop_at > 0)
                return e->source ? schema_policy_while_stopping(&e->policy, e->source, e->tables, error) : 0;

        if (!e->source || !e->checked || wait_reload_is_pending() ||
            (!e->policy.stuck && now_usec() < e->policy.retry_usec))
                return 0;
        return poll_until_settled(e, error);
}

/* Returns 0 if the table's changes may be read, and 1 if hdeprep has just allowed that. */
static int check_not_hidden(Extractor *e, uint64_t table_id, Error *error) {
        int r;

        if (!map_get(&e->policy.hidden, table_id))
                return 0;

        r = load_prep(e, /* quietly= */ false, error);
        if (r < 0)
                return r;
        return map_get(&e->policy.hidden, table_id) ? stop_on_finding(e, error) : 1;
}

static int answer_altered(Extractor *e, const SourceEvent *doubt, Error *error) {
        int r;

        if (schema_policy_table_is_unchanged(e->source, prep_table(e->tables, doubt->event.change.table->id),
                                             doubt->present))
                return 0;

        r = load_prep(e, /* quietly= */ false, error);
        if (r < 0)
                return r;

        /* This makes the driver poll at once. */
        e->source->ops->expect(e->source, e->tables);
        return poll_until_settled(e, error);
}

static int answer_unknown_definition(Extractor *e, const SourceEvent *doubt, Error *error) {
        _cleanup_(error_done) Error changed = {};
        int r;

        (void) definition_changed(e->server->name, prep_table(e->tables, doubt->event.change.table->id)->table,
                                  doubt->difference, &changed);

        /* hdeprep may have just written a prep file that has the definition. */
        r = load_prep(e, /* quietly= */ false, error);

        /* The table may have been altered and altered back. The catalogue no longer shows the definition in between,
         * but a prep file with a later position accepts it. */
        if (r == 0 && e->config->follow_schema && e->policy.stop_at == 0) {
                r = schema_policy_follow(&e->policy, e->config, e->source, e->tables, error);
                if (r >= 0)
                        r = load_prep(e, /* quietly= */ true, error);
        }
        if (r != 0)
                return r;

        /* The catalogue describes a change better than the log, which cannot show that a column was renamed. */
        if (e->policy.stop_at > 0 && streq_ptr(e->policy.finding.table, changed.table))
                return stop_on_finding(e, error);
        error_move(error, &changed);
        return -EPROTO;
}

static int answer_doubt(Extractor *e, const SourceEvent *doubt, Error *error) {
        int r;

        if (doubt->doubt == DOUBT_ALTERED)
                return answer_altered(e, doubt, error);

        r = check_not_hidden(e, doubt->event.change.table->id, error);
        if (r != 0)
                return r;
        if (doubt->doubt == DOUBT_UNKNOWN_DEFINITION)
                return answer_unknown_definition(e, doubt, error);

        /* hdeprep may have just written a prep file that asks for the change. */
        return load_prep(e, /* quietly= */ false, error);
}

void dispatch_forget_tables(Extractor *e) {
        FOREACH_ARRAY(entry, e->table_numbers.entries, e->table_numbers.n_entries)
                free(entry->value);
        map_done(&e->table_numbers);
}

static uint32_t find_table_number(Extractor *e, const Table *table) {
        uint32_t *number = map_get(&e->table_numbers, (uintptr_t) table);

        if (!number) {
                number = xnew0(uint32_t, 1);
                *number = ring_writer_table(e->writer, table);
                map_put(&e->table_numbers, (uintptr_t) table, number);
        }
        return *number;
}

/* Takes a change, or the schema event that stands for a withheld one. */
static int take_change(Extractor *e, const Event *event, Error *error) {
        const Change *change = &event->change;
        int r = check_not_hidden(e, event->type == EVENT_CHANGE ? change->table->id : event->schema.table_id, error);

        /* The driver has completed the change from the earlier prep file, so the transaction is read again. */
        if (r != 0) {
                e->restart.due = r > 0;
                return r;
        }

        /* The cause may be the very change that stops the extractor, such as a partition that is not prepared. */
        if (event->type == EVENT_SCHEMA && e->policy.stop_at > 0)
                return stop_on_finding(e, error);

        ring_writer_note_change(e->writer, change->origin);
        if (event->type == EVENT_SCHEMA)
                ring_writer_add_schema(e->writer, &event->schema);
        else
                ring_writer_add(e->writer, find_table_number(e, change->table), change);
        return 0;
}

int dispatch_event(Extractor *e, const SourceEvent *next, Error *error) {
        const Event *event = &next->event;
        int r = history_replay_check(&e->replay, e->source, e->tables, event, error);

        if (r <= 0 || is_past_restart(e, event))
                return MIN(r, 0);

        switch (event->type) {
        case EVENT_BEGIN:
                ring_writer_begin(e->writer, event->change.transaction);
                return 0;
        case EVENT_CHANGE:
                return take_change(e, event, error);
        case EVENT_SCHEMA:
                if (event->schema.kind == SCHEMA_WITHHELD)
                        return take_change(e, event, error);
                ring_writer_add_schema(e->writer, &event->schema);
                return 0;
        case EVENT_DOUBT:
                ring_writer_note_change(e->writer, event->change.origin);
                return answer_doubt(e, next, error);
        case EVENT_COMMIT:
                ring_writer_note_resume(e->writer, next->token, next->schema_revision);
                ring_writer_commit(e->writer, event->position);
                return 0;
        case EVENT_PROGRESS:
                ring_writer_note_resume(e->writer, next->token, 0);
                ring_writer_progress(e->writer, event->position);
                return 0;
        }
        return 0;
}
