#include "send/stream/batch.h"

#include "base/wait.h"
#include "log/trace.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"
#include "send/stream/change_writer.h"
#include "send/stream/schema_event.h"
#include "state/apply_limit.h"

/* A batch ends with the transaction that takes it past this time, or that fills the compactor. */
#define BATCH_USEC USEC_PER_SEC
/* While the extractor works through a backlog, a batch waits this long for more, since large batches merge best. */
#define LINGER_USEC (250 * USEC_PER_MSEC)
/* While commits overlap, batch_apply() returns this often, so that the sender can handle requests and publish its
 * state. */
#define RUN_USEC (5 * USEC_PER_SEC)
/* After a commit, changes gather for this long unless an acknowledgement comes first. */
#define GATHER_USEC (5 * USEC_PER_MSEC)

typedef struct Batch {
        uint64_t begun_usec, until_usec;
        BatchExtent extent;
        uint64_t address; /* where the reader was after the last whole transaction, or at the start */
        bool paused;      /* the reader has begun a transaction that is past the limit */
        uint64_t n_events;
} Batch;

static bool is_large_enough(const Stream *stream, const Batch *b) {
        const Session *s = stream->session;

        return !s->snapshot_done || s->applier.has_written || skip_is_open(s) ||
               recovery_ends_batch(&stream->recovery, s, b->extent.whole) ||
               now_usec() >= MIN(b->begun_usec + BATCH_USEC, b->until_usec);
}

void batch_read_limit(Stream *stream) {
        const Session *s = stream->session;

        /* hdectl verify can pause this sender. Ignore the pause if the ring is nearly full and whenfull = "detach", or
         * the destination would be detached and need a resync. */
        bool at_risk = s->destination->detach_when_full && s->record.position < s->ring.awaited;

        stream->limit = at_risk ? APPLY_LIMIT_NONE : apply_limit_read(s->server, s->destination->name);
        stream->limit = MIN(stream->limit, stream->ceiling);
}

/* Finds the ring's new end. Returns 1 if the batch may read on, and 0 if a new prep file must be loaded first. The
 * prep file is checked after the ring, so that no change is read before its table is known. */
static int refresh_ring(Stream *stream, Error *error) {
        Session *s = stream->session;
        int r = ring_reader_refresh(s->reader, &s->ring, error);

        batch_read_limit(stream);
        return r < 0 ? r : !prep_is_outdated(s->config, s->prep);
}

/* Called at the ring's end. If the extractor is behind, waits a moment for more changes. Returns 1 if the ring may
 * have more. */
static int wait_for_backlog(Stream *stream, const Batch *b, Error *error) {
        const Session *s = stream->session;
        int r;

        if (!s->ring.behind || s->applier.n_changes == 0 ||
            now_usec() >= MIN(b->begun_usec + LINGER_USEC, b->until_usec))
                return 0;

        trace_stage(STAGE_SOURCE);
        r = wait_until(now_usec() + 10 * USEC_PER_MSEC);
        trace_stage(STAGE_DISK);
        return r < 0 ? r : refresh_ring(stream, error);
}

/* Reads events from the ring and writes their changes. Returns 1 if the batch ends before the ring does. */
static int fill_batch(Stream *stream, Batch *b, Error *error) {
        Session *s = stream->session;

        b->begun_usec = now_usec();
        for (;;) {
                Event event;
                int r = ++b->n_events % 1024 == 0 ? wait_check() : 0;

                if (r >= 0)
                        r = ring_reader_next(s->reader, &event, error);
                if (r == 0) {
                        r = wait_for_backlog(stream, b, error);
                        if (r <= 0)
                                return r;
                        continue;
                }
                if (r < 0)
                        return r;

                b->paused = event.type == EVENT_BEGIN && event.position > stream->limit;
                if (b->paused)
                        return 1;

                b->extent.current = event.position;
                if (event.type == EVENT_CHANGE) {
                        r = stream_write_change(s, &event.change, error);
                        if (r < 0) {
                                b->extent.failed = event.change.table;
                                return r;
                        }
                } else if (event.type == EVENT_SCHEMA) {
                        r = schema_event_apply(s, &event, error);
                        if (r < 0) {
                                b->extent.failed = event.schema.table;
                                return r;
                        }
                } else if (event.type == EVENT_COMMIT) {
                        b->extent.whole = event.position;
                        b->address = ring_reader_address(s->reader);
                        if (is_large_enough(stream, b))
                                return 1;
                }
        }
}

static bool commits_may_overlap(const Stream *stream) {
        const Session *s = stream->session;

        return s->snapshot_done && s->record.state == WORKER_RUNNING && stream->recovery.mode == RECOVERY_NONE &&
               stream->limit == APPLY_LIMIT_NONE;
}

static int commit_batch(Stream *stream, const Batch *b, Error *error) {
        Session *s = stream->session;
        StreamProgress progress = {ring_reader_position(s->reader), ring_reader_address(s->reader),
                                   s->applier.n_changes};
        int r;

        r = session_has_work(s) ? session_commit_begin(s, b->extent.whole, commits_may_overlap(stream), error) : 0;
        if (r >= 0 && b->paused)
                r = session_drain_commits(s, 0, error);
        if (r < 0)
                return r;

        if (b->paused) {
                progress.position = MAX(MAX(stream->limit, b->extent.whole), s->record.position);
                progress.address = b->address;
                s->reader_positioned = false;
        }
        session_advance(s, progress);
        return 0;
}

/* Waits until a commit is acknowledged or the extractor has written to the ring. */
static int wait_for_commit_or_ring(Session *s, uint64_t until_usec, Error *error) {
        int wake_fd = server_status_wakeup_fd(s->status, &until_usec);
        int r = session_collect_commits(s, wake_fd, until_usec, error);

        return r < 0 ? r : server_status_wait(s->status, 0);
}

/* Spreads the pending commits evenly over a round trip. Otherwise a steady stream would use them all up on single
 * transactions, and the following changes would wait for most of a round trip. */
static int pace_commits(Session *s, uint64_t until_usec, Error *error) {
        while (s->n_pending > 0) {
                uint64_t due_usec = MIN(until_usec, s->pending[s->n_pending - 1].sent_usec +
                                                            s->round_trip_usec / PENDING_COMMITS_MAX);
                int r;

                if (now_usec() >= due_usec)
                        break;
                r = session_collect_commits(s, -1, due_usec, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Called while commits are pending. Returns 1 once another commit may be sent and the ring has changes for it, and 0
 * if batch_apply() should return instead. MORE tells whether the last batch ended before the ring did. */
static int wait_for_next_batch(Stream *stream, bool more, uint64_t until_usec, Error *error) {
        Session *s = stream->session;

        for (bool first = true;; first = false) {
                int r;

                if (s->n_pending == PENDING_COMMITS_MAX)
                        r = session_collect_commits(s, -1, USEC_INFINITY, error);
                else if (first)
                        r = session_collect_commits(s, -1, more ? 0 : now_usec() + GATHER_USEC, error);
                else
                        r = wait_for_commit_or_ring(s, until_usec, error);
                if (r >= 0 && !more)
                        r = pace_commits(s, until_usec, error);
                if (r < 0)
                        return r;
                if (now_usec() >= until_usec || wait_reload_is_pending())
                        return 0;
                if (more)
                        return 1;
                if (s->n_pending == 0 || s->destination->send_interval_usec > 0)
                        return 0;

                r = refresh_ring(stream, error);
                if (r <= 0 || s->ring.address > ring_reader_address(s->reader))
                        return r;
        }
}

int batch_apply(Stream *stream, uint64_t until_usec, Error *error) {
        Session *s = stream->session;
        Batch b = {.until_usec = until_usec, .address = ring_reader_address(s->reader)};
        uint64_t run_until_usec = MIN(until_usec, now_usec() + RUN_USEC);
        int more, r;

        trace_stage(STAGE_DISK);
        error_done(error);
        recovery_begin_batch(&stream->recovery, s);

        do {
                r = loop_guard_refresh(&s->applier.loop_guard, error);
                more = r = r < 0 ? r : fill_batch(stream, &b, error);
                if (r >= 0)
                        r = commit_batch(stream, &b, error);
                if (r >= 0 && s->n_pending > 0 && commits_may_overlap(stream))
                        r = wait_for_next_batch(stream, more, run_until_usec, error);
        } while (r > 0);

        r = session_drain_commits(s, r, error);
        if (r >= 0)
                return more ? BATCH_MORE : BATCH_CAUGHT_UP;

        r = recovery_handle_failure(&stream->recovery, s, &b.extent, r, error);
        return r < 0 ? r : BATCH_REPLAY;
}

int batch_skim(Session *s, Error *error) {
        for (uint64_t n_events = 1;; n_events++) {
                Event event;
                int r = n_events % 1024 == 0 ? wait_check() : 0;

                if (r >= 0)
                        r = ring_reader_next(s->reader, &event, error);
                if (r < 0)
                        return r;

                if (r == 0 || event.type == EVENT_COMMIT) {
                        s->record.position = ring_reader_position(s->reader);
                        s->record.address = ring_reader_address(s->reader);
                }
                if (r == 0)
                        return session_publish(s, UNSYNCED, error);

                if (stream_wants_event(s, &event)) {
                        s->reader_positioned = false;
                        return 1;
                }
        }
}
