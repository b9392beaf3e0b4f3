/* A pooler in transaction or statement mode lends one server process to many clients. hde's settings would then stay
 * behind for those clients, and hde's own statements would run without them.
 *
 * Such a pooler has to announce a process id of its own at login, so a connection on which that id equals
 * pg_backend_pid() needs no further test. No pooler tells an ordinary client its mode. hde therefore opens a second
 * connection, and asks both for their server process in a random order. In session mode each keeps its own. A pooler
 * that shares processes would have to follow the random order by chance. */

#include "db/postgresql/pooler.h"

#include <systemd/sd-id128.h>

#include "base/strv.h"
#include "base/wait.h"
#include "db/postgresql/probe.h"

#define N_QUESTIONS 20
/* The second connection gets no answer while the pool is exhausted. The test then goes on with the first. A pooler
 * serves waiting clients in order, so it answers the first only if that has kept its server process. */
#define SECOND_ANSWER_USEC (200 * USEC_PER_MSEC)

#define DOING "set up the session"
#define PID_QUERY "SELECT pg_catalog.pg_backend_pid()"

/* The second connection. */
typedef struct Witness {
        PGconn *conn;
        PGresult *result;
        bool waiting; /* it is waiting for the answer to its last query */
        char *pid;    /* NULL until it has had an answer */
} Witness;

static void witness_done(Witness *w) {
        PQclear(w->result);
        PQfinish(w->conn);
        free(w->pid);
}

static int ask_within(PgConnection *c, const char *sql, uint64_t patience_usec, PGresult **ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = PQsendQuery(c->conn, sql) ? pg_probe_result(c->conn, now_usec() + patience_usec, &result) : 0;
        if (r == -ETIME) {
                r = pg_unreachable(c, DOING, "it has accepted the login, but does not answer", error);
                error_hint(error, "If there is a connection pooler, check that it has a free server connection.");
                return r;
        }
        if (r < 0)
                return r;
        if (r == 0 || PQntuples(result) != 1)
                return pg_error(c, result, DOING, error);

        *ret = TAKE_PTR(result);
        return 0;
}

static int witness_failed(const PgConnection *c, const Witness *w, Error *error) {
        return pg_unreachable(c, "test the pooler's mode with a second connection",
                              w->conn ? PQerrorMessage(w->conn) : "it does not answer", error);
}

/* Returns 1 if the answer shows that server processes are shared. */
static int ask_witness(const PgConnection *c, Witness *w, Error *error) {
        uint64_t until_usec = w->waiting ? 0 : now_usec() + SECOND_ANSWER_USEC;
        int r;

        r = w->waiting || PQsendQuery(w->conn, PID_QUERY) ? pg_probe_result(w->conn, until_usec, &w->result) : 0;
        w->waiting = r == -ETIME;
        if (r < 0)
                return w->waiting ? 0 : r;
        if (r == 0 || PQntuples(w->result) != 1)
                return witness_failed(c, w, error);

        _cleanup_(PQclearp) PGresult *result = TAKE_PTR(w->result);
        const char *pid = PQgetvalue(result, 0, 0);

        if (!w->pid)
                w->pid = xstrdup(pid);
        return streq(pid, c->pid) || !streq(pid, w->pid);
}

/* Returns 1 if C is now served by a different server process. */
static int ask_again(PgConnection *c, uint64_t patience_usec, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r = ask_within(c, PID_QUERY, patience_usec, &result, error);

        return r < 0 ? r : !streq(PQgetvalue(result, 0, 0), c->pid);
}

static int check_not_shared(PgConnection *c, const Endpoint *endpoint, uint64_t patience_usec, Error *error) {
        _cleanup_(witness_done) Witness w = {};
        sd_id128_t random;
        uint64_t order = sd_id128_randomize(&random) >= 0 ? random.qwords[0] : now_usec();
        int r;

        r = pg_probe_connect(c, now_usec() + patience_usec, &w.conn);
        if (r <= 0)
                return r == 0 || r == -ETIME ? witness_failed(c, &w, error) : r;

        /* Most poolers hand out the process that was released last, so the first question usually settles it. */
        r = ask_witness(c, &w, error);
        for (unsigned i = 0; r == 0 && i < N_QUESTIONS; i++)
                r = order >> i & 1 ? ask_witness(c, &w, error) : ask_again(c, patience_usec, error);
        if (r <= 0)
                return r;

        error_fill(error, -EINVAL, MSG_POOLER,
                   "The url of %s leads to a connection pooler in transaction or statement mode.", c->peer);
        error_hint(error, "Point the url at %s straight at PostgreSQL%s.", endpoint->location,
                   c->role == PG_DESTINATION ? ", or at a pool in session mode (pool_mode = session)" : "");
        return -EINVAL;
}

int pg_refuse_pooled_replication(const PgConnection *c, const Endpoint *endpoint, Error *error) {
        error_fill(error, -EINVAL, MSG_POOLER,
                   "The url of %s leads to a connection pooler that does not pass replication connections on.",
                   c->peer);
        error_hint(error, "Point the url at %s straight at PostgreSQL.", endpoint->location);
        return -EINVAL;
}

/* A WAL sender is never shared. */
static int check_wal_sender(PgConnection *c, const Endpoint *endpoint, uint64_t patience_usec, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = ask_within(c,
                       "SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_get_wal_senders()"
                       " WHERE pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid())",
                       patience_usec, &result, error);
        if (r < 0)
                return r;
        return pg_get_bool(result, 0, 0) ? 0 : pg_refuse_pooled_replication(c, endpoint, error);
}

int pg_identify_session(PgConnection *c, const Endpoint *endpoint, uint64_t patience_usec, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = ask_within(c, PID_QUERY ", extract(epoch FROM pg_catalog.now()), pg_catalog.current_setting('search_path')",
                       patience_usec, &result, error);
        if (r < 0)
                return r;

        c->pid = xasprintf("%" PRIu64, pg_get_u64(result, 0, 0));
        c->login_time = xstrdup(PQgetvalue(result, 0, 1));
        c->login_path = xstrdup(PQgetvalue(result, 0, 2));
        c->proxied = (int64_t) pg_get_u64(result, 0, 0) != PQbackendPID(c->conn);
        if (!c->proxied)
                return 0;

        return c->role == PG_SOURCE_REPLICATION ? check_wal_sender(c, endpoint, patience_usec, error)
                                                : check_not_shared(c, endpoint, patience_usec, error);
}
