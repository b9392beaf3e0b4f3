#include "send/session/session.h"

#include "base/strv.h"
#include "log/message.h"
#include "schema/startup_check.h"

#define SYNC_INTERVAL_USEC (10 * USEC_PER_SEC)

int session_publish(Session *s, Durability durability, Error *error) {
        if (now_usec() >= s->synced_usec + SYNC_INTERVAL_USEC && !s->pooled)
                durability = DURABLE;
        if (durability == DURABLE)
                s->synced_usec = now_usec();
        return server_status_write_destination(s->status, s->index, &s->record, durability, error);
}

int session_needs_resync(const Session *s, char *const *labels, const char *why, Error *error) {
        _cleanup_free_ char *words = text_shell_words(labels);

        error_fill(error, -ERANGE, MSG_NEEDS_RESYNC, "Destination %s of %s needs a resync: %s.", s->destination->name,
                   s->server->name, why);
        error_hint(error, "Run: hdectl resync %s:%s%s", s->server->name, s->destination->name, words);
        if (error && !s->record.holding && s->destination->copy &&
            sink_find(&s->destination->endpoint, NULL)->features & SINK_TABLES)
                error_hint(error, "%s. Or, to write only the rows that differ: hdectl verify --repair %s:%s",
                           error->hint, s->server->name, s->destination->name);
        error_table(error, labels ? labels[0] : NULL);
        return -ERANGE;
}

void session_clear_error(Session *s) {
        _cleanup_(error_done) Error warning = {};
        bool has_parked = s->applier.parking && s->record.n_parked > 0;

        if (has_parked)
                parking_describe(s->applier.parking, &warning);
        server_status_write_error(s->status, s->index, has_parked ? &warning : NULL);
}

void session_count_parked(Session *s, bool always_show) {
        uint64_t n_parked = parking_rows(s->applier.parking)->n_rows;

        if (n_parked != s->record.n_parked || (always_show && n_parked > 0)) {
                s->record.n_parked = n_parked;
                if (!s->outage.logged)
                        session_clear_error(s);
        }
}

void session_end_outage(Session *s) {
        if (backoff_end(&s->outage, s->server->name, s->destination->name))
                session_clear_error(s);
}

void session_clear_bindings(Session *s) {
        FOREACH_ARRAY(slot, s->bindings.entries, s->bindings.n_entries) {
                Binding *binding = slot->value;

                if (binding)
                        table_writer_done(&s->applier, &binding->writer);
                free(binding);
        }
        map_done(&s->bindings);
        map_done(&s->open_bindings);
}

int session_close_writers(Session *s, Error *error) {
        int r = applier_settle(&s->applier, error);

        FOREACH_ARRAY(slot, s->open_bindings.entries, s->open_bindings.n_entries)
                if (slot->value)
                        table_writer_done(&s->applier, &((Binding *) slot->value)->writer);
        map_done(&s->open_bindings);
        return r;
}

static int load_prep(Session *s, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        PreparedDestination prepared;
        int r;

        r = startup_check_prep(s->config, s->server, &prep, error);
        if (r >= 0)
                r = rules_check_prepared(s->config, s->server, s->configured, prep_server(prep, s->server->name),
                                         &prepared, error);
        if (r < 0)
                return r;

        s->epoch++;
        session_clear_bindings(s);
        prepared_destination_done(&s->prepared);
        s->prepared = prepared;
        s->destination = &s->prepared.destination;
        prep_free(s->prep);
        s->prep = TAKE_PTR(prep);
        s->tables = prep_server(s->prep, s->server->name);
        s->snapshot_done = false;
        return 0;
}

/* Reads the ring's end first and the prep file second, so that no change is read before its table is known. */
int session_refresh(Session *s, Error *error) {
        int r = ring_reader_refresh(s->reader, &s->ring, error);

        if (r == -ERESTART)
                s->reader_positioned = false;
        else if (r < 0)
                return r;
        return !s->prep || prep_is_outdated(s->config, s->prep) ? load_prep(s, error) : 0;
}

int session_position_reader(Session *s, Error *error) {
        int r;

        if (s->reader_positioned)
                return 0;

        r = ring_reader_seek(s->reader, s->record.position, s->record.address, error);
        if (r == -ERANGE && error->code == MSG_QUEUE_OVERTAKEN) {
                s->record.holding = false;
                return session_needs_resync(s, NULL, "the ring no longer has all the changes that it lacks", error);
        }
        if (r < 0)
                return r;

        s->reader_positioned = true;
        return session_refresh(s, error);
}

static int take_lock(Session *s, size_t index, Error *error) {
        DestinationEntry entry;
        int r;

        r = index > 0 ? server_status_find_at(s->status, index, s->destination->name, &entry, NULL) : 0;
        if (r <= 0)
                r = server_status_find(s->status, s->destination->name, &entry, error);
        if (r == 0) {
                r = server_status_add(s->status, (char *[]){s->destination->name, NULL}, error);
                if (r >= 0)
                        r = server_status_find(s->status, s->destination->name, &entry, error);
        }
        if (r <= 0)
                return r < 0 ? r
                             : error_set(error, -ENOENT, MSG_COMMAND_FAILED, "Destination %s was dropped just now.",
                                         s->destination->name);

        s->index = entry.index;
        r = server_status_lock(s->status, s->index, error);
        return r < 0 ? r : server_status_read_destination(s->status, s->index, &s->record, error);
}

int session_open(Session *s, size_t index, Error *error) {
        _cleanup_free_ char *last_error = NULL;
        int r;

        s->configured = s->destination;
        s->synced_usec = now_usec();
        r = server_status_open(s->server, true, &s->status, error);
        if (r >= 0)
                r = take_lock(s, index, error);
        if (r < 0)
                return r;
        s->reader = ring_reader_new(s->server, s->status);

        /* With pooled senders, an outage may have begun, and been logged, in an earlier turn. */
        last_error = server_status_read_error(s->status, s->index);
        if (s->pooled && last_error && s->record.state == WORKER_CONNECTING)
                s->outage = backoff_resumed(last_error);
        else if (last_error && error_line_code(last_error) != MSG_PARKED)
                server_status_write_error(s->status, s->index, NULL);

        if (!s->pooled || s->record.state != WORKER_WAITING)
                s->record.state = WORKER_CONNECTING;
        s->record.exit_status = s->record.copy_floor = 0;
        s->record.turn_usec = wall_usec();

        /* A full disk is not an error here. The first step runs into it again, and can wait for room. */
        r = session_publish(s, UNSYNCED, error);
        return r < 0 && !disk_is_full(r) ? r : 0;
}

void session_done(Session *s) {
        checkpoints_done(&s->checkpoints);
        ring_reader_free(s->reader);
        server_status_free(s->status);
        prep_free(s->prep);
        prepared_destination_done(&s->prepared);
        stored_checkpoints_done(&s->stored_checkpoints);
        free(s->database);
}
