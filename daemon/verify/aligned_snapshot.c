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
        MATCH_PAST, /* the destination is past the source's snapshot, or DDL has spoilt that snapshot */
        MATCH_LESS, /* the destination has less than the sender has committed there */
} Match;

typedef struct LimitKeeper {
        CatchUp *catch_up;
        ApplyLimit *gate;
        Position limit; /* the position that the apply limit is moved to next */
} LimitKeeper;

void aligned_snapshot_done(AlignedSnapshot *m) {
        source_free(m->source);
        catalogue_done(&m->catalogue);
        sink_free(m->sink);
        checkpoints_done(&m->checkpoints);
        *m = (AlignedSnapshot){};
}

static void renew_limit(void *userdata) {
        const LimitKeeper *leash = userdata;

        (void) apply_limit_move(leash->gate, leash->limit, NULL);
}

/* Taking a snapshot waits for the source's open transactions, which may take long. The snapshot will be no older than
 * the ring's end was at the previous call of this function, so the sender may go on that far meanwhile. */
static void raise_limit(void *userdata) {
        LimitKeeper *leash = userdata;
        ExtractorRecord ring;

        progress_show(leash->catch_up->name, 0, 0, "waiting for the source's open transactions to end");
        renew_limit(leash);
        if (server_status_read_extractor(leash->catch_up->waiter.status, &ring, NULL, NULL) >= 0)
                leash->limit = ring.position;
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

/* Returns a Match. */
static int try_to_align(CatchUp *p, AlignedSnapshot *m, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(apply_limit_freep) ApplyLimit *gate = NULL;
        int r;

        if (!(sink_find(&p->destination->endpoint, NULL)->features & SINK_TABLES))
                return has_no_tables(p);

        r = catch_up_await(p, 0, error);
        if (r >= 0)
                r = source_open(p->server, &m->source, error);
        if (r >= 0)
                r = drivers_open_sink(
                        (SinkSpec){p->config, p->server, p->destination, m->source->database, .read_only = true},
                        &m->sink, error);
        /* What kind of destination is behind a receiver is known only once it is connected. */
        if (r >= 0 && !sink_has(m->sink, SINK_TABLES))
                r = has_no_tables(p);
        if (r >= 0)
                r = pause_sender(p, &gate, error);
        if (r < 0)
                return r;

        LimitKeeper leash = {p, gate, p->waiter.ring.position};
        wait_set_chore(raise_limit, &leash);
        r = source_snapshot_take(m->source, p->waiter.status, p->waiter.ring.position, &m->position, error);
        leash.limit = m->position;
        wait_set_chore(renew_limit, &leash);
        if (r >= 0)
                r = apply_limit_move(gate, m->position, error);
        if (r >= 0)
                r = catch_up_await(p, m->position, error);
        if (r >= 0)
                r = m->sink->ops->progress(m->sink, PROGRESS_SNAPSHOT, &progress, error);
        wait_set_chore(NULL, NULL);
        if (r < 0)
                return r;

        gate = apply_limit_free(gate);
        catch_up_stop_sending(p);

        if (!sd_id128_equal(progress.init_id, server_status_init_id(p->waiter.status)) ||
            progress.position < p->waiter.lag.entry.record.stored ||
            checkpoints_load(&m->checkpoints, &progress.tables) < 0)
                return MATCH_LESS;
        if (progress.position > m->position)
                return MATCH_PAST;

        r = table_selection_describe(NULL, m->source, p->waiter.tables, &m->catalogue, error);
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
