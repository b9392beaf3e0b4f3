#include "send/async_commit.h"

#include "base/wait.h"
#include "log/trace.h"
#include "send/internal.h"
#include "send/provenance.h"
#include "state/apply_limit.h"

/* Nothing wakes a sender for both an answer and the ring, so while it waits for the one it looks at the other. */
#define LOOK_USEC (5 * USEC_PER_MSEC)

bool async_commit_is_possible(const Sender *d) {
        return d->applier.sink->ops->commit_ahead && (d->applier.n_changes > 0 || d->pending_commits.n_under_way > 0) &&
               d->snapshot_done && d->record.state == WORKER_RUNNING && !d->checkpoints.dirty &&
               d->notices.n_errors == 0 && !d->applier.isolating_errors && !skip_is_open(d) &&
               !parking_is_dirty(d->applier.parking) && MAX(d->stop_at, d->alone_until) <= d->record.position &&
               d->limit == APPLY_LIMIT_NONE;
}

int async_commit_send(Sender *d, Position position, Error *error) {
        PendingCommits *f = &d->pending_commits;
        uint64_t n_changes = d->applier.n_changes;

        if (n_changes > 0) {
                Progress progress = {server_status_init_id(d->status), position};
                int r = provenance_stamp(d, &progress, error);

                if (r >= 0)
                        r = applier_commit_ahead(&d->applier, &progress, error);
                if (r < 0)
                        return r;
                f->under_way[f->n_under_way++] = (PendingCommit){.stored = position, .n_changes = n_changes};
        }

        /* What has nothing for the destination is passed once all before it has landed. */
        f->under_way[f->n_under_way - 1].position = ring_reader_position(d->reader);
        f->under_way[f->n_under_way - 1].address = ring_reader_address(d->reader);
        return 0;
}

/* Returns 1 if the oldest has landed by UNTIL_USEC, else 0. */
static int land(Sender *d, uint64_t until_usec, Error *error) {
        PendingCommits *f = &d->pending_commits;
        PendingCommit pending = f->under_way[0];
        Sink *sink = d->applier.sink;
        int r;

        if (f->n_under_way == 0)
                return 0;

        /* While it looks for more to send, the destination holds nothing up. */
        Stage stage = trace_stage(until_usec == USEC_INFINITY ? STAGE_DESTINATION
                                  : d->ring.behind            ? STAGE_SOURCE
                                                              : STAGE_IDLE);
        r = sink->ops->collect(sink, until_usec, error);
        trace_stage(stage);
        if (r <= 0)
                return r;

        memmove(f->under_way, f->under_way + 1, --f->n_under_way * sizeof pending);
        trace_count(pending.n_changes, d->record.address > 0 ? LESS_BY(pending.address, d->record.address) : 0);
        d->record.stored = pending.stored;
        d->record.position = pending.position;
        d->record.address = pending.address;
        d->record.n_changes += pending.n_changes;
        d->heard_usec = now_usec();
        return 1;
}

static int land_some(Sender *d, uint64_t until_usec, Error *error) {
        int r = land(d, until_usec, error);

        if (r <= 0)
                return r;
        while (r > 0)
                r = land(d, 0, error);
        return r < 0 ? r : sender_publish(d, GAUGE, error);
}

int async_commit_await_next(Sender *d, bool more, uint64_t until_usec, Error *error) {
        for (;;) {
                bool full = d->pending_commits.n_under_way == PENDING_COMMITS_MAX;
                int r = land_some(d, full ? USEC_INFINITY : more ? 0 : now_usec() + LOOK_USEC, error);

                if (r < 0)
                        return r;
                if (now_usec() >= until_usec || wait_reload_is_pending() ||
                    ring_reader_position(d->reader) >= d->schema_sync_at)
                        return 0;
                if (more)
                        return 1;
                if (d->pending_commits.n_under_way == 0 || d->destination->send_interval_usec > 0)
                        return 0;

                /* The prep file second, so that no change is met before its table is known. */
                r = ring_reader_refresh(d->reader, &d->ring, error);
                batch_read_limit(d);
                if (r < 0 || prep_is_outdated(d->config, d->prep))
                        return MIN(r, 0);
                if (d->ring.address > ring_reader_address(d->reader))
                        return 1;
        }
}

/* After a failure too, the record must end up just where the destination is, since the rest is sent again. */
int async_commit_finish(Sender *d, int r, Error *error) {
        while (d->pending_commits.n_under_way > 0) {
                _cleanup_(error_done) Error earlier = {};
                int landed = land(d, USEC_INFINITY, &earlier);

                if (landed < 0) {
                        d->pending_commits.n_under_way = 0;
                        error_move(error, &earlier);
                        return landed;
                }
                if (d->pending_commits.n_under_way > 0)
                        (void) sender_publish(d, GAUGE, NULL);
        }
        return r;
}
