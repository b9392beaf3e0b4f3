#include "db/postgresql/connection.h"

#include "base/strv.h"
#include "base/wait.h"
#include "db/postgresql/liveness.h"
#include "db/postgresql/login.h"
#include "db/postgresql/pooler.h"

#define CONNECT_TIMEOUT_USEC (10 * USEC_PER_SEC)

/* These override the settings of the database and the user, so that values always print the same way and statements
 * always mean the same. Older servers lack the last two. They are not looked up in pg_settings, since reading that view
 * takes several times as long as all the rest. */
#define PINNED_SETTINGS                                                                                            \
        "SET search_path = ''; SET standard_conforming_strings = on; SET DateStyle = 'ISO, YMD';"                  \
        "SET IntervalStyle = iso_8601; SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET bytea_output = hex;"  \
        "SET lc_monetary = 'C'; SET xmloption = content; SET array_nulls = on; SET quote_all_identifiers = off;"   \
        "SET transform_null_equals = off; SET row_security = off; SET client_min_messages = error; SET jit = off;" \
        "SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0; SET lock_timeout = 0;"   \
        "SET idle_in_transaction_session_timeout = 0;"                                                             \
        "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;"            \
        "SELECT CASE WHEN current_setting('idle_session_timeout', true) IS NOT NULL"                               \
        " THEN set_config('idle_session_timeout', '0', false) END,"                                                \
        " CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL"                                      \
        " THEN set_config('transaction_timeout', '0', false) END"

/* hde writes nothing but its publications at a source, and privileges decide whether it may. A destination that is
 * read-only by default has been closed to writers on purpose, and stays so. */
#define SOURCE_SETTINGS "; SET default_transaction_read_only = off"

int pg_connect(const Endpoint *endpoint, PgRole role, PgConnection **ret, Error *error) {
        return pg_connect_within(endpoint, role, 0, ret, error);
}

int pg_connect_within(const Endpoint *endpoint, PgRole role, uint64_t patience_usec, PgConnection **ret, Error *error) {
        return pg_connect_to(endpoint, role, PG_FITTING_HOST, patience_usec, ret, error);
}

int pg_connect_to(const Endpoint *endpoint, PgRole role, size_t host, uint64_t patience_usec, PgConnection **ret,
                  Error *error) {
        _cleanup_(pg_freep) PgConnection *c = xnew0(PgConnection, 1);
        int r;

        patience_usec = patience_usec > 0 ? patience_usec : CONNECT_TIMEOUT_USEC;
        c->role = role;
        c->peer = xasprintf("%s %s", role == PG_DESTINATION ? "destination" : "source", endpoint->name);

        r = pg_check_url(endpoint, error);
        if (r >= 0)
                r = pg_login(c, endpoint, host, patience_usec, error);
        if (r >= 0)
                r = pg_identify_session(c, endpoint, patience_usec, error);
        if (r < 0)
                return r;
        if (PQsetnonblocking(c->conn, true) < 0)
                return pg_error(c, NULL, "log in", error);

        pg_liveness_setup(c);
        r = pg_query(c, role == PG_DESTINATION ? PINNED_SETTINGS : PINNED_SETTINGS SOURCE_SETTINGS,
                     "set up the session", NULL, error);
        if (r < 0)
                return r;

        /* This setting ends a running statement when hde is gone, so that no slot or lock stays behind. Not every
         * operating system supports it. */
        r = pg_query(c, "SET client_connection_check_interval = 1000", "set up the session", NULL, error);
        /* Only an SQL statement starts the timer of that check; a replication command does not. */
        if (r >= 0 && role == PG_SOURCE_REPLICATION)
                r = pg_query(c, "SELECT 1", "set up the session", NULL, error);
        if (r < 0 && r != -EIO)
                return r;
        if (r < 0 && error)
                error_done(error);

        /* With a client encoding, an SQL_ASCII source would refuse to send an invalid byte, and so stop every
         * destination without naming the row. */
        if (role != PG_DESTINATION && streq_ptr(PQparameterStatus(c->conn, "server_encoding"), "SQL_ASCII")) {
                r = pg_query(c, "SET client_encoding = 'SQL_ASCII'", "set up the session", NULL, error);
                if (r < 0)
                        return r;
        }

        *ret = TAKE_PTR(c);
        return 0;
}

PgConnection *pg_free(PgConnection *c) {
        if (!c)
                return NULL;
        PQfinish(c->conn);
        free(c->peer);
        free(c->prepared);
        free(c->pid);
        free(c->login_time);
        free(c->login_path);
        free(c->user_path);
        free(c->open_schema);
        free(c->silence.mark);
        return mfree(c);
}

int pg_flush(PgConnection *c, Error *error) {
        int r;

        while ((r = PQflush(c->conn)) > 0) {
                r = pg_wait(c, POLLIN | POLLOUT, USEC_INFINITY, error);
                if (r < 0)
                        return r;
                if ((r & POLLIN) && !PQconsumeInput(c->conn))
                        return pg_error(c, NULL, "go on", error);
        }
        return r < 0 ? pg_error(c, NULL, "go on", error) : 0;
}

int pg_receive(PgConnection *c, uint64_t until_usec, Error *error) {
        int r;

        if (PQsocket(c->conn) < 0)
                return pg_error(c, NULL, "go on", error);

        r = pg_wait(c, POLLIN, until_usec, error);
        if (r <= 0)
                return r;
        return PQconsumeInput(c->conn) ? 1 : pg_error(c, NULL, "go on", error);
}

int pg_next_result(PgConnection *c, PGresult **ret, Error *error) {
        int r = pg_flush(c, error);

        while (r >= 0 && PQisBusy(c->conn))
                r = pg_receive(c, USEC_INFINITY, error);
        if (r < 0)
                return r;

        *ret = PQgetResult(c->conn);
        return 0;
}

static int collect(PgConnection *c, const char *doing, PGresult **ret, Error *error) {
        _cleanup_(PQclearp) PGresult *kept = NULL;
        bool failed = false;

        for (;;) {
                PGresult *result = NULL;
                int r = pg_next_result(c, &result, error);

                if (r < 0)
                        return failed && r == -ENOTCONN ? pg_error(c, kept, doing, error) : r;
                if (!result)
                        break;
                if (failed || (PQresultStatus(kept) == PGRES_TUPLES_OK && PQresultStatus(result) == PGRES_COMMAND_OK)) {
                        PQclear(result);
                        continue;
                }

                PQclear(kept);
                kept = result;

                ExecStatusType status = PQresultStatus(kept);
                if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
                        break;
                failed = status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE;
        }

        if (failed || !kept)
                return pg_error(c, kept, doing, error);
        if (ret)
                *ret = TAKE_PTR(kept);
        return 0;
}

int pg_query(PgConnection *c, const char *sql, const char *doing, PGresult **ret, Error *error) {
        if (!PQsendQuery(c->conn, sql))
                return pg_error(c, NULL, doing, error);
        return collect(c, doing, ret, error);
}

int pg_query_with(PgConnection *c, const char *sql, const char *const *parameters, const char *doing, PGresult **ret,
                  Error *error) {
        if (!PQsendQueryParams(c->conn, sql, (int) strv_length((char *const *) parameters), NULL, parameters, NULL,
                               NULL, 0))
                return pg_error(c, NULL, doing, error);
        return collect(c, doing, ret, error);
}

int pg_query_prepared(PgConnection *c, const char *sql, const char *const *parameters, const char *doing,
                      PGresult **ret, Error *error) {
        size_t i = 0;

        while (i < c->n_prepared && c->prepared[i] != sql)
                i++;

        _cleanup_free_ char *name = xasprintf("hde_query%zu", i);
        if (i == c->n_prepared) {
                int r = PQsendPrepare(c->conn, name, sql, 0, NULL) ? collect(c, doing, NULL, error)
                                                                   : pg_error(c, NULL, doing, error);

                if (r < 0)
                        return r;
                *ARRAY_ADD(c->prepared, c->n_prepared) = sql;
        }

        if (!PQsendQueryPrepared(c->conn, name, (int) strv_length((char *const *) parameters), parameters, NULL, NULL,
                                 0))
                return pg_error(c, NULL, doing, error);
        return collect(c, doing, ret, error);
}

char *pg_array_of(char *const *names) {
        Buffer b = {};

        buffer_putc(&b, '{');
        STRV_FOREACH(name, names) {
                buffer_puts(&b, name == names ? "\"" : ",\"");
                for (const char *c = *name; *c; c++) {
                        if (*c == '"' || *c == '\\')
                                buffer_putc(&b, '\\');
                        buffer_putc(&b, *c);
                }
                buffer_putc(&b, '"');
        }
        buffer_putc(&b, '}');
        return buffer_take_string(&b);
}
