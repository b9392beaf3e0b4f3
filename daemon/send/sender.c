#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/message.h"
#include "log/trace.h"
#include "schema/startup_check.h"
#include "send/internal.h"
#include "send/provenance.h"
#include "server/drivers.h"
#include "state/apply_limit.h"
#include "state/request.h"

#define SYNC_INTERVAL_USEC (10 * USEC_PER_SEC)
#define LOOK_INTERVAL_USEC (500 * USEC_PER_MSEC)
#define PAUSE_POLL_USEC (5 * USEC_PER_MSEC)

int sender_publish(Sender *d, Durability durability, Error *error) {
        if (now_usec() >= d->synced_usec + SYNC_INTERVAL_USEC && !d->options.pooled)
                durability = DURABLE;
        if (durability == DURABLE)
                d->synced_usec = now_usec();
        return server_status_write_destination(d->status, d->index, &d->record, durability, error);
}

int sender_needs_resync(const Sender *d, char *const *labels, const char *why, Error *error) {
        _cleanup_free_ char *words = text_shell_words(labels);

        error_fill(error, -ERANGE, MSG_NEEDS_RESYNC, "Destination %s of %s needs a resync: %s.", d->destination->name,
                   d->server->name, why);
        error_hint(error, "Run: hdectl resync %s:%s%s", d->server->name, d->destination->name, words);
        if (error && !d->record.holding && d->destination->copy && sink_find(&d->destination->endpoint, NULL)->scan)
                error_hint(error, "%s. Or, to write only the rows that differ: hdectl verify --repair %s:%s",
                           error->hint, d->server->name, d->destination->name);
        error_table(error, labels ? labels[0] : NULL);
        return -ERANGE;
}

void sender_clear_error(Sender *d) {
        _cleanup_(error_done) Error warning = {};
        bool has_parked = d->applier.parking && d->record.n_parked > 0;

        if (has_parked)
                parking_describe(d->applier.parking, &warning);
        server_status_write_error(d->status, d->index, has_parked ? &warning : NULL);
}

static void count_parked(Sender *d, bool always_show) {
        uint64_t n_parked = parking_rows(d->applier.parking)->n_rows;

        if (n_parked != d->record.n_parked || (always_show && n_parked > 0)) {
                d->record.n_parked = n_parked;
                if (!d->outage.logged)
                        sender_clear_error(d);
        }
}

/* A destination that was restored to before a retry lacks rows again that are no longer on the list. */
static int repair_unlisted_rows(Sender *d, Error *error) {
        const ParkedRows *parked = parking_rows(d->applier.parking);
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(&d->checkpoints, &i));) {
                const PrepTable *t = prep_table(d->tables, entry->id);

                if (!t || entry->n_parked == 0 || !table_state_gets_changes(entry->state) ||
                    entry->n_parked <= parked_rows_count(parked, entry->id))
                        continue;

                bool is_log = !d->applier.sink->ops->scan, repairs = is_log || d->destination->copy;
                _cleanup_free_ char *word = text_shell_words((char *[]){t->table->label, NULL});
                Error *warning = error_list_add(&d->notices);

                error_fill(warning, 0, MSG_PARKED,
                           "Table %s at %s lacks rows that were parked and are no longer listed, as after a restore.%s",
                           t->table->label, d->destination->name, repairs ? " The sender repairs it." : "");
                if (!repairs)
                        error_hint(warning, "To make it equal to the source's, run: hdectl verify --repair %s:%s%s",
                                   d->server->name, d->destination->name, word);
                error_table(warning, t->table->label);

                entry = checkpoints_change(&d->checkpoints, entry->id);
                if (repairs)
                        entry->state = is_log ? TABLE_TO_RECOPY : table_state_for_repair(t, entry);
        }
        return d->notices.n_errors > 0 ? sender_commit(d, d->record.position, error) : 0;
}

int sender_connect(Sender *d, bool afresh, Error *error) {
        int r = connect_destination(d, afresh, error);

        if (r >= 0)
                r = parking_open(d->applier.sink, server_status_init_id(d->status), &d->checkpoints, d->record.stored,
                                 &d->applier.parking, error);
        if (r >= 0)
                r = repair_unlisted_rows(d, error);
        if (r < 0)
                return r;

        d->record.n_withdrawn = checkpoints_count(&d->checkpoints, TABLE_WITHDRAWN);
        count_parked(d, /* always_show= */ true);
        return 0;
}

/* Something has succeeded, so any outage is over. */
static void end_outage(Sender *d) {
        if (backoff_end(&d->outage, d->server->name, d->destination->name))
                sender_clear_error(d);
}

int sender_commit(Sender *d, Position position, Error *error) {
        _cleanup_(progress_done) Progress progress = {
                .init_id = server_status_init_id(d->status),
                .position = position,
        };
        int r = isolator_conclude(&d->applier, error);
        uint64_t n_conflicts = d->applier.n_conflicts;

        assert(d->pending_commits.n_under_way == 0);

        if (r >= 0 && d->applier.parking && (d->checkpoints.dirty || parking_is_dirty(d->applier.parking)))
                parked_rows_note_counts(parking_rows(d->applier.parking), &d->checkpoints);
        progress.tables = r >= 0 && d->checkpoints.dirty ? checkpoints_format(&d->checkpoints) : NULL;

        if (r >= 0)
                r = provenance_stamp(d, &progress, error);
        if (r >= 0)
                r = skip_before_commit(d, error);
        bool parks = parking_is_dirty(d->applier.parking);
        if (r >= 0)
                r = parking_before_commit(d->applier.parking, error);
        if (r >= 0)
                r = applier_commit(&d->applier, &progress, error);
        if (r < 0) {
                if (r == -ERESTART || error_is_refusal(error))
                        (void) skip_withdraw(d, NULL);
                return r;
        }

        if (d->applier.parking) {
                parking_after_commit(d->applier.parking, d->checkpoints.dirty ? &d->checkpoints : NULL, position);
                count_parked(d, /* always_show= */ parks);
        }
        if (progress.tables) {
                string_replace(&d->stored_checkpoints, TAKE_PTR(progress.tables));
                d->record.n_withdrawn = checkpoints_count(&d->checkpoints, TABLE_WITHDRAWN);
        }
        d->checkpoints.dirty = false;
        d->record.stored = position;
        d->record.n_conflicts += n_conflicts;
        d->heard_usec = now_usec();
        end_outage(d);
        log_error_list(&d->notices);
        error_list_done(&d->notices);
        return skip_after_commit(d, error);
}

void sender_rollback(Sender *d) {
        skip_rollback(d);
        applier_rollback(&d->applier);
        bindings_clear(d);
        error_list_done(&d->notices);
        d->reader_positioned = false;
        if (d->checkpoints.dirty) {
                (void) checkpoints_parse(&d->checkpoints, d->stored_checkpoints);
                d->snapshot_done = false;
        }
}

void sender_disconnect(Sender *d) {
        snapshot_wait_done(&d->copy_wait);
        skip_rollback(d);
        compactor_done(&d->applier.compactor);
        bindings_clear(d);
        applier_done(&d->applier);
        d->applier = (Applier){};
        error_list_done(&d->notices);
        d->reader_positioned = d->snapshot_done = d->sink_is_spent = false;
}

static int load_prep(Sender *d, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        PreparedDestination prepared;
        int r;

        r = startup_check_prep(d->config, d->server, &prep, error);
        if (r >= 0)
                r = rules_check_prepared(d->config, d->server, d->configured, prep_server(prep, d->server->name),
                                         &prepared, error);
        if (r < 0)
                return r;

        snapshot_wait_done(&d->copy_wait);
        bindings_clear(d);
        prepared_destination_done(&d->prepared);
        d->prepared = prepared;
        d->destination = &d->prepared.destination;
        prep_free(d->prep);
        d->prep = TAKE_PTR(prep);
        d->tables = prep_server(d->prep, d->server->name);
        d->snapshot_done = false;
        return 0;
}

static int take_lock(Sender *d, Error *error) {
        DestinationEntry entry;
        int r;

        r = d->options.index > 0
                    ? server_status_find_at(d->status, d->options.index, d->destination->name, &entry, NULL)
                    : 0;
        if (r <= 0)
                r = server_status_find(d->status, d->destination->name, &entry, error);
        if (r == 0) {
                r = server_status_add(d->status, (char *[]){d->destination->name, NULL}, error);
                if (r >= 0)
                        r = server_status_find(d->status, d->destination->name, &entry, error);
        }
        if (r <= 0)
                return r < 0 ? r
                             : error_set(error, -ENOENT, MSG_COMMAND_FAILED, "Destination %s was dropped just now.",
                                         d->destination->name);

        d->index = entry.index;
        r = server_status_lock(d->status, d->index, error);
        return r < 0 ? r : server_status_read_destination(d->status, d->index, &d->record, error);
}

int sender_open(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                SenderOptions options, Sender **ret, Error *error) {
        _cleanup_(sender_freep) Sender *d = xnew0(Sender, 1);
        _cleanup_free_ char *last_error = NULL;
        int r;

        *d = (Sender){config, server, destination, options, .configured = destination, .synced_usec = now_usec()};

        r = server_status_open(server, true, &d->status, error);
        if (r >= 0)
                r = take_lock(d, error);
        if (r < 0)
                return r;
        d->reader = ring_reader_new(server, d->status);

        /* An outage outlasts the turn in which it was logged. */
        last_error = server_status_read_error(d->status, d->index);
        if (options.pooled && last_error && d->record.state == WORKER_CONNECTING)
                d->outage = backoff_resumed(last_error);
        else if (last_error && !startswith(last_error, message_get(MSG_PARKED)->code))
                server_status_write_error(d->status, d->index, NULL);
        d->outage.recurrence = options.recurrence;

        if (!options.pooled || d->record.state != WORKER_WAITING)
                d->record.state = WORKER_CONNECTING;
        d->record.exit_status = 0;
        d->record.turn_usec = wall_usec();
        /* A step meets a full disk again, and can wait. */
        r = sender_publish(d, GAUGE, error);
        if (r < 0 && !disk_is_full(r))
                return r;

        *ret = TAKE_PTR(d);
        return 0;
}

Sender *sender_free(Sender *d) {
        if (!d)
                return NULL;
        sender_disconnect(d);
        skip_done(d);
        checkpoints_done(&d->checkpoints);
        ring_reader_free(d->reader);
        server_status_free(d->status);
        prep_free(d->prep);
        prepared_destination_done(&d->prepared);
        free(d->stored_checkpoints);
        free(d->database);
        return mfree(d);
}

void sender_reconfigure(Sender *d, const Config *config, const ServerConfig *server,
                        const DestinationConfig *destination) {
        bindings_clear(d);
        if (!destination_connects_alike(destination, d->destination))
                sender_disconnect(d);

        d->config = config;
        d->server = server;
        d->destination = d->configured = destination;
        if (d->applier.sink) {
                d->applier.sink->spec.config = config;
                d->applier.sink->spec.server = server;
                d->applier.sink->spec.destination = destination;
        }

        /* The next step loads it again, and checks it against the new rules. */
        d->prep = prep_free(d->prep);
        d->tables = NULL;

        ring_reader_free(d->reader);
        d->reader = ring_reader_new(server, d->status);
        d->reader_positioned = d->snapshot_done = false;
        d->outage.retry_usec = d->due_usec = 0;
}

/* Looks at the ring's end first and at the prep file second, so that no change is met before its table is known. */
static int look(Sender *d, Error *error) {
        int r = ring_reader_refresh(d->reader, &d->ring, error);

        if (r == -ERESTART)
                d->reader_positioned = false;
        else if (r < 0)
                return r;
        return !d->prep || prep_is_outdated(d->config, d->prep) ? load_prep(d, error) : 0;
}

static int place(Sender *d, Error *error) {
        int r;

        if (d->reader_positioned)
                return 0;

        r = ring_reader_seek(d->reader, d->record.position, d->record.address, error);
        if (r == -ERANGE && error->code == MSG_QUEUE_OVERTAKEN) {
                d->record.holding = false;
                return sender_needs_resync(d, NULL, "the ring no longer has all the changes that it lacks", error);
        }
        if (r < 0)
                return r;

        d->reader_positioned = true;
        return look(d, error);
}

static void update_state(Sender *d) {
        bool alike = true;
        size_t i = 0;

        /* Tables from different snapshots are of one age once the stream has passed the last of those. */
        for (const TableCheckpoint *entry;
             d->record.state != WORKER_RUNNING && (entry = checkpoints_next(&d->checkpoints, &i));)
                alike = alike && (entry->state != TABLE_STREAMING || entry->copied <= d->record.position);

        d->record.state = alike && sender_snapshot_is_done(d) ? WORKER_RUNNING : WORKER_COPYING;
        d->record.prep_usec =
                d->record.state == WORKER_RUNNING && d->schema_sync_at == UINT64_MAX ? d->tables->time_usec : 0;
        if (d->record.state == WORKER_RUNNING && d->ring.overflow_bytes == 0 &&
            LESS_BY(d->ring.address, d->record.address) < d->server->queue_file_bytes)
                d->record.catching_up = false;
}

static int step(Sender *d, uint64_t until_usec, Error *error) {
        DestinationRecord before = d->record;
        int r, more;

        r = look(d, error);
        if (r >= 0)
                r = skip_take_request(d, error);
        if (r >= 0)
                r = resync_request_take_requests(d, error);
        if (r < 0)
                return r;

        if (!d->applier.sink && d->options.pooled && d->record.prep_usec == d->tables->time_usec && !d->outage.logged) {
                r = place(d, error);
                if (r >= 0 && d->reader_positioned && d->record.prep_usec == d->tables->time_usec)
                        r = batch_skim(d, error);
                else if (r >= 0)
                        return SENDER_BUSY;
                if (r <= 0)
                        return r < 0 ? r : SENDER_IDLE;
        }

        r = d->applier.sink && d->snapshot_done && d->record.address >= d->ring.address ? connect_probe(d, error) : 0;
        if (r >= 0 && !d->applier.sink)
                r = sender_connect(d, false, error);
        if (r >= 0 && !d->snapshot_done) {
                r = snapshot_copy(d, until_usec, error);
                d->snapshot_done = r > 0;
                d->schema_sync_at = 0;
                if (d->sink_is_spent)
                        sender_disconnect(d);
        }
        if (r >= 0 && d->snapshot_done)
                r = place(d, error);
        if (r < 0)
                return r;
        if (!d->snapshot_done || !d->reader_positioned)
                return SENDER_BUSY;

        batch_read_limit(d);
        bool paused = d->record.position >= d->limit, due = now_usec() >= d->due_usec || d->limit != APPLY_LIMIT_NONE;

        more = due && !paused ? batch_apply(d, d->copy_wait.source ? USEC_INFINITY : until_usec, error) : 0;
        if (more < 0)
                return snapshot_wait_pass_failure(d, error) ? SENDER_BUSY : more;
        if (!more && !d->options.drain && d->record.n_changes > before.n_changes)
                d->due_usec = now_usec() + d->destination->send_interval_usec;

        r = d->snapshot_done && d->reader_positioned && d->record.position >= d->schema_sync_at
                    ? schema_sync_catch_up(d, error)
                    : 0;
        if (r < 0)
                return r;
        r = d->snapshot_done && d->copy_wait.state == SNAPSHOT_WAIT_STREAMING ? snapshot_wait_advance(d, more || paused)
                                                                              : 0;
        if (r < 0)
                return r;
        more = more || !sender_snapshot_is_done(d);

        /* A pooled sender has others to serve meanwhile. */
        if (paused && !d->options.pooled) {
                more = true;
                r = wait_until(now_usec() + PAUSE_POLL_USEC);
                if (r < 0)
                        return r;
        }

        update_state(d);
        r = memcmp(&before, &d->record, sizeof before) != 0 ? sender_publish(d, GAUGE, error) : 0;
        return r < 0 ? r : more ? SENDER_BUSY : SENDER_IDLE;
}

int sender_step(Sender *d, uint64_t until_usec, Error *error) {
        int r;

        d->replaying = false;
        /* A turn must not end before it is stored that a mend was given up. */
        do
                r = step(d, until_usec, error);
        while (r == SENDER_BUSY && d->given_up > 0);

        if (r == -ERESTART) {
                sender_rollback(d);
                d->replaying = d->applier.isolating_errors;
                return SENDER_BUSY;
        }
        /* After an exit on an error of the source, systemd would begin the same copy again within seconds. */
        bool source_failed = r < 0 && r != -ECANCELED && error->code == MSG_SOURCE_FAILED;
        if ((r == -ENOTCONN || disk_is_full(r) || source_failed) && !d->options.drain) {
                backoff_note(&d->outage, error, d->config->retry_interval_usec);
                if (d->applier.sink)
                        backoff_note_lost_work(&d->outage, error, now_usec() - d->heard_usec,
                                               d->config->retry_interval_usec);
                sender_disconnect(d);
                server_status_write_error(d->status, d->index, error);
                d->record.state = WORKER_CONNECTING;
                r = sender_publish(d, GAUGE, error);
                return r < 0 && !disk_is_full(r) ? r : SENDER_OUTAGE;
        }

        if (r >= 0 && d->snapshot_done)
                end_outage(d);
        return r;
}

int sender_wait(Sender *d, Error *error) {
        uint64_t now = now_usec(), soon = now + LOOK_INTERVAL_USEC;
        int r = 0;

        if (!d->outage.logged) {
                trace_stage(STAGE_IDLE);
                return now < d->due_usec ? wait_until(MIN(soon, d->due_usec)) : server_status_wait(d->status, soon);
        }

        trace_stage(d->outage.back == MSG_SOURCE_BACK ? STAGE_SOURCE : STAGE_DESTINATION);
        while (r >= 0 && now_usec() < d->outage.retry_usec && !wait_reload_is_pending() &&
               !request_is_pending(d->server, d->destination->name, REQUEST_DETACH))
                r = wait_until(MIN(d->outage.retry_usec, now_usec() + LOOK_INTERVAL_USEC));
        return r;
}

const DestinationRecord *sender_record(const Sender *d) {
        return &d->record;
}

const Backoff *sender_outage(const Sender *d) {
        return &d->outage;
}

bool sender_snapshot_is_done(const Sender *d) {
        return d->snapshot_done && d->copy_wait.state == SNAPSHOT_WAIT_NONE;
}

bool sender_is_replaying(const Sender *d) {
        return d->replaying || d->copy_isolates || d->copy_wait.state != SNAPSHOT_WAIT_NONE;
}

Position sender_ring_position(const Sender *d) {
        return d->ring.position;
}

void sender_finish(Sender *d, WorkerState state, const Error *error) {
        d->record.state = state;
        if (error) {
                d->record.state = error->code == MSG_NEEDS_RESYNC ? WORKER_NEEDS_RESYNC : WORKER_FAILED;
                d->record.exit_status = (uint64_t) message_get(error->code)->exit_status;
                d->record.prep_usec = 0;
                server_status_write_error(d->status, d->index, error);
        }
        (void) sender_publish(d, error || !d->options.pooled ? DURABLE : GAUGE, NULL);
}
