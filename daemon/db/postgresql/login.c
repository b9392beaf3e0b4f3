#include "db/postgresql/login.h"

#include <netdb.h>
#include <stdio.h>

#include "base/checksum.h"
#include "base/map.h"
#include "base/strv.h"
#include "base/thread.h"
#include "base/wait.h"
#include "db/postgresql/pooler.h"

/* After this long, the next address or host is tried in parallel. The slow one may still succeed first. */
#define HEAD_START_USEC USEC_PER_SEC
#define TASK_USEC (2 * USEC_PER_MSEC)

typedef struct Attempt {
        size_t host;
        char *address;          /* one of the host's addresses; NULL if the url gives no name to resolve */
        const char *unresolved; /* why the name could not be looked up. There is no connection then */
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
        Attempt *attempts; /* the attempts that have begun */
        size_t n_attempts;

        size_t next_host, n_hosts_left; /* those whose names have not been looked up yet */
        size_t host;                    /* the one whose addresses are being tried */
        char **addresses;
        size_t n_addresses_tried;
} Login;

typedef struct LastLogin {
        size_t host;
        char address[NI_MAXHOST];
} LastLogin;

/* Maps a url's checksum to the host and address at which this process last logged in. They are tried first, so a host
 * that does not answer costs time only once. A receiver's threads share the map. */
static Map last_logins;
static pthread_mutex_t last_logins_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t url_key(const Endpoint *endpoint) {
        return checksum(endpoint->url, strlen(endpoint->url), 0);
}

static LastLogin last_login_get(const Endpoint *endpoint) {
        LOCKED(&last_logins_lock);
        const LastLogin *last = map_get(&last_logins, url_key(endpoint));

        return last ? *last : (LastLogin){};
}

static void last_login_set(const Endpoint *endpoint, const Attempt *a) {
        LOCKED(&last_logins_lock);
        LastLogin *last = map_get(&last_logins, url_key(endpoint));

        if (!last)
                map_put(&last_logins, url_key(endpoint), last = xnew0(LastLogin, 1));
        last->host = a->host;
        (void) snprintf(last->address, sizeof last->address, "%s", a->address ?: "");
}

static void login_done(Login *l) {
        FOREACH_ARRAY(a, l->attempts, l->n_attempts) {
                PQfinish(a->conn);
                free(a->address);
        }
        strv_free(l->addresses);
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

static void begin(Login *l, const char *address, uint64_t patience_usec) {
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
                _cleanup_free_ char *item = o->val && listed && l->n_hosts > 1 ? pg_list_item(o->val, l->host) : NULL;

                if (!streq(o->keyword, "replication"))
                        set(&p, o->keyword, item ? item : o->val);
        }
        set(&p, "hostaddr", address);

        if (!l->choosy && l->n_hosts > 1)
                set(&p, "target_session_attrs", "any");
        set(&p, "password", l->password);
        set(&p, "client_encoding", "UTF8");
        /* PgBouncer turns away a login that has this parameter, even with the value false. */
        if (l->role == PG_SOURCE_REPLICATION)
                set(&p, "replication", "database");

        a->host = l->host;
        a->address = xstrdup(address);
        a->conn = PQconnectStartParams((const char *const *) p.keywords, (const char *const *) p.values, false);
        if (!a->conn)
                out_of_memory();
        a->status = PQstatus(a->conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
        a->deadline_usec = now_usec() + patience_usec;
        PQsetNoticeProcessor(a->conn, ignore_notice, NULL);
}

/* The name that libpq would look up for the current host, or NULL. */
static char *name_to_resolve(const Login *l) {
        _cleanup_free_ char *name = pg_list_item(pg_option(l->options, "host"), l->host),
                            *address = pg_list_item(pg_option(l->options, "hostaddr"), l->host);

        /* Resolve nothing if a service file or the environment may give the address. If the lists of hosts and ports do
         * not match, libpq refuses them. */
        if (address[0] || pg_option(l->options, "service")[0] || getenv("PGSERVICE") || getenv("PGHOSTADDR") ||
            (l->n_hosts == 1 && strchr(pg_option(l->options, "host"), ',')))
                return NULL;
        return name[0] && name[0] != '/' && name[0] != '@' ? TAKE_PTR(name) : NULL;
}

/* Fills l->addresses. Returns NULL, or the reason why the name could not be resolved. */
static const char *resolve(Login *l, const char *name) {
        LastLogin last = last_login_get(l->endpoint);
        struct addrinfo *found = NULL;
        int r;

        r = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
        if (r != 0)
                return gai_strerror(r);

        for (const struct addrinfo *a = found; a; a = a->ai_next) {
                char text[NI_MAXHOST];

                if (getnameinfo(a->ai_addr, a->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0 &&
                    !strv_contains(l->addresses, text))
                        strv_add(&l->addresses, text);
        }
        freeaddrinfo(found);

        STRV_FOREACH(address, l->addresses)
                if (streq(*address, last.address)) {
                        char *preferred = *address;

                        *address = l->addresses[0];
                        l->addresses[0] = preferred;
                }
        return NULL;
}

static bool has_untried_address(const Login *l) {
        return l->n_addresses_tried < strv_length(l->addresses);
}

static void begin_next(Login *l, uint64_t patience_usec) {
        if (!has_untried_address(l)) {
                l->host = l->next_host++ % l->n_hosts;
                l->n_hosts_left--;
                l->addresses = strv_free(l->addresses);
                l->n_addresses_tried = 0;

                _cleanup_free_ char *name = name_to_resolve(l);
                const char *failure = name ? resolve(l, name) : NULL;

                if (failure) {
                        *ARRAY_ADD(l->attempts, l->n_attempts) =
                                (Attempt){.host = l->host, .unresolved = failure, .status = PGRES_POLLING_FAILED};
                        return;
                }
        }
        begin(l, l->addresses ? l->addresses[l->n_addresses_tried++] : NULL, patience_usec);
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
        const char *user = "", *answer;
        const Endpoint *endpoint = l->endpoint;
        bool needs_password = false;
        int r;

        FOREACH_ARRAY(a, l->attempts, l->n_attempts) {
                _cleanup_free_ char *host = pg_host_name(endpoint, a->host);
                bool named = a->address && !startswith(host, a->address);

                if (a->unresolved)
                        buffer_printf(&answers, "the address of %s cannot be looked up: %s\n", host, a->unresolved);
                else if (a->silent && named)
                        buffer_printf(&answers, "%s does not answer at %s\n", host, a->address);
                else if (a->silent)
                        buffer_printf(&answers, "%s does not answer\n", l->n_hosts > 1 ? host : "it");
                else
                        buffer_printf(&answers, "%s%s%s\n", named ? host : "", named ? ": " : "",
                                      PQerrorMessage(a->conn));
                user = PQuser(a->conn) ?: user;
                needs_password = needs_password || PQconnectionNeedsPassword(a->conn);
        }
        answer = buffer_string(&answers);
        if (strstr(answer, "unsupported startup parameter: replication"))
                return pg_refuse_pooled_replication(c, endpoint, error);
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

        l.next_host = l.choosy ? last_login_get(endpoint).host : l.n_hosts > 1 ? host : 0;
        l.n_hosts_left = l.choosy ? l.n_hosts : 1;

        for (;;) {
                if (next_usec != USEC_INFINITY && (count_pending(&l) == 0 || now_usec() >= next_usec)) {
                        begin_next(&l, patience_usec);
                        next_usec = l.n_hosts_left > 0 || has_untried_address(&l) ? now_usec() + HEAD_START_USEC
                                                                                  : USEC_INFINITY;
                        continue;
                }
                if (count_pending(&l) == 0)
                        return explain(c, &l, error);

                FOREACH_ARRAY(a, l.attempts, l.n_attempts) {
                        if (a->status == PGRES_POLLING_FAILED)
                                continue;
                        r = advance(a, count_pending(&l) > 1 ? now_usec() + TASK_USEC : next_usec);
                        if (r < 0)
                                return r;
                        if (a->status != PGRES_POLLING_OK)
                                continue;

                        if (l.choosy || l.n_hosts == 1)
                                last_login_set(endpoint, a);
                        c->conn = TAKE_PTR(a->conn);
                        return 0;
                }
        }
}
