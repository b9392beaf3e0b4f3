#include "db/postgresql/login.h"

#include "base/checksum.h"
#include "base/map.h"
#include "base/strv.h"
#include "base/thread.h"
#include "base/wait.h"

/* After this long the next host is tried too. A slow one may still come first. */
#define HEAD_START_USEC USEC_PER_SEC
#define TURN_USEC (2 * USEC_PER_MSEC)

typedef struct Attempt {
        size_t host;
        PGconn *conn;
        PostgresPollingStatusType status;
        uint64_t deadline_usec;
        bool silent;
} Attempt;

typedef struct Login {
        const Endpoint *endpoint;
        PgRole role;
        PQconninfoOption *options;
        char *password;
        size_t n_hosts;
        bool choosy;
        Attempt *attempts; /* those that have begun */
        size_t n_attempts;
} Login;

/* By the url's checksum: the index of the host that last let this process in. That one is tried first, so a silent one
 * costs time only once. A receiver's threads share it. */
static Map last_hosts;
static pthread_mutex_t last_hosts_lock = PTHREAD_MUTEX_INITIALIZER;

static void login_done(Login *l) {
        FOREACH_ARRAY(a, l->attempts, l->n_attempts)
                PQfinish(a->conn);
        free(l->attempts);
        free(l->password);
        PQconninfoFree(l->options);
}

typedef struct Parameters {
        char **keywords, **values;
} Parameters;

static void parameters_done(Parameters *p) {
        strv_free(p->keywords);
        strv_free(p->values);
}

/* Overrides what was set before. */
static void set(Parameters *p, const char *keyword, const char *value) {
        if (isempty(value))
                return;
        strv_add(&p->keywords, keyword);
        strv_add(&p->values, value);
}

static void ignore_notice(void *userdata, const char *message) {
}

static void begin(Login *l, size_t host, uint64_t patience_usec) {
        _cleanup_(parameters_done) Parameters p = {};
        Attempt *a = ARRAY_ADD(l->attempts, l->n_attempts);

        set(&p, "fallback_application_name", "hde");
        set(&p, "keepalives_idle", "30");
        set(&p, "keepalives_interval", "10");
        set(&p, "keepalives_count", "3");
        set(&p, "tcp_user_timeout", "90000");
        if (l->choosy)
                set(&p, "target_session_attrs", l->role == PG_DESTINATION ? "read-write" : "primary");

        for (const PQconninfoOption *o = l->options; o->keyword; o++) {
                bool listed = streq(o->keyword, "host") || streq(o->keyword, "hostaddr") || streq(o->keyword, "port");
                _cleanup_free_ char *item = o->val && listed && l->n_hosts > 1 ? pg_list_item(o->val, host) : NULL;

                set(&p, o->keyword, item ? item : o->val);
        }

        if (!l->choosy && l->n_hosts > 1)
                set(&p, "target_session_attrs", "any");
        set(&p, "password", l->password);
        set(&p, "client_encoding", "UTF8");
        set(&p, "replication", l->role == PG_SOURCE_REPLICATION ? "database" : "false");

        a->host = host;
        a->conn = PQconnectStartParams((const char *const *) p.keywords, (const char *const *) p.values, false);
        if (!a->conn)
                out_of_memory();
        a->status = PQstatus(a->conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
        a->deadline_usec = now_usec() + patience_usec;
        PQsetNoticeProcessor(a->conn, ignore_notice, NULL);
}

static size_t count_pending(const Login *l) {
        size_t n = 0;

        FOREACH_ARRAY(a, l->attempts, l->n_attempts)
                n += a->status != PGRES_POLLING_FAILED;
        return n;
}

static int advance(Attempt *a, uint64_t until_usec) {
        int r = wait_fd(PQsocket(a->conn), a->status == PGRES_POLLING_READING ? POLLIN : POLLOUT,
                        MIN(until_usec, a->deadline_usec));

        if (r > 0)
                a->status = PQconnectPoll(a->conn);
        else if (r == 0 && now_usec() >= a->deadline_usec) {
                a->status = PGRES_POLLING_FAILED;
                a->silent = true;
        }
        return r;
}

static int explain(const PgConnection *c, const Login *l, Error *error) {
        _cleanup_(buffer_done) Buffer answers = {}, role = {};
        const char *user = PQuser(l->attempts[0].conn) ?: "", *answer;
        const Endpoint *endpoint = l->endpoint;
        bool needs_password = false;
        int r;

        FOREACH_ARRAY(a, l->attempts, l->n_attempts) {
                _cleanup_free_ char *host = l->n_hosts > 1 ? pg_host_name(endpoint, a->host) : xstrdup("it");

                if (a->silent)
                        buffer_printf(&answers, "%s does not answer\n", host);
                else
                        buffer_printf(&answers, "%s\n", PQerrorMessage(a->conn));
                needs_password = needs_password || PQconnectionNeedsPassword(a->conn);
        }
        answer = buffer_string(&answers);
        r = pg_unreachable(c, "log in", answer, error);

        /* libpq gives no SQLSTATE for a failed login. A server that speaks another language gets the last hint. */
        pg_put_name(&role, user);
        needs_password = needs_password || strstr(answer, "password");
        if (needs_password && endpoint->password_file)
                error_hint(error, "Put the right password of user %s in its passwordfile, %s.", user,
                           endpoint->password_file);
        else if (needs_password)
                error_hint(
                        error,
                        "Put the right password of user %s in a file and name that as passwordfile at %s, or in /etc/credstore/%s.",
                        user, endpoint->location, endpoint->credential);
        else if (strstr(answer, "pg_hba.conf"))
                error_hint(error, "Allow user %s from this machine in the database's pg_hba.conf, and reload it.",
                           user);
        else if (strstr(answer, "max_wal_senders"))
                error_hint(error, "Raise max_wal_senders: hde needs one, and one more during each first copy.");
        else if (strstr(answer, "walsender") || strstr(answer, "WAL sender"))
                error_hint(error, "As a superuser, run: ALTER ROLE %s REPLICATION;", buffer_string(&role));
        else if (strstr(answer, "hot standby mode") || strstr(answer, "session is read-only"))
                error_hint(error, "Bring the primary back, or promote a standby.");
        else
                error_hint(error, "Check that the database is running, and host, user and database in the url at %s.",
                           endpoint->location);
        return r;
}

static atomic_size_t *last_host(const Endpoint *endpoint) {
        uint64_t key = checksum(endpoint->url, strlen(endpoint->url), 0);
        LOCKED(&last_hosts_lock);

        if (!map_get(&last_hosts, key))
                map_put(&last_hosts, key, xnew0(atomic_size_t, 1));
        return map_get(&last_hosts, key);
}

int pg_login(PgConnection *c, const Endpoint *endpoint, size_t host, uint64_t patience_usec, Error *error) {
        _cleanup_(login_done) Login l = {endpoint, c->role, PQconninfoParse(endpoint->url, NULL)};
        uint64_t next_usec = 0;
        int r;

        if (!l.options)
                out_of_memory();
        r = endpoint_password(endpoint, &l.password, error);
        if (r < 0)
                return r;

        l.n_hosts = pg_count_hosts(endpoint);
        l.choosy = l.n_hosts > 1 && host == PG_FITTING_HOST;

        size_t first = l.choosy ? *last_host(endpoint) : l.n_hosts > 1 ? host : 0, n = l.choosy ? l.n_hosts : 1;
        for (;;) {
                if (l.n_attempts < n && (count_pending(&l) == 0 || now_usec() >= next_usec)) {
                        begin(&l, (first + l.n_attempts) % l.n_hosts, patience_usec);
                        next_usec = l.n_attempts < n ? now_usec() + HEAD_START_USEC : USEC_INFINITY;
                        continue;
                }
                if (count_pending(&l) == 0)
                        return explain(c, &l, error);

                FOREACH_ARRAY(a, l.attempts, l.n_attempts) {
                        if (a->status == PGRES_POLLING_FAILED)
                                continue;
                        r = advance(a, count_pending(&l) > 1 ? now_usec() + TURN_USEC : next_usec);
                        if (r < 0)
                                return r;
                        if (a->status != PGRES_POLLING_OK)
                                continue;

                        if (l.choosy)
                                *last_host(endpoint) = a->host;
                        c->conn = TAKE_PTR(a->conn);
                        return 0;
                }
        }
}
