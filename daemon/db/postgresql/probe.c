#include "db/postgresql/probe.h"

#include "base/strv.h"
#include "base/wait.h"

int pg_probe_connect(const PgConnection *c, uint64_t until_usec, PGconn **ret) {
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

        for (PostgresPollingStatusType s = PGRES_POLLING_WRITING;
             s != PGRES_POLLING_OK && PQstatus(conn) != CONNECTION_BAD; s = PQconnectPoll(conn)) {
                int r = wait_fd(PQsocket(conn), s == PGRES_POLLING_READING ? POLLIN : POLLOUT, until_usec);

                if (r <= 0)
                        return r < 0 ? r : -ETIME;
        }

        *ret = TAKE_PTR(conn);
        return PQstatus(*ret) == CONNECTION_OK;
}

int pg_probe_result(PGconn *conn, uint64_t until_usec, PGresult **result) {
        for (;;) {
                while (PQisBusy(conn)) {
                        int r = wait_fd(PQsocket(conn), POLLIN, until_usec);

                        if (r <= 0)
                                return r < 0 ? r : -ETIME;
                        if (!PQconsumeInput(conn))
                                return 0;
                }

                PGresult *next = PQgetResult(conn);
                if (!next)
                        return PQresultStatus(*result) == PGRES_TUPLES_OK;
                PQclear(*result);
                *result = next;
        }
}
