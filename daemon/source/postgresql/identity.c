/* Reads which cluster, database and timeline a source is, and checks that its history includes all that hde has
 * read. */

#include "source/postgresql/driver.h"

void pg_token_of_identity(const SourceIdentity *identity, ResumeToken *ret) {
        ret->size = 0;
        buffer_put_u64(ret, identity->source_id);
        buffer_put_u64(ret, identity->database_id);
        buffer_put_u64(ret, identity->timeline);
}

/* Another driver's token gives an identity that no cluster has. */
static SourceIdentity identity_of_token(const ResumeToken *token) {
        Cursor c = cursor_of(token->data, token->size);
        SourceIdentity identity;

        identity.source_id = cursor_u64(&c);
        identity.database_id = cursor_u64(&c);
        identity.timeline = cursor_u64(&c);
        return c.bad || cursor_left(&c) > 0 ? (SourceIdentity){} : identity;
}

int pg_read_identity(PgSource *p, PgConnection *replication, Position *ret_flushed, Error *error) {
        _cleanup_(PQclearp) PGresult *system = NULL, *database = NULL;
        int r;

        r = pg_query(replication, "IDENTIFY_SYSTEM", "identify the cluster", &system, error);
        if (r >= 0)
                r = pg_query(replication, "SELECT oid FROM pg_database WHERE datname = current_database()",
                             "identify the database", &database, error);
        if (r < 0)
                return r;

        p->source.identity =
                (SourceIdentity){pg_get_u64(system, 0, 0), pg_get_u64(database, 0, 0), pg_get_u64(system, 0, 1)};
        *ret_flushed = pg_parse_position(PQgetvalue(system, 0, 2));
        return 0;
}

/* Finds the position at which the source's history left TIMELINE, or 0 if it never was on that timeline. */
static int find_fork(PgConnection *replication, uint64_t current, uint64_t timeline, Position *ret, Error *error) {
        _cleanup_free_ char *sql = xasprintf("TIMELINE_HISTORY %" PRIu64, current);
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        *ret = 0;
        r = pg_query(replication, sql, "read the timeline's history", &result, error);
        if (r < 0)
                return r;

        /* Each line has a timeline, the position at which it was left, and a reason. */
        for (const char *line = PQgetvalue(result, 0, 1); line; line = strchr(line + 1, '\n')) {
                char *rest;

                if (strtoull(line, &rest, 10) == timeline)
                        *ret = pg_parse_position(rest);
        }
        return 0;
}

int pg_verify_identity(PgSource *p, PgConnection *replication, const ResumeToken *token, Position after, Error *error) {
        const SourceIdentity before = identity_of_token(token);
        _cleanup_free_ char *what = NULL;
        Position flushed = 0, fork = after;
        int r;

        r = pg_read_identity(p, replication, &flushed, error);
        if (r < 0)
                return r;

        const SourceIdentity now = p->source.identity;
        if (now.source_id != before.source_id)
                return source_mismatch(p->source.server, "it is another cluster", error);
        if (now.database_id != before.database_id)
                return source_mismatch(p->source.server, "it is another database", error);
        if (now.timeline < before.timeline)
                return source_mismatch(p->source.server,
                                       "it is a former primary, or was restored from before the last failover", error);

        r = now.timeline == before.timeline ? 0 : find_fork(replication, now.timeline, before.timeline, &fork, error);
        if (r < 0)
                return r;
        if (fork < after || flushed < after) {
                what = xasprintf("it was restored or promoted at %s, and hde has read up to %s",
                                 pg_format_position(MIN(fork, flushed)).s, pg_format_position(after).s);
                return source_mismatch(p->source.server, what, error);
        }
        return 0;
}
