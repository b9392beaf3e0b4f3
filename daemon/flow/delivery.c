#include "base/strv.h"
#include "base/wait.h"
#include "flow/delivery_state.h"
#include "flow/drivers.h"
#include "flow/provenance.h"
#include "flow/start_check.h"
#include "log/log.h"
#include "log/message.h"
#include "log/trace.h"
#include "queue/gate.h"
#include "queue/request.h"

#define SYNC_INTERVAL_USEC (10 * USEC_PER_SEC)
#define LOOK_INTERVAL_USEC (500 * USEC_PER_MSEC)
#define PAUSE_POLL_USEC (5 * USEC_PER_MSEC)

int delivery_publish(Delivery *d, Durability durability, Error *error) {
        if (now_usec() >= d->synced_usec + SYNC_INTERVAL_USEC && !d->options.pooled)
                durability = DURABLE;
        if (durability == DURABLE)
                d->synced_usec = now_usec();
        return server_status_write_destination(d->status, d->index, &d->record, durability, error);
}

int delivery_needs_resync(const Delivery *d, char *const *labels, const char *why, Error *error) {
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

void delivery_clear_error(Delivery *d) {
        _cleanup_(error_done) Error warning = {};
        bool has_parked = d->applier.parking && d->record.n_parked > 0;

        if (has_parked)
                parking_describe(d->applier.parking, &warning);
        server_status_write_error(d->status, d->index, has_parked ? &warning : NULL);
}

static void count_parked(Delivery *d, bool always_show) {
        uint64_t n_parked = parking_rows(d->applier.parking)->n_rows;

        if (n_parked != d->record.n_parked || (always_show && n_parked > 0)) {
                d->record.n_parked = n_parked;
                if (!d->outage.logged)
                        delivery_clear_error(d);
        }
}

/* A destination that was restored to before a retry lacks rows again that are no longer on the list. */
static int repair_unlisted_rows(Delivery *d, Error *error) {
        const ParkedRows *parked = parking_rows(d->applier.parking);
        size_t i = 0;

        for (LedgerEntry *entry; (entry = ledger_next(&d->ledger, &i));) {
                const PrepTable *t = prep_table(d->tables, entry->id);

                if (!t || entry->n_parked == 0 || !standing_gets_changes(entry->standing) ||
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

                entry = ledger_change(&d->ledger, entry->id);
                if (repairs)
                        entry->standing = is_log ? STANDING_TO_RECOPY : standing_for_repair(t, entry);
        }
        return d->notices.n_errors > 0 ? delivery_commit(d, d->record.position, error) : 0;
}

int delivery_connect(Delivery *d, bool afresh, Error *error) {
        int r = resume_connect(d, afresh, error);

        if (r >= 0)
                r = parking_open(d->applier.sink, server_status_init_id(d->status), &d->ledger, d->record.stored,
                                 &d->applier.parking, error);
        if (r >= 0)
                r = repair_unlisted_rows(d, error);
        if (r < 0)
                return r;

        d->record.n_withdrawn = ledger_count(&d->ledger, STANDING_WITHDRAWN);
        count_parked(d, /* always_show= */ true);
        return 0;
}

/* Something has succeeded, so any outage is over. */
static void end_outage(Delivery *d) {
        if (outage_end(&d->outage, d->server->name, d->destination->name))
                delivery_clear_error(d);
}

int delivery_commit(Delivery *d, Position position, Error *error) {
        _cleanup_(progress_done) Progress progress = {
                .init_id = server_status_init_id(d->status),
                .position = position,
        };
        int r = sieve_conclude(&d->applier, error);
        uint64_t n_conflicts = d->applier.n_conflicts;

        assert(d->flights.n_under_way == 0);

        if (r >= 0 && d->applier.parking && (d->ledger.dirty || parking_is_dirty(d->applier.parking)))
                parked_rows_note_counts(parking_rows(d->applier.parking), &d->ledger);
        progress.tables = r >= 0 && d->ledger.dirty ? ledger_format(&d->ledger) : NULL;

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
                parking_after_commit(d->applier.parking, d->ledger.dirty ? &d->ledger : NULL, position);
                count_parked(d, /* always_show= */ parks);
        }
        if (progress.tables) {
                string_replace(&d->stored_ledger, TAKE_PTR(progress.tables));
                d->record.n_withdrawn = ledger_count(&d->ledger, STANDING_WITHDRAWN);
        }
        d->ledger.dirty = false;
        d->record.stored = position;
        d->record.n_conflicts += n_conflicts;
        d->heard_usec = now_usec();
        end_outage(d);
        log_error_list(&d->notices);
        error_list_done(&d->notices);
        return skip_after_commit(d, error);
}

void delivery_rollback(Delivery *d) {
        skip_rollback(d);
        applier_rollback(&d->applier);
        bindings_clear(d);
        error_list_done(&d->notices);
        d->placed = false;
        if (d->ledger.dirty) {
                (void) ledger_parse(&d->ledger, d->stored_ledger);
                d->planned = false;
        }
}

void delivery_disconnect(Delivery *d) {
        copy_wait_done(&d->copy_wait);
        skip_rollback(d);
        merger_done(&d->applier.merger);
        bindings_clear(d);
        applier_done(&d->applier);
        d->applier = (Applier){};
        error_list_done(&d->notices);
        d->placed = d->planned = d->sink_is_spent = false;
}

static int load_prep(Delivery *d, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        PreparedDestination prepared;
        int r;

        r = start_check_prep(d->config, d->server, &prep, error);
        if (r >= 0)
                r = rules_check_prepared(d->config, d->server, d->configured, prep_server(prep, d->server->name),
                                         &prepared, error);
        if (r < 0)
                return r;

        copy_wait_done(&d->copy_wait);
        bindings_clear(d);
        prepared_destination_done(&d->prepared);
        d->prepared = prepared;
        d->destination = &d->prepared.destination;
        prep_free(d->prep);
        d->prep = TAKE_PTR(prep);
        d->tables = prep_server(d->prep, d->server->name);
        d->planned = false;
        return 0;
}

static int take_lock(Delivery *d, Error *error) {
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

int delivery_open(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                  DeliveryOptions options, Delivery **ret, Error *error) {
        _cleanup_(delivery_freep) Delivery *d = xnew0(Delivery, 1);
        _cleanup_free_ char *last_error = NULL;
        int r;

        *d = (Delivery){config, server, destination, options, .configured = destination, .synced_usec = now_usec()};

        r = server_status_open(server, true, &d->status, error);
        if (r >= 0)
                r = take_lock(d, error);
        if (r < 0)
                return r;
        d->reader = ring_reader_new(server, d->status);

        /* An outage outlasts the turn in which it was logged. */
        last_error = server_status_read_error(d->status, d->index);
        if (options.pooled && last_error && d->record.state == WORKER_CONNECTING)
                d->outage = outage_resumed(last_error);
        else if (last_error && !startswith(last_error, message_get(MSG_PARKED)->code))
                server_status_write_error(d->status, d->index, NULL);
        d->outage.recurrence = options.recurrence;

        if (!options.pooled || d->record.state != WORKER_WAITING)
                d->record.state = WORKER_CONNECTING;
        d->record.exit_status = 0;
        d->record.turn_usec = wall_usec();
        /* A step meets a full disk again, and can wait. */
        r = delivery_publish(d, GAUGE, error);
        if (r < 0 && !disk_is_full(r))
                return r;

        *ret = TAKE_PTR(d);
        return 0;
}

Delivery *delivery_free(Delivery *d) {
        if (!d)
                return NULL;
        delivery_disconnect(d);
        skip_done(d);
        ledger_done(&d->ledger);
        ring_reader_free(d->reader);
        server_status_free(d->status);
        prep_free(d->prep);
        prepared_destination_done(&d->prepared);
        free(d->stored_ledger);
        free(d->database);
        return mfree(d);
}

void delivery_reconfigure(Delivery *d, const Config *config, const ServerConfig *server,
                          const DestinationConfig *destination) {
        bindings_clear(d);
        if (!destination_connects_alike(destination, d->destination))
                delivery_disconnect(d);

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
        d->placed = d->planned = false;
        d->outage.retry_usec = d->due_usec = 0;
}

/* Looks at the ring's end first and at the prep file second, so that no change is met before its table is known. */
static int look(Delivery *d, Error *error) {
        int r = ring_reader_refresh(d->reader, &d->ring, error);

        if (r == -ERESTART)
                d->placed = false;
        else if (r < 0)
                return r;
        return !d->prep || prep_is_outdated(d->config, d->prep) ? load_prep(d, error) : 0;
}

static int place(Delivery *d, Error *error) {
        int r;

        if (d->placed)
                return 0;

        r = ring_reader_seek(d->reader, d->record.position, d->record.address, error);
        if (r == -ERANGE && error->code == MSG_QUEUE_OVERTAKEN) {
                d->record.holding = false;
                return delivery_needs_resync(d, NULL, "the ring no longer has all the changes that it lacks", error);
        }
        if (r < 0)
                return r;

        d->placed = true;
        return look(d, error);
}

static void update_state(Delivery *d) {
        bool alike = true;
        size_t i = 0;

        /* Tables from different snapshots are of one age once the stream has passed the last of those. */
        for (const LedgerEntry *entry; d->record.state != WORKER_RUNNING && (entry = ledger_next(&d->ledger, &i));)
                alike = alike && (entry->standing != STANDING_FOLLOWED || entry->copied <= d->record.position);

        d->record.state = alike && delivery_is_planned(d) ? WORKER_RUNNING : WORKER_COPYING;
        d->record.prep_usec =
                d->record.state == WORKER_RUNNING && d->reshape_at == UINT64_MAX ? d->tables->time_usec : 0;
        if (d->record.state == WORKER_RUNNING && d->ring.overflow_bytes == 0 &&
            LESS_BY(d->ring.address, d->record.address) < d->server->queue_file_bytes)
                d->record.catching_up = false;
}

static int step(Delivery *d, uint64_t until_usec, Error *error) {
        DestinationRecord before = d->record;
        int r, more;

        r = look(d, error);
        if (r >= 0)
                r = skip_take_request(d, error);
        if (r >= 0)
                r = renewal_take_requests(d, error);
        if (r < 0)
                return r;

        if (!d->applier.sink && d->options.pooled && d->record.prep_usec == d->tables->time_usec && !d->outage.logged) {
                r = place(d, error);
                if (r >= 0 && d->placed && d->record.prep_usec == d->tables->time_usec)
                        r = batch_skim(d, error);
                else if (r >= 0)
                        return DELIVERY_BUSY;
                if (r <= 0)
                        return r < 0 ? r : DELIVERY_IDLE;
        }

        r = d->applier.sink && d->planned && d->record.address >= d->ring.address ? resume_probe(d, error) : 0;
        if (r >= 0 && !d->applier.sink)
                r = delivery_connect(d, false, error);
        if (r >= 0 && !d->planned) {
                r = first_copy(d, until_usec, error);
                d->planned = r > 0;
                d->reshape_at = 0;
                if (d->sink_is_spent)
                        delivery_disconnect(d);
        }
        if (r >= 0 && d->planned)
                r = place(d, error);
        if (r < 0)
                return r;
        if (!d->planned || !d->placed)
                return DELIVERY_BUSY;

        batch_look_at_gate(d);
        bool paused = d->record.position >= d->limit, due = now_usec() >= d->due_usec || d->limit != GATE_OPEN;

        more = due && !paused ? batch_apply(d, d->copy_wait.source ? USEC_INFINITY : until_usec, error) : 0;
        if (more < 0)
                return copy_wait_pass_failure(d, error) ? DELIVERY_BUSY : more;
        if (!more && !d->options.drain && d->record.n_changes > before.n_changes)
                d->due_usec = now_usec() + d->destination->send_interval_usec;

        r = d->planned && d->placed && d->record.position >= d->reshape_at ? reshape_catch_up(d, error) : 0;
        if (r < 0)
                return r;
        r = d->planned && d->copy_wait.state == COPY_WAIT_STREAMING ? copy_wait_advance(d, more || paused) : 0;
        if (r < 0)
                return r;
        more = more || !delivery_is_planned(d);

        /* A pooled sender has others to serve meanwhile. */
        if (paused && !d->options.pooled) {
                more = true;
                r = wait_until(now_usec() + PAUSE_POLL_USEC);
                if (r < 0)
                        return r;
        }

        update_state(d);
        r = memcmp(&before, &d->record, sizeof before) != 0 ? delivery_publish(d, GAUGE, error) : 0;
        return r < 0 ? r : more ? DELIVERY_BUSY : DELIVERY_IDLE;
}

int delivery_step(Delivery *d, uint64_t until_usec, Error *error) {
        int r;

        d->replaying = false;
        /* A turn must not end before it is stored that a mend was given up. */
        do
                r = step(d, until_usec, error);
        while (r == DELIVERY_BUSY && d->given_up > 0);

        if (r == -ERESTART) {
                delivery_rollback(d);
                d->replaying = d->applier.careful;
                return DELIVERY_BUSY;
        }
        /* After an exit on an error of the source, systemd would begin the same copy again within seconds. */
        bool source_failed = r < 0 && r != -ECANCELED && error->code == MSG_SOURCE_FAILED;
        if ((r == -ENOTCONN || disk_is_full(r) || source_failed) && !d->options.drain) {
                outage_note(&d->outage, error, d->config->retry_interval_usec);
                if (d->applier.sink)
                        outage_note_lost_work(&d->outage, error, now_usec() - d->heard_usec,
                                              d->config->retry_interval_usec);
                delivery_disconnect(d);
                server_status_write_error(d->status, d->index, error);
                d->record.state = WORKER_CONNECTING;
                r = delivery_publish(d, GAUGE, error);
                return r < 0 && !disk_is_full(r) ? r : DELIVERY_OUTAGE;
        }

        if (r >= 0 && d->planned)
                end_outage(d);
        return r;
}

int delivery_wait(Delivery *d, Error *error) {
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

const DestinationRecord *delivery_record(const Delivery *d) {
        return &d->record;
}

const Outage *delivery_outage(const Delivery *d) {
        return &d->outage;
}

bool delivery_is_planned(const Delivery *d) {
        return d->planned && d->copy_wait.state == COPY_WAIT_NONE;
}

bool delivery_is_replaying(const Delivery *d) {
        return d->replaying || d->copy_isolates || d->copy_wait.state != COPY_WAIT_NONE;
}

Position delivery_ring_position(const Delivery *d) {
        return d->ring.position;
}

void delivery_finish(Delivery *d, WorkerState state, const Error *error) {
        d->record.state = state;
        if (error) {
                d->record.state = error->code == MSG_NEEDS_RESYNC ? WORKER_NEEDS_RESYNC : WORKER_FAILED;
                d->record.exit_status = (uint64_t) message_get(error->code)->exit_status;
                d->record.prep_usec = 0;
                server_status_write_error(d->status, d->index, error);
        }
        (void) delivery_publish(d, error || !d->options.pooled ? DURABLE : GAUGE, NULL);
}
