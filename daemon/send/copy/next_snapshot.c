#include "send/copy/next_snapshot.h"

#include "base/strv.h"
#include "base/thread.h"
#include "base/wait.h"
#include "base/watchdog.h"
#include "server/source_snapshot.h"

#define EXPIRE_MARGIN_USEC (10 * USEC_PER_SEC)
#define JOIN_SLICE_USEC (100 * USEC_PER_MSEC)

struct NextSnapshot {
        const ServerConfig *server;
        bool for_jobs;
        char **schemas;
        DestinationRecord record; /* a copy, in which the thread notes the snapshot */
        Position previous;        /* the snapshot that the record had before */
        Position after;

        pthread_t thread;
        bool has_thread;
        atomic_bool canceled, is_taken, has_ended;

        TakenSnapshot taken;
        int result;
        Error error;
};

void taken_snapshot_done(TakenSnapshot *taken) {
        source_free(taken->source);
        catalogue_done(&taken->catalogue);
        *taken = (TakenSnapshot){};
}

int taken_snapshot_share(TakenSnapshot *taken, Error *error) {
        const SnapshotOps *ops = taken->source->ops->snapshot;
        int r = ops->share(taken->source, &taken->shared.name, error);

        /* A sender that is held up cannot give the snapshot up itself. */
        return r < 0 ? r : ops->expire(taken->source, SNAPSHOT_EXPIRE_USEC + EXPIRE_MARGIN_USEC, error);
}

static int take(NextSnapshot *next, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        TakenSnapshot *taken = &next->taken;
        int r;

        r = server_status_open(next->server, /* writable= */ false, &status, error);
        if (r >= 0)
                r = source_open(next->server, &taken->source, error);
        if (r >= 0)
                r = source_snapshot_take_for(&next->record, taken->source, status, next->after,
                                             &taken->shared.transaction.position, error);
        next->is_taken = true;
        if (r < 0 || !next->for_jobs)
                return r;

        taken->shared.transaction.commit_usec = wall_usec();
        r = taken->source->ops->describe(taken->source, next->schemas, &taken->catalogue, error);
        return r < 0 ? r : taken_snapshot_share(taken, error);
}

static void *next_snapshot_main(void *userdata) {
        NextSnapshot *next = userdata;

        wait_set_cancel(&next->canceled);
        next->result = take(next, &next->error);
        next->has_ended = true;
        return NULL;
}

NextSnapshot *next_snapshot_begin(const Session *s, bool for_jobs) {
        NextSnapshot *next = xnew0(NextSnapshot, 1);
        int r;

        *next = (NextSnapshot){s->server,
                               for_jobs,
                               .record = s->record,
                               .previous = s->record.snapshot,
                               .after = s->ring.position,
                               .taken.shared.address = s->record.address};
        prep_add_schemas(s->tables, &next->schemas);

        r = thread_start(next_snapshot_main, next, &next->thread);
        next->has_thread = r >= 0;
        if (r < 0) {
                next->result = error_set(&next->error, -ENOTCONN, MSG_SOURCE_UNREACHABLE,
                                         "No thread can be started to take a snapshot of %s: %s.", s->server->name,
                                         strerror(-r));
                next->has_ended = true;
        }
        return next;
}

NextSnapshot *next_snapshot_free(NextSnapshot *next) {
        if (!next)
                return NULL;

        LONG_CALL();
        next->canceled = true;
        if (next->has_thread)
                (void) pthread_join(next->thread, NULL);
        taken_snapshot_done(&next->taken);
        strv_free(next->schemas);
        error_done(&next->error);
        return mfree(next);
}

bool next_snapshot_is_taken(const NextSnapshot *next) {
        return next->is_taken;
}

bool next_snapshot_has_ended(const NextSnapshot *next) {
        return next->has_ended;
}

int next_snapshot_wait(NextSnapshot *next, uint64_t until_usec) {
        while (next->has_thread) {
                struct timespec deadline = timespec_of(MIN(until_usec, now_usec() + JOIN_SLICE_USEC));
                int r = wait_check();

                if (r < 0)
                        return r;
                next->has_thread = pthread_clockjoin_np(next->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0;
                if (now_usec() >= until_usec)
                        break;
        }
        return !next->has_thread;
}

int next_snapshot_finish(NextSnapshot *next, Session *s, TakenSnapshot *ret, Error *error) {
        int r;

        if (next->result < 0) {
                error_move(error, &next->error);
                return next->result;
        }

        /* Another thread may have taken a later snapshot meanwhile, whose marks then stand for this one too. */
        if (s->record.snapshot == next->previous || next->record.snapshot > s->record.snapshot) {
                s->record.snapshot = next->record.snapshot;
                s->record.snapshot_timeline = next->record.snapshot_timeline;
                memcpy(s->record.snapshot_marks, next->record.snapshot_marks, sizeof s->record.snapshot_marks);
        }
        r = session_publish(s, DURABLE, error);
        if (r >= 0)
                *ret = TAKE_STRUCT(next->taken);
        return r;
}
