/* After each keepalives_idle of waiting in vain, a second connection asks what the first one's server process is doing.
 * The first is dead if that process is gone, or if it is found twice to be waiting for hde while hde waits for it. It
 * is then ended, since it may hold the slot or locks. */

#include "db/postgresql/silence.h"

#include <sys/socket.h>

#include "base/strv.h"
#include "base/wait.h"

#define DEFAULT_INTERVAL_USEC (30 * USEC_PER_SEC)
#define ASK_USEC (10 * USEC_PER_SEC)

/* The time tells it from a later process with the same id. */
#define PROCESS \
        "FROM pg_catalog.pg_stat_activity a WHERE pid = $1::int AND NOT coalesce(backend_start > to_timestamp($2::float8), false)"

typedef enum Finding {
        FOUND_NOTHING, /* it is at work, or the server will not say */
        FOUND_WAITING,
        FOUND_GONE,
} Finding;

DEFINE_CLEANUP(PGconn *, PQfinish)

void pg_silence_setup(PgConnection *c) {
        _cleanup_(PQconninfoFreep) PQconninfoOption *options = PQconninfo(c->conn);
        uint64_t seconds = options ? strtoul(pg_option(options, "keepalives_idle"), NULL, 10) : 0;

        c->silence.interval_usec = seconds > 0 && seconds <= INT32_MAX ? seconds * USEC_PER_SEC : DEFAULT_INTERVAL_USEC;
}

void pg_silence_identify(PgConnection *c, const PGresult *identity) {
        string_replace(&c->silence.pid, xstrdup(PQgetvalue(identity, 0, 0)));
        string_replace(&c->silence.login_time, xstrdup(PQgetvalue(identity, 0, 1)));
}

/* To the very address that C has. Returns 0 if the login is refused, and -ETIME if it is not answered. */
static int connect_beside(const PgConnection *c, uint64_t until_usec, PGconn **ret) {
        _cleanup_(PQconninfoFreep) PQconninfoOption *options = PQconninfo(c->conn);
        _cleanup_(strv_freep) char **keywords = NULL, **values = NULL;
        _cleanup_(PQfinishp) PGconn *conn = NULL;

        if (!options)
                out_of_memory();
        for (const PQconninfoOption *o = options; o->keyword; o++) {
                const char *value = streq(o->keyword, "hostaddr") ? PQhostaddr(c->conn) : o->val;

                if (isempty(value) || streq(o->keyword, "replication"))
                        continue;
                strv_add(&keywords, o->keyword);
                strv_add(&values, value);
        }

        conn = PQconnectStartParams((const char *const *) keywords, (const char *const *) values, false);
        if (!conn)
                out_of_memory();

        for (PostgresPollingStatusType s = PGRES_POLLING_WRITING; s != PGRES_POLLING_OK; s = PQconnectPoll(conn)) {
                if (PQstatus(conn) == CONNECTION_BAD)
                        return 0;

                int r = wait_fd(PQsocket(conn), s == PGRES_POLLING_READING ? POLLIN : POLLOUT, until_usec);
                if (r <= 0)
                        return r < 0 ? r : -ETIME;
        }

        *ret = TAKE_PTR(conn);
        return 1;
}

/* Returns 0 if it fails, and -ETIME if it is not answered. */
static int ask(PGconn *conn, const char *sql, const PgSilence *about, uint64_t until_usec, PGresult **ret) {
        _cleanup_(PQclearp) PGresult *kept = NULL;

        if (!PQsendQueryParams(conn, sql, 2, NULL, (const char *[]){about->pid, about->login_time}, NULL, NULL, 0))
                return 0;

        for (;;) {
                while (PQisBusy(conn)) {
                        int r = wait_fd(PQsocket(conn), POLLIN, until_usec);

                        if (r <= 0)
                                return r < 0 ? r : -ETIME;
                        if (!PQconsumeInput(conn))
                                return 0;
                }

                PGresult *result = PQgetResult(conn);
                if (!result)
                        break;
                PQclear(kept);
                kept = result;
        }
        if (PQresultStatus(kept) != PGRES_TUPLES_OK)
                return 0;

        *ret = TAKE_PTR(kept);
        return 1;
}

/* With FOUND_WAITING, *ret_mark changes whenever the process gets any further, as it does behind a slow line. */
static int look(const PgConnection *c, PGconn **beside, char **ret_mark) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        uint64_t until_usec = now_usec() + ASK_USEC;
        int r;

        /* What comes before the process is known never takes long. */
        r = c->silence.pid ? connect_beside(c, until_usec, beside) : -ETIME;
        if (r > 0)
                r = ask(*beside,
                        "SELECT wait_event_type IN ('Client', 'Activity'), concat(state_change, (SELECT bytes_processed"
                        " FROM pg_catalog.pg_stat_progress_copy p WHERE p.pid = a.pid)) " PROCESS,
                        &c->silence, until_usec, &result);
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

static int look_into_silence(PgConnection *c, short events, Error *error) {
        _cleanup_(PQclearp) PGresult *ended = NULL;
        _cleanup_(PQfinishp) PGconn *beside = NULL;
        _cleanup_free_ char *mark = NULL;
        int r;

        r = look(c, &beside, &mark);
        if (r < 0)
                return r;
        if (r != FOUND_GONE && !(r == FOUND_WAITING && streq_ptr(mark, c->silence.mark))) {
                string_replace(&c->silence.mark, TAKE_PTR(mark));
                return 0;
        }

        /* Something may have come meanwhile. */
        r = wait_fd(PQsocket(c->conn), events, 0);
        if (r != 0)
                return MIN(r, 0);

        if (beside)
                (void) ask(beside, "SELECT pg_terminate_backend(pid) " PROCESS, &c->silence, now_usec() + ASK_USEC,
                           &ended);
        (void) shutdown(PQsocket(c->conn), SHUT_RDWR);
        r = pg_unreachable(c, "go on", "the connection has died without a word", error);
        error_hint(error, "If that keeps happening, look at the proxies and firewalls on the way.");
        return r;
}

int pg_wait(PgConnection *c, short events, uint64_t until_usec, Error *error) {
        PgSilence *s = &c->silence;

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

                /* Time in which this process was frozen must not bring the next look forward. */
                s->waited_usec = MIN(s->waited_usec + now_usec() - began_usec, look_at_usec);
                if (s->waited_usec == look_at_usec) {
                        s->n_looks++;
                        r = look_into_silence(c, events, error);
                }
                if (r < 0 || now_usec() >= until_usec)
                        return r;
        }
}
