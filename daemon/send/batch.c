/* From the ring to the destination, many transactions at a time. */

#include "apply/alter_table.h"
#include "apply/safety_checks.h"
#include "base/wait.h"
#include "log/trace.h"
#include "send/internal.h"
#include "send/reconcile.h"
#include "state/apply_limit.h"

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

void bindings_clear(Sender *d) {
        FOREACH_ARRAY(slot, d->bindings.entries, d->bindings.n_entries) {
                Binding *binding = slot->value;

                if (binding)
                        table_writer_done(&d->applier, &binding->writer);
                free(binding);
        }
        map_done(&d->bindings);
        map_done(&d->open_bindings);
}

static Binding *bind(Sender *d, const Table *shape) {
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

static int find_mapping(Sender *d, Binding *binding) {
        const TableRule *rule = &binding->prepared->rule;

        if (binding->writer.mapping)
                return 0;
        return mapping_new(binding->shape, rule, rule_send_to(rule, d->destination), d->server, d->destination,
                           &binding->writer.mapping, NULL);
}

static int close_writers(Sender *d, Error *error) {
        int r = applier_settle(&d->applier, error);

        FOREACH_ARRAY(slot, d->open_bindings.entries, d->open_bindings.n_entries)
                if (slot->value)
                        table_writer_done(&d->applier, &((Binding *) slot->value)->writer);
        map_done(&d->open_bindings);
        return r;
}

/* Makes BINDING the one that its table's changes go through. Returns 0 if the table is to be copied again instead. */
static int open_writer(Sender *d, Binding *binding, TableCheckpoint *entry, Error *error) {
        TableWriter *writer = &binding->writer;
        bool differs = alter_table_is_needed(entry, writer->mapping->table, false);
        int r = 0;

        if (differs && (alter_table_lacks_values(entry, writer->mapping->table, binding->prepared->table) ||
                        schema_sync_name_is_taken(d, entry, writer->mapping->table)))
                return schema_sync_copy_again(d, entry, error);

        if (differs || map_get(&d->open_bindings, entry->id))
                r = close_writers(d, error);
        if (r >= 0 && differs)
                r = schema_sync_alter(d, entry, writer->mapping, false, error);
        if (r < 0)
                return r;

        if (entry->aside)
                table_rename(writer->mapping->table, entry->table->schema, entry->aside);
        map_put(&d->open_bindings, entry->id, binding);
        r = table_writer_open_ahead(&d->applier, writer, error);
        return r < 0 ? r : 1;
}

static int apply_change(Sender *d, const Change *change, Error *error) {
        Binding *binding = bind(d, change->table);
        TableCheckpoint *entry = binding->prepared ? checkpoints_find(&d->checkpoints, change->table->id) : NULL;
        Change mapped;
        int r;

        if (!entry || !table_state_gets_changes(entry->state) || change->transaction->position <= entry->copied)
                return 0;

        /* The prepared definition has a route. An earlier shape that has none lacks a column that the filter needs. */
        if (change->op == OP_RECOPY || find_mapping(d, binding) < 0)
                return schema_sync_copy_again(d, entry, error);

        if (!binding->writer.merge.sink_table) {
                binding->writer.copied = table_checkpoint_copied(entry);
                binding->writer.may_park = d->destination->park_rejected &&
                                           !schema_sync_may_be_past(d, entry, binding->shape, MSG_DESTINATION_REJECTED);
        }

        r = skip_map_change(d, &binding->writer, change, &mapped, error);
        if (r > 0 && !binding->writer.merge.sink_table) {
                Stage stage = trace_stage(STAGE_DESTINATION);

                r = open_writer(d, binding, entry, error);
                trace_stage(stage);
        }
        if (r <= 0)
                return r;

        if (mapped.op == OP_INSERT && change->transaction->position <= entry->filled) {
                r = applier_holds(&d->applier, &binding->writer, &mapped, error);
                if (r != 0)
                        return MIN(r, 0);
                r = reconcile_insert_if_missing(&d->applier, &binding->writer, &mapped, error);
                if (r < 0 && d->applier.isolating_errors && !d->applier.isolator.finding.known)
                        r = isolator_add_failure(&d->applier, &binding->writer, &mapped, r, false, error);
                return r;
        }
        if (mapped.op == OP_TRUNCATE)
                r = safety_check_may_empty(d->config, d->prep, d->server, d->destination, binding->writer.mapping,
                                           error);
        return r < 0 ? r : applier_write(&d->applier, &binding->writer, &mapped, error);
}

static bool is_large_enough(const Sender *d, const Batch *b) {
        if (!d->snapshot_done || d->applier.has_written || b->whole == d->stop_at || skip_is_open(d))
                return true;
        if (b->whole <= d->alone_until && d->applier.n_changes > 0)
                return true;
        if (d->applier.isolating_errors &&
            (d->applier.n_changes >= CAREFUL_CHANGES_MAX || b->whole >= d->isolate_until))
                return true;
        return now_usec() >= MIN(b->begun_usec + BATCH_USEC, b->until_usec);
}

void batch_read_limit(Sender *d) {
        /* No comparison is worth being detached for. */
        bool at_risk = d->destination->detach_when_full && d->record.position < d->ring.awaited;

        d->limit = at_risk ? APPLY_LIMIT_NONE : apply_limit_read(d->server, d->destination->name);
        if (d->copy_wait.state == SNAPSHOT_WAIT_STREAMING)
                d->limit = MIN(d->limit, d->copy_wait.snapshot);
}

/* At the ring's end. Returns 1 if there may be more by now. */
static int linger(Sender *d, const Batch *b, Error *error) {
        int r;

        if (!d->ring.behind || d->applier.n_changes == 0 ||
            now_usec() >= MIN(b->begun_usec + LINGER_USEC, b->until_usec))
                return 0;

        trace_stage(STAGE_SOURCE);
        r = wait_until(now_usec() + 10 * USEC_PER_MSEC);
        trace_stage(STAGE_DISK);
        if (r >= 0)
                r = ring_reader_refresh(d->reader, &d->ring, error);
        batch_read_limit(d);
        return r < 0 ? r : !prep_is_outdated(d->config, d->prep);
}

/* Returns 1 if it ends before the ring does. */
static int fill(Sender *d, Batch *b, Error *error) {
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
static int retry(Sender *d, const Batch *b, int r, Error *error) {
        _cleanup_(isolation_result_done) IsolationResult finding = TAKE_STRUCT(d->applier.isolator.finding);

        if (r == -ENOTCONN || r == -ECANCELED || error->code == MSG_DESTINATION_FENCED || r == -ERESTART)
                return r;
        /* No row is to blame for a disk, and a failed sync is never retried. */
        if (error->code == MSG_FILE_IO)
                return r;

        bool begins_isolating = !d->applier.guessed && !d->applier.isolating_errors && b->current > 0;
        if (d->applier.guessed)
                d->applier.wary = true;
        else if (begins_isolating) {
                trace_event("replay", "row by row, after: %s", error->message ? error->message : "a conflict");
                d->isolate_until = b->current;
        } else if (finding.before > 0)
                d->stop_at = finding.before;
        else if (finding.ambiguous)
                d->alone_until = b->current;
        else if (!finding.known && b->whole > 0 && b->whole != d->stop_at)
                d->stop_at = b->whole;
        else {
                sender_rollback(d);
                _cleanup_(error_done) Error other = {};
                int repaired = schema_sync_recover(d, finding.known ? finding.shape : b->failed, error->code, &other);

                /* Whether it can be mended is not known until the peer is back. */
                if (repaired == -ENOTCONN || repaired == -ECANCELED)
                        error_move(error, &other);
                else if (repaired <= 0)
                        skip_offer(d, &finding, error);
                return repaired > 0 || repaired == -ENOTCONN || repaired == -ECANCELED ? repaired : r;
        }

        error_done(error);
        sender_rollback(d);
        d->replaying = true;

        /* A row must not be parked for an enum label that hde has yet to add. */
        r = begins_isolating && d->destination->park_rejected ? schema_sync_fetch_labels(d, error) : 0;
        return r < 0 ? r : 1;
}

/* As fill(), but a far destination gets batch after batch, and B is the last. None is in flight on return. */
static int fill_and_fly(Sender *d, Batch *b, Error *error) {
        uint64_t until_usec = MIN(b->until_usec, b->begun_usec + RUN_USEC);
        int more, r;

        more = r = fill(d, b, error);
        while (r >= 0 && async_commit_is_possible(d)) {
                r = async_commit_send(d, b->whole, error);
                if (r >= 0)
                        r = async_commit_await_next(d, more, until_usec, error);
                if (r <= 0)
                        break;

                b->begun_usec = now_usec();
                more = r = fill(d, b, error);
        }

        r = async_commit_finish(d, r, error);
        return r < 0 ? r : more;
}

int batch_apply(Sender *d, uint64_t until_usec, Error *error) {
        Batch b = {.begun_usec = now_usec(), .until_usec = until_usec, .address = ring_reader_address(d->reader)};
        uint64_t n_changes;
        int more, r;

        trace_stage(STAGE_DISK);
        error_done(error);
        d->applier.isolating_errors = d->record.position < d->isolate_until;
        d->applier.guessed = false;

        more = r = fill_and_fly(d, &b, error);
        n_changes = d->applier.n_changes;
        if (r >= 0 &&
            (n_changes > 0 || d->checkpoints.dirty || skip_is_open(d) || parking_is_dirty(d->applier.parking)))
                r = sender_commit(d, MAX(b.whole, d->record.position), error);
        if (r < 0)
                return retry(d, &b, r, error);

        uint64_t address = b.paused ? b.address : ring_reader_address(d->reader);
        trace_count(0, d->record.address > 0 ? LESS_BY(address, d->record.address) : 0);
        d->record.n_changes += n_changes;
        d->record.position =
                b.paused ? MAX(MAX(d->limit, b.whole), d->record.position) : ring_reader_position(d->reader);
        d->record.address = address;
        d->reader_positioned = d->reader_positioned && !b.paused;
        return more;
}

int batch_skim(Sender *d, Error *error) {
        for (uint64_t n_events = 1;; n_events++) {
                Event event;
                Change mapped;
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
                        return sender_publish(d, GAUGE, error);

                Binding *binding = event.type == EVENT_CHANGE ? bind(d, event.change.table) : NULL;
                if (binding && binding->prepared &&
                    (find_mapping(d, binding) < 0 ||
                     mapping_apply(binding->writer.mapping, &event.change, &mapped, NULL) != 0)) {
                        d->reader_positioned = false;
                        return 1;
                }
        }
}
