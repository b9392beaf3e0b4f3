#include "db/postgresql/instance.h"

#include <stdio.h>

int pg_instance(PgConnection *c, ShortText *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query(c,
                     "SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || oid,"
                     " EXISTS (SELECT FROM pg_replication_slots WHERE datoid = d.oid)"
                     " FROM pg_database d WHERE datname = current_database()",
                     "identify the database", &result, error);
        if (r < 0)
                return r;

        (void) snprintf(ret->s, sizeof ret->s, "%s", PQgetvalue(result, 0, 0));
        return pg_get_bool(result, 0, 1);
}
