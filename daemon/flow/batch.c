/* From the ring to the destination, many transactions at a time. */

#include "base/wait.h"
#include "flow/delivery_state.h"
#include "flow/evolve.h"
#include "flow/mend.h"
#include "flow/plan.h"
#include "log/trace.h"
#include "queue/gate.h"

/* A batch ends with the transaction that takes it past one of these, or that fills the merger. */
#define BATCH_USEC USEC_PER_SEC
#define CAREFUL_CHANGES_MAX 1000
/* While the extractor works through a backlog, a batch waits this long for more, since large batches merge best. */
#define LINGER_USEC (250 * USEC_PER_MSEC)
/* With batches in flight, requests and the state are looked after this often. */
#define RUN_USEC (5 * USEC_PER_SEC)

typedef struct Batch {
        uint64_t begun_usec, until_usec;
        Position whole;   /* the last transaction that is wholly in it, or 0 */
        Position current; /* the last one that was begun */
        uint64_t address; /* where the reader was after `whole`, or at the start */
        bool paused;      /* the reader has begun a transaction that is past the limit */
        uint64_t n_events;
        const Table *failed; /* the shape of the change that has failed, or NULL */
} Batch;

void bindings_clear(Delivery *d) {
        FOREACH_ARRAY(slot, d->bindings.entries, d->bindings.n_entries) {
                Binding *binding = slot->value;

                if (binding)
                        lane_done(&d->applier, &binding->lane);
                free(binding);
        }
        map_done(&d->bindings);
        map_done(&d->open_bindings);
}

static Binding *bind(Delivery *d, const Table *shape) {
        Binding *binding = map_get(&d->bindings, (uintptr_t) shape);

        if (binding)
                return binding;

        binding = xnew0(Binding, 1);
        binding->shape = shape;
        binding->prepared = prep_table_or_dropped(d->tables, shape->id);
        if (binding->prepared && !rule_send_to(&binding->prepared->rule, d->destination))
                binding->prepared = NULL;
        map_put(&d->bindings, (uintptr_t) shape, binding);
        return binding;
}

static int find_route(Delivery *d, Binding *binding) {
        const TableRule *rule = &binding->prepared->rule;

        if (binding->lane.route)
                return 0;
        return route_new(binding->shape, rule, rule_send_to(rule, d->destination), d->server, d->destination,
                         &binding->lane.route, NULL);
}

static int close_lanes(Delivery *d, Error *error) {
        int r = applier_settle(&d->applier, error);

        FOREACH_ARRAY(slot, d->open_bindings.entries, d->open_bindings.n_entries)
                if (slot->value)
                        lane_done(&d->applier, &((Binding *) slot->value)->lane);
        map_done(&d->open_bindings);
        return r;
}

/* Makes BINDING the one that its table's changes go through. Returns 0 if the table is to be copied again instead. */
static int open_lane(Delivery *d, Binding *binding, LedgerEntry *entry, Error *error) {
        Lane *lane = &binding->lane;
        bool differs = evolve_is_needed(entry, lane->route->table, false);
        int r = 0;

        if (differs && (evolve_lacks_values(entry, lane->route->table, binding->prepared->table) ||
                        reshape_name_is_taken(d, entry, lane->route->table)))
                return reshape_copy_again(d, entry, error);

        if (differs || map_get(&d->open_bindings, entry->id))
                r = close_lanes(d, error);
        if (r >= 0 && differs)
                r = reshape(d, entry, lane->route, false, error);
        if (r < 0)
                return r;

        if (entry->aside)
                table_rename(lane->route->table, entry->table->schema, entry->aside);
        map_put(&d->open_bindings, entry->id, binding);
        r = lane_open_ahead(&d->applier, lane, error);
        return r < 0 ? r : 1;
}

static int apply_change(Delivery *d, const Change *change, Error *error) {
        Binding *binding = bind(d, change->table);
        LedgerEntry *entry = binding->prepared ? ledger_find(&d->ledger, change->table->id) : NULL;
        Change routed;
        int r;

        if (!entry || !standing_gets_changes(entry->standing) || change->transaction->position <= entry->copied)
                return 0;

        /* The prepared definition has a route. An earlier shape that has none lacks a column that the filter needs. */
        if (change->op == OP_RECOPY || find_route(d, binding) < 0)
                return reshape_copy_again(d, entry, error);

        if (!binding->lane.merge.sink_table) {
                binding->lane.copied = ledger_copied(entry);
                binding->lane.may_park = d->destination->park_rejected &&
                                         !reshape_may_be_past(d, entry, binding->shape, MSG_DESTINATION_REJECTED);
        }

        r = skip_route(d, &binding->lane, change, &routed, error);
        if (r > 0 && !binding->lane.merge.sink_table) {
                Stage stage = trace_stage(STAGE_DESTINATION);

                r = open_lane(d, binding, entry, error);
                trace_stage(stage);
        }
        if (r <= 0)
                return r;

        if (routed.op == OP_INSERT && change->transaction->position <= entry->filled) {
                r = applier_holds(&d->applier, &binding->lane, &routed, error);
                if (r != 0)
                        return MIN(r, 0);
                r = mend_insert_if_missing(&d->applier, &binding->lane, &routed, error);
                if (r < 0 && d->applier.careful && !d->applier.sieve.finding.known)
                        r = sieve_add_failure(&d->applier, &binding->lane, &routed, r, false, error);
                return r;
        }
        if (routed.op == OP_TRUNCATE)
                r = plan_may_empty(d->config, d->prep, d->server, d->destination, binding->lane.route, error);
        return r < 0 ? r : applier_write(&d->applier, &binding->lane, &routed, error);
}

static bool is_large_enough(const Delivery *d, const Batch *b) {
        if (!d->planned || d->applier.has_written || b->whole == d->stop_at || skip_is_open(d))
                return true;
        if (b->whole <= d->alone_until && d->applier.n_changes > 0)
                return true;
        if (d->applier.careful && (d->applier.n_changes >= CAREFUL_CHANGES_MAX || b->whole >= d->careful_until))
                return true;
        return now_usec() >= MIN(b->begun_usec + BATCH_USEC, b->until_usec);
}

void batch_look_at_gate(Delivery *d) {
        /* No comparison is worth being detached for. */
        bool at_risk = d->destination->detach_when_full && d->record.position < d->ring.awaited;

        d->limit = at_risk ? GATE_OPEN : gate_limit(d->server, d->destination->name);
        if (d->copy_wait.state == COPY_WAIT_STREAMING)
                d->limit = MIN(d->limit, d->copy_wait.snapshot);
}

/* At the ring's end. Returns 1 if there may be more by now. */
static int linger(Delivery *d, const Batch *b, Error *error) {
        int r;

        if (!d->ring.behind || d->applier.n_changes == 0 ||
            now_usec() >= MIN(b->begun_usec + LINGER_USEC, b->until_usec))
                return 0;

        trace_stage(STAGE_SOURCE);
        r = wait_until(now_usec() + 10 * USEC_PER_MSEC);
        trace_stage(STAGE_DISK);
        if (r >= 0)
                r = ring_reader_refresh(d->reader, &d->ring, error);
        batch_look_at_gate(d);
        return r < 0 ? r : !prep_is_outdated(d->config, d->prep);
}

/* Returns 1 if it ends before the ring does. */
static int fill(Delivery *d, Batch *b, Error *error) {
        for (;;) {
                Event event;
                int r = ++b->n_events % 1024 == 0 ? wait_check() : 0;

                if (r >= 0)
                        r = ring_reader_next(d->reader, &event, error);
                if (r == 0) {
                        r = linger(d, b, error);
                        if (r <= 0)
                                return r;
                        continue;
                }
                if (r < 0)
                        return r;

                b->paused = event.type == EVENT_BEGIN && event.position > d->limit;
                if (b->paused)
                        return 1;

                b->current = event.position;
                if (event.type == EVENT_CHANGE) {
                        r = apply_change(d, &event.change, error);
                        if (r < 0) {
                                b->failed = event.change.table;
                                return r;
                        }
                } else if (event.type == EVENT_COMMIT) {
                        b->whole = event.position;
                        b->address = ring_reader_address(d->reader);
                        if (is_large_enough(d, b))
                                return 1;
                }
        }
}

/* A batch that fails is read again and goes through the sieve. If that fails too, it is read once more, up to the
 * transaction that fails, so that all before that is delivered when the sender stops. */
static int retry(Delivery *d, const Batch *b, int r, Error *error) {
        _cleanup_(finding_done) Finding finding = TAKE_STRUCT(d->applier.sieve.finding);

        if (r == -ENOTCONN || r == -ECANCELED || error->code == MSG_DESTINATION_FENCED || r == -ERESTART)
                return r;
        /* No row is to blame for a disk, and a failed sync is never retried. */
        if (error->code == MSG_FILE_IO)
                return r;

        bool begins_isolating = !d->applier.guessed && !d->applier.careful && b->current > 0;
        if (d->applier.guessed)
                d->applier.wary = true;
        else if (begins_isolating) {
                trace_event("replay", "row by row, after: %s", error->message ? error->message : "a conflict");
                d->careful_until = b->current;
        } else if (finding.before > 0)
                d->stop_at = finding.before;
        else if (finding.ambiguous)
                d->alone_until = b->current;
        else if (!finding.known && b->whole > 0 && b->whole != d->stop_at)
                d->stop_at = b->whole;
        else {
                delivery_rollback(d);
                _cleanup_(error_done) Error other = {};
                int mended = reshape_recover(d, finding.known ? finding.shape : b->failed, error->code, &other);

                /* Whether it can be mended is not known until the peer is back. */
                if (mended == -ENOTCONN || mended == -ECANCELED)
                        error_move(error, &other);
                else if (mended <= 0)
                        skip_offer(d, &finding, error);
                return mended > 0 || mended == -ENOTCONN || mended == -ECANCELED ? mended : r;
        }

        error_done(error);
        delivery_rollback(d);
        d->replaying = true;

        /* A row must not be parked for an enum label that hde has yet to add. */
        r = begins_isolating && d->destination->park_rejected ? reshape_fetch_labels(d, error) : 0;
        return r < 0 ? r : 1;
}

/* As fill(), but a far destination gets batch after batch, and B is the last. None is in flight on return. */
static int fill_and_fly(Delivery *d, Batch *b, Error *error) {
        uint64_t until_usec = MIN(b->until_usec, b->begun_usec + RUN_USEC);
        int more, r;

        more = r = fill(d, b, error);
        while (r >= 0 && flights_may_take(d)) {
                r = flights_send(d, b->whole, error);
                if (r >= 0)
                        r = flights_await_next(d, more, until_usec, error);
                if (r <= 0)
                        break;

                b->begun_usec = now_usec();
                more = r = fill(d, b, error);
        }

        r = flights_finish(d, r, error);
        return r < 0 ? r : more;
}

int batch_apply(Delivery *d, uint64_t until_usec, Error *error) {
        Batch b = {.begun_usec = now_usec(), .until_usec = until_usec, .address = ring_reader_address(d->reader)};
        uint64_t n_changes;
        int more, r;

        trace_stage(STAGE_DISK);
        error_done(error);
        d->applier.careful = d->record.position < d->careful_until;
        d->applier.guessed = false;

        more = r = fill_and_fly(d, &b, error);
        n_changes = d->applier.n_changes;
        if (r >= 0 && (n_changes > 0 || d->ledger.dirty || skip_is_open(d) || parking_is_dirty(d->applier.parking)))
                r = delivery_commit(d, MAX(b.whole, d->record.position), error);
        if (r < 0)
                return retry(d, &b, r, error);

        uint64_t address = b.paused ? b.address : ring_reader_address(d->reader);
        trace_count(0, d->record.address > 0 ? LESS_BY(address, d->record.address) : 0);
        d->record.n_changes += n_changes;
        d->record.position =
                b.paused ? MAX(MAX(d->limit, b.whole), d->record.position) : ring_reader_position(d->reader);
        d->record.address = address;
        d->placed = d->placed && !b.paused;
        return more;
}

int batch_skim(Delivery *d, Error *error) {
        for (uint64_t n_events = 1;; n_events++) {
                Event event;
                Change routed;
                int r = n_events % 1024 == 0 ? wait_check() : 0;

                if (r >= 0)
                        r = ring_reader_next(d->reader, &event, error);
                if (r < 0)
                        return r;

                if (r == 0 || event.type == EVENT_COMMIT) {
                        d->record.position = ring_reader_position(d->reader);
                        d->record.address = ring_reader_address(d->reader);
                }
                if (r == 0)
                        return delivery_publish(d, GAUGE, error);

                Binding *binding = event.type == EVENT_CHANGE ? bind(d, event.change.table) : NULL;
                if (binding && binding->prepared &&
                    (find_route(d, binding) < 0 ||
                     route_change(binding->lane.route, &event.change, &routed, NULL) != 0)) {
                        d->placed = false;
                        return 1;
                }
        }
}
