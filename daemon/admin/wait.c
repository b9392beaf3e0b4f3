#include "admin/wait.h"

#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/message.h"
#include "server/drivers.h"
#include "server/provision.h"
#include "server/source_identity.h"
#include "state/retention.h"
#include "wait/explain.h"

/* A worker that was started a moment ago may not have cleared its last failure yet. */
#define FAILURE_GRACE_USEC USEC_PER_SEC
/* Workers that are being started or restarted get this long before they are called stalled. */
#define STALL_INTERVAL_USEC (2 * USEC_PER_SEC)
/* However short the timeout, the source and the destinations get this long to answer for the first time. */
#define FIRST_POLL_USEC (2 * USEC_PER_SEC)

typedef struct DeliveryWait {
        uint64_t begun_usec, until_usec;
        Error stall; /* why there was no progress at the last check; empty if there was */
        uint64_t stall_due_usec;
        int exit_status;
} DeliveryWait;

static void delivery_wait_done(DeliveryWait *d) {
        error_done(&d->stall);
}

/* The furthest position that the ring or a destination has. */
static int find_furthest_position(Waiter *w, Position *ret, Error *error) {
        _cleanup_(retention_done) Retention retention = {};
        ExtractorRecord ring;
        int r;

        r = server_status_read_extractor(w->status, &ring, NULL, error);
        if (r >= 0)
                r = retention_read(&retention, w->server, w->status, error);
        if (r < 0)
                return r;

        *ret = ring.position;
        FOREACH_ARRAY(entry, retention.entries, retention.n_entries)
                *ret = MAX(*ret, entry->record.position);
        return 0;
}

/* Makes the end of the source's WAL the goal, together with the source's present schema. */
static int set_goal(Waiter *w, Error *error) {
        SourceLog log = {};
        Position furthest = 0;
        int r;

        r = provision_add_destinations(w->config, w->server, w->status, error);
        if (r >= 0)
                r = find_furthest_position(w, &furthest, error);
        if (r >= 0)
                r = source_open(w->server, &w->schema.source, error);
        if (r >= 0)
                r = w->schema.source->ops->head(w->schema.source, /* settled= */ true, 0, &log, error);
        w->goal = log.head;
        w->with_schema_events = true;

        /* A position beyond the end of the WAL may be from before a restore of the source, and would pass for caught
         * up. */
        return r >= 0 && furthest > w->goal ? source_identity_check(w->schema.source, w->status, error) : r;
}

static int check_stall(const Waiter *w, DeliveryWait *d, bool quietly, Error *error) {
        _cleanup_(error_done) Error cause = {};

        d->exit_status = lag_explain_stall(w, &cause);
        if (d->exit_status != 0) {
                error_move(error, &cause);
                return -EIO;
        }

        if (!quietly && cause.message && !streq_ptr(cause.message, d->stall.message))
                log_error(&cause);
        error_move(&d->stall, &cause);
        d->stall_due_usec = now_usec() + STALL_INTERVAL_USEC;
        return 0;
}

/* Waits through outages and stopped workers, and only warns of them. */
static int delivery_policy(Waiter *w, void *userdata, Error *error) {
        DeliveryWait *d = userdata;
        uint64_t now = now_usec();

        if (w->lag.cause == LAG_NONE)
                return WAIT_OVER;

        if (lag_worker_has_failed(w)) {
                if (now < MIN(d->begun_usec + FAILURE_GRACE_USEC, d->until_usec))
                        return WAIT_PAUSE;
                d->exit_status = lag_explain_failure(w, error);
                return -EIO;
        }
        if (now >= MIN(d->stall_due_usec, d->until_usec)) {
                int r = check_stall(w, d, /* quietly= */ now >= d->until_usec, error);

                if (r < 0)
                        return r;
        }
        return now >= d->until_usec ? -ETIME : WAIT_PAUSE;
}

/* Parked rows count as delivered, but the destination does not have them. */
static int warn_of_parked_rows(const Waiter *w, Error *error) {
        _cleanup_free_ DestinationEntry *entries = NULL;
        size_t n = 0;
        int r = server_status_list(w->status, &entries, &n, error);

        FOREACH_ARRAY(entry, entries, n) {
                _cleanup_(error_done) Error warning = {};
                uint64_t n_parked = entry->record.n_parked;

                if (n_parked == 0 || !waiter_covers(w, entry))
                        continue;

                /* The sender's own warning has the reason too, unless a later error has replaced it. */
                _cleanup_free_ char *line = server_status_read_error(w->status, entry->index);
                if (line)
                        error_from_line(line, &warning);
                if (warning.code != MSG_PARKED) {
                        error_fill(&warning, 0, MSG_PARKED, "%" PRIu64 " row%s of %s %s parked for %s.", n_parked,
                                   plural(n_parked), w->server->name, n_parked == 1 ? "is" : "are", entry->name);
                        error_hint(&warning, "Remove the cause, then run: hdectl retry %s:%s", w->server->name,
                                   entry->name);
                }
                log_error(&warning);
        }
        return r;
}

static int explain_timeout(const Waiter *w, const DeliveryWait *d, Error *error) {
        _cleanup_free_ char *awaited = w->asking                  ? xasprintf("answer of destination %s", w->asking)
                                       : w->lag.cause != LAG_NONE ? lag_describe_worker(w)
                                                                  : xasprintf("answer of source %s", w->server->name);

        error_fill(error, -ETIME, MSG_COMMAND_FAILED, "Timed out waiting for the %s.", awaited);
        if (d->stall.message)
                error_detail(error, "%s", d->stall.message);
        error_hint(error, "%s", d->stall.hint ?: "See hdectl status.");
        return -ETIME;
}

int wait_for_server(const Config *config, const ServerConfig *server, const Target *target, uint64_t until_usec,
                    int *ret_exit_status, Error *error) {
        uint64_t now = now_usec();
        _cleanup_(delivery_wait_done) DeliveryWait d = {now, until_usec, .stall_due_usec = now + STALL_INTERVAL_USEC};
        _cleanup_(waiter_done)
                Waiter w = {config, server, config_destination(config, target->destination), .detect_restore = true};
        int r;

        r = waiter_open(&w, error);
        if (r < 0 || !w.status || (w.destination && !config_sends(config, server, w.destination)))
                return r;

        wait_set_limit(MAX(until_usec, now + FIRST_POLL_USEC));
        r = set_goal(&w, error);
        if (r >= 0)
                r = waiter_run(&w, delivery_policy, &d, until_usec, error);
        wait_set_limit(USEC_INFINITY);
        *ret_exit_status = d.exit_status;

        if (wait_check() < 0)
                return -ECANCELED;
        if (r >= 0)
                return warn_of_parked_rows(&w, error);
        return r == -ETIME || r == -ECANCELED ? explain_timeout(&w, &d, error) : r;
}
