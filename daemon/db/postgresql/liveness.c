/* Each time a connection has waited for keepalives_idle without an answer, a second connection asks what its server
 * process is doing. The connection is dead if that process is gone, or if it is twice found waiting for hde while hde
 * waits for it. hde then terminates the process, since it may hold the slot or locks. */

#include "db/postgresql/liveness.h"

#include <sys/socket.h>

#include "base/strv.h"
#include "base/wait.h"
#include "db/postgresql/probe.h"

#define DEFAULT_INTERVAL_USEC (30 * USEC_PER_SEC)
#define ASK_USEC (10 * USEC_PER_SEC)

/* The start time distinguishes the process from a later one with the same id. */
#define PROCESS \
        "FROM pg_catalog.pg_stat_activity a WHERE pid = $1::int AND NOT coalesce(backend_start > to_timestamp($2::float8), false)"

typedef enum BackendState {
        FOUND_NOTHING, /* the process is working, or the server does not say */
        FOUND_WAITING,
        FOUND_GONE,
} BackendState;

void pg_liveness_setup(PgConnection *c) {
        _cleanup_(PQconninfoFreep) PQconninfoOption *options = PQconninfo(c->conn);
        uint64_t seconds = options ? strtoul(pg_option(options, "keepalives_idle"), NULL, 10) : 0;

        c->silence.interval_usec = seconds > 0 && seconds <= INT32_MAX ? seconds * USEC_PER_SEC : DEFAULT_INTERVAL_USEC;
}

/* Runs SQL about the server process of ABOUT. Returns as pg_probe_result() does. */
static int ask(PGconn *conn, const char *sql, const PgConnection *about, uint64_t until_usec, PGresult **result) {
        if (!PQsendQueryParams(conn, sql, 2, NULL, (const char *[]){about->pid, about->login_time}, NULL, NULL, 0))
                return 0;
        return pg_probe_result(conn, until_usec, result);
}

/* Finds out what C's server process is doing. With FOUND_WAITING, *ret_mark changes whenever the process makes
 * progress, as it does over a slow link. */
static int probe_process(const PgConnection *c, PGconn **beside, char **ret_mark) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        uint64_t until_usec = now_usec() + ASK_USEC;
        int r;

        r = pg_probe_connect(c, until_usec, beside);
        if (r > 0)
                r = ask(*beside,
                        "SELECT wait_event_type IN ('Client', 'Activity'), concat(state_change, (SELECT bytes_processed"
                        " FROM pg_catalog.pg_stat_progress_copy p WHERE p.pid = a.pid)) " PROCESS,
                        c, until_usec, &result);
        /* A pooler accepts the login even if it has no server connection to spare. */
        if (r == -ETIME && *beside && c->proxied)
                return FOUND_NOTHING;
        if (r == -ETIME) {
                *ret_mark = xstrdup("no answer");
                return FOUND_WAITING;
        }
        if (r <= 0)
                return r;

        if (PQntuples(result) == 0)
                return FOUND_GONE;
        if (!pg_get_bool(result, 0, 0))
                return FOUND_NOTHING;
        *ret_mark = xstrdup(PQgetvalue(result, 0, 1));
        return FOUND_WAITING;
}

void pg_abort(PgConnection *c, PGconn *other) {
        _cleanup_(PQclearp) PGresult *ended = NULL;

        /* A pooler may have given the process to another program since. */
        if (other)
                (void) ask(other,
                           "SELECT pg_terminate_backend(pid) " PROCESS
                           " AND application_name = current_setting('application_name')",
                           c, now_usec() + ASK_USEC, &ended);

        /* This resets a TCP connection. shutdown() alone would not wake a server that is blocked in sending. */
        (void) connect(PQsocket(c->conn), &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
        (void) shutdown(PQsocket(c->conn), SHUT_RDWR);
}

static int look_into_silence(PgConnection *c, short events, Error *error) {
        _cleanup_(PQfinishp) PGconn *beside = NULL;
        _cleanup_free_ char *mark = NULL;
        int r;

        r = probe_process(c, &beside, &mark);
        if (r < 0)
                return r;
        if (r != FOUND_GONE && !(r == FOUND_WAITING && streq_ptr(mark, c->silence.mark))) {
                string_replace(&c->silence.mark, TAKE_PTR(mark));
                return 0;
        }

        /* Data may have arrived during the probe. */
        r = wait_fd(PQsocket(c->conn), events, 0);
        if (r != 0)
                return MIN(r, 0);

        pg_abort(c, beside);
        r = pg_unreachable(c, "go on", "the connection has died without a word", error);
        error_hint(error, "If that keeps happening, look at the proxies and firewalls on the way.");
        return r;
}

int pg_wait(PgConnection *c, short events, uint64_t until_usec, Error *error) {
        PgLiveness *s = &c->silence;

        for (;;) {
                uint64_t began_usec = now_usec(), look_at_usec = (s->n_looks + 1) * s->interval_usec;
                int r;

                r = wait_fd(PQsocket(c->conn), events,
                            MIN(until_usec, began_usec + LESS_BY(look_at_usec, s->waited_usec)));
                if (r > 0) {
                        s->waited_usec = s->n_looks = 0;
                        s->mark = mfree(s->mark);
                }
                if (r != 0)
                        return r;

                /* Time during which this process was frozen must not make the next probe come sooner. */
                s->waited_usec = MIN(s->waited_usec + now_usec() - began_usec, look_at_usec);
                if (s->waited_usec == look_at_usec) {
                        s->n_looks++;
                        r = look_into_silence(c, events, error);
                }
                if (r < 0 || now_usec() >= until_usec)
                        return r;
        }
}
