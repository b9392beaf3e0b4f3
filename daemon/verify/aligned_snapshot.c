/* The sender is paused, the source's snapshot is taken, and the sender is then allowed to go exactly as far as that
 * snapshot. The result does not depend on the sender having obeyed: the position that the destination has stored is
 * read in the destination's own snapshot, and must agree. */

#include "verify/aligned_snapshot.h"

#include "base/terminal.h"
#include "base/wait.h"
#include "schema/table_selection.h"
#include "server/drivers.h"
#include "server/source_snapshot.h"
#include "state/apply_limit.h"

#define TRIES_MAX 5
#define RETRY_USEC (100 * USEC_PER_MSEC)

typedef enum Match {
        MATCH_EXACT,
        MATCH_PAST, /* the destination is past the source's snapshot, or DDL has made that snapshot unusable */
        MATCH_LESS, /* the destination has less than the sender has committed there */
} Match;

typedef struct LimitKeeper {
        CatchUp *catch_up;
        ApplyLimit *apply_limit;
        Position limit; /* the position that the apply limit is moved to next */
} LimitKeeper;

void aligned_snapshot_done(AlignedSnapshot *m) {
        for (size_t i = 0; i < COPY_JOBS_MAX; i++) {
                source_free(m->sources[i]);
                sink_free(m->sinks[i]);
        }
        catalogue_done(&m->catalogue);
        checkpoints_done(&m->checkpoints);
        *m = (AlignedSnapshot){};
}

static void renew_limit(void *userdata) {
        const LimitKeeper *keeper = userdata;

        (void) apply_limit_move(keeper->apply_limit, keeper->limit, NULL);
}

/* Taking a snapshot waits for the source's open transactions, which may take long. The snapshot will be no older than
 * the ring's end was at the previous call of this function, so the sender may go on that far meanwhile. */
static void raise_limit(void *userdata) {
        LimitKeeper *keeper = userdata;
        ExtractorRecord ring;

        progress_show(keeper->catch_up->name, 0, 0, "waiting for the source's open transactions to end");
        renew_limit(keeper);
        if (server_status_read_extractor(keeper->catch_up->waiter.status, &ring, NULL, NULL) >= 0)
                keeper->limit = ring.position;
}

static int pause_sender(const CatchUp *p, ApplyLimit **ret, Error *error) {
        int r;

        while ((r = apply_limit_begin(p->server, p->destination->name, p->waiter.ring.position, ret, error)) ==
               -EBUSY) {
                progress_show(p->name, 0, 0, "waiting for another hdectl verify");
                r = wait_until(now_usec() + RETRY_USEC / 10);
                if (r < 0)
                        break;
        }
        return r;
}

static int has_no_tables(CatchUp *p) {
        p->obstacle = OBSTACLE_NO_TABLES;
        return -EOPNOTSUPP;
}

static int open_sink(const CatchUp *p, const AlignedSnapshot *m, Sink **ret, Error *error) {
        return drivers_open_sink(
                (SinkSpec){p->config, p->server, p->destination, m->sources[0]->database, .read_only = true}, ret,
                error);
}

static bool progress_is_equal(const Progress *a, const Progress *b) {
        _cleanup_(buffer_done) Buffer x = {}, y = {};

        stored_checkpoints_encode_entries(&a->tables, &x);
        stored_checkpoints_encode_entries(&b->tables, &y);
        return sd_id128_equal(a->init_id, b->init_id) && a->position == b->position && x.size == y.size &&
               memcmp(buffer_string(&x), buffer_string(&y), x.size) == 0;
}

/* Opens more connections to the destination, each with a snapshot in which it has the progress FIRST. The sender has
 * got there by now, so these take no connection that it needs for that. Any failure only means fewer jobs. */
static void add_sinks(const CatchUp *p, AlignedSnapshot *m, const Progress *first) {
        for (size_t i = 1; i < p->destination->copy_jobs; i++) {
                _cleanup_(progress_done) Progress progress = {};
                _cleanup_(error_done) Error error = {};
                _cleanup_(sink_freep) Sink *sink = NULL;

                if (open_sink(p, m, &sink, &error) < 0 ||
                    sink->ops->progress(sink, PROGRESS_SNAPSHOT, &progress, &error) < 0 ||
                    !progress_is_equal(first, &progress))
                        return;
                m->sinks[i] = TAKE_PTR(sink);
        }
}

/* Joins a source to the snapshot for each further sink, and closes the sinks that get none. All join before any reads,
 * because the first source loses the snapshot when it gives way to DDL. */
static int add_sources(const CatchUp *p, AlignedSnapshot *m, Error *error) {
        const SnapshotOps *ops = m->sources[0]->ops->snapshot;
        ShortText name;
        int r;

        r = m->sinks[1] ? ops->share(m->sources[0], &name, error) : 0;
        if (r < 0)
                return r;

        for (m->n_pairs = 1; m->n_pairs < COPY_JOBS_MAX && m->sinks[m->n_pairs]; m->n_pairs++) {
                _cleanup_(source_freep) Source *source = NULL;
                _cleanup_(error_done) Error refusal = {};

                if (source_open(p->server, &source, &refusal) < 0 || ops->join(source, name.s, &refusal) < 0)
                        break;
                m->sources[m->n_pairs] = TAKE_PTR(source);
        }
        for (size_t i = m->n_pairs; i < COPY_JOBS_MAX; i++)
                m->sinks[i] = sink_free(m->sinks[i]);
        return 0;
}

/* Returns a Match. */
static int try_to_align(CatchUp *p, AlignedSnapshot *m, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(apply_limit_freep) ApplyLimit *apply_limit = NULL;
        int r;

        if (!(sink_find(&p->destination->endpoint, NULL)->features & SINK_TABLES))
                return has_no_tables(p);

        r = catch_up_await(p, 0, error);
        if (r >= 0)
                r = source_open(p->server, &m->sources[0], error);
        if (r >= 0)
                r = open_sink(p, m, &m->sinks[0], error);
        /* What kind of destination is behind a receiver is known only once it is connected. */
        if (r >= 0 && !sink_has(m->sinks[0], SINK_TABLES))
                r = has_no_tables(p);
        if (r >= 0)
                r = pause_sender(p, &apply_limit, error);
        if (r < 0)
                return r;

        LimitKeeper keeper = {p, apply_limit, p->waiter.ring.position};
        wait_set_chore(raise_limit, &keeper);
        r = source_snapshot_take(m->sources[0], p->waiter.status, p->waiter.ring.position, &m->position, error);
        keeper.limit = m->position;
        wait_set_chore(renew_limit, &keeper);
        if (r >= 0)
                r = apply_limit_move(apply_limit, m->position, error);
        if (r >= 0)
                r = catch_up_await(p, m->position, error);
        if (r >= 0)
                r = m->sinks[0]->ops->progress(m->sinks[0], PROGRESS_SNAPSHOT, &progress, error);
        if (r >= 0)
                add_sinks(p, m, &progress);
        wait_set_chore(NULL, NULL);
        if (r < 0)
                return r;

        apply_limit = apply_limit_free(apply_limit);
        catch_up_stop_sending(p);

        if (!sd_id128_equal(progress.init_id, server_status_init_id(p->waiter.status)) ||
            progress.position < p->waiter.lag.entry.record.stored ||
            checkpoints_load(&m->checkpoints, &progress.tables) < 0)
                return MATCH_LESS;
        if (progress.position > m->position)
                return MATCH_PAST;

        r = table_selection_describe(NULL, m->sources[0], p->waiter.tables, &m->catalogue, error);
        if (r >= 0)
                r = add_sources(p, m, error);
        return r == -EAGAIN ? MATCH_PAST : r < 0 ? r : MATCH_EXACT;
}

int aligned_snapshot_take(CatchUp *p, AlignedSnapshot *ret, Error *error) {
        for (unsigned n_tries = 1;; n_tries++) {
                _cleanup_(aligned_snapshot_done) AlignedSnapshot m = {};
                int r = try_to_align(p, &m, error);

                if (r == MATCH_EXACT) {
                        *ret = TAKE_STRUCT(m);
                        return 0;
                }
                if (r < 0)
                        return r;

                if (n_tries == TRIES_MAX && r == MATCH_LESS) {
                        error_fill(error, -ESTALE, MSG_VERIFY_NOT_NOW,
                                   "Cannot verify %s: it has less than was sent to it, as after a restore.", p->name);
                        error_hint(error, "To make it equal, run: hdectl verify --repair %s", p->name);
                        p->obstacle = OBSTACLE_FAILED;
                        return -ESTALE;
                }
                if (n_tries == TRIES_MAX) {
                        error_fill(error, -EAGAIN, MSG_VERIFY_NOT_NOW,
                                   "Cannot verify %s: its sender does not wait at the source's snapshot.", p->name);
                        error_hint(
                                error,
                                "With whenfull = \"detach\" it does not while the ring is nearly full. Try again later.");
                        return -EAGAIN;
                }

                aligned_snapshot_done(&m);
                error_done(error);
                r = wait_until(now_usec() + n_tries * RETRY_USEC);
                if (r < 0)
                        return r;
        }
}
