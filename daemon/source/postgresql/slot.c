/* Creates and drops the replication slot, and reads which part of the WAL it keeps. */

#include "base/strv.h"
#include "base/wait.h"
#include "change/origin.h"
#include "db/postgresql/instance.h"
#include "source/postgresql/driver.h"

enum {
        SLOT_OURS,
        SLOT_DATABASE,
        SLOT_CONFIRMED,
        SLOT_LOST,
        SLOT_ACTIVE,
        SLOT_TWO_PHASE,
        SLOT_INVALIDATION
};

/* invalidation_reason came with version 17; to_jsonb() reads it where it exists. */
static int read_slot(PgSource *p, const char *name, PGresult **ret, Error *error) {
        return pg_query_with(
                p->control,
                "SELECT coalesce(database = current_database() AND plugin = 'pgoutput', false), database,"
                " confirmed_flush_lsn, wal_status = 'lost', active, two_phase, to_jsonb(s) ->> 'invalidation_reason'"
                " FROM pg_replication_slots s WHERE slot_name = $1",
                (const char *[]){name, NULL}, "find the slot", ret, error);
}

/* REASON is the slot's invalidation_reason. Before version 17 there is none, and a primary has only one. */
static char *explain_lost_slot(const char *name, const char *reason) {
        if (!reason || streq(reason, "wal_removed"))
                return xasprintf("it has removed log that slot %s still needed (see max_slot_wal_keep_size)", name);
        if (streq(reason, "idle_timeout"))
                return xasprintf("it has invalidated slot %s, which was idle for too long (see "
                                 "idle_replication_slot_timeout)",
                                 name);
        if (streq(reason, "rows_removed"))
                return xasprintf("while it was a standby, it removed catalogue rows that slot %s still needed (see "
                                 "hot_standby_feedback)",
                                 name);
        if (streq(reason, "wal_level_insufficient"))
                return xasprintf("it has invalidated slot %s, since its primary's wal_level was not logical", name);
        return xasprintf("it has invalidated slot %s for the reason \"%s\"", name, reason);
}

/* SLOT is the result of read_slot(). */
static int refuse_borrowed_slot(PgSource *p, const PGresult *slot, Error *error) {
        const ServerConfig *server = p->source.server;
        _cleanup_(buffer_done) Buffer name = {}, sql = {};
        bool exists = PQntuples(slot) > 0 && pg_get_bool(slot, 0, SLOT_OURS);

        if (!exists)
                error_fill(error, -ENOENT, MSG_SOURCE_SETTING,
                           "Source %s has no usable pgoutput slot %s in this database.", server->name, server->slot);
        else if (pg_get_bool(slot, 0, SLOT_LOST)) {
                _cleanup_free_ char *why = explain_lost_slot(server->slot, pg_get_text(slot, 0, SLOT_INVALIDATION));

                error_fill(error, -ENOENT, MSG_SOURCE_SETTING, "Source %s has no usable slot: %s.", server->name, why);
        } else
                error_fill(
                        error, -ENOENT, MSG_SOURCE_SETTING,
                        "Slot %s at source %s has two_phase set, so it sends transactions before they are committed.",
                        server->slot, server->name);

        pg_put_literal(&name, server->slot);
        if (exists)
                buffer_printf(&sql, "SELECT pg_drop_replication_slot(%s); ", buffer_string(&name));
        buffer_printf(&sql, "SELECT pg_create_logical_replication_slot(%s, 'pgoutput'%s);", buffer_string(&name),
                      pg_has_failover_slots(p->control) ? ", failover => true" : "");
        error_hint(error, "Remove the setting \"slot\", or run there: %s", buffer_string(&sql));
        return -ENOENT;
}

int pg_check_borrowed_slot(PgSource *p, Error *error) {
        _cleanup_(PQclearp) PGresult *slot = NULL;
        int r = read_slot(p, p->source.server->slot, &slot, error);

        if (r < 0 || (PQntuples(slot) > 0 && pg_get_bool(slot, 0, SLOT_OURS) && !pg_get_bool(slot, 0, SLOT_LOST) &&
                      !pg_get_bool(slot, 0, SLOT_TWO_PHASE)))
                return r;
        return refuse_borrowed_slot(p, slot, error);
}

int pg_check_slot_timeout(PgSource *p, ErrorList *problems, Error *error) {
        _cleanup_(PQclearp) PGresult *timeout = NULL;
        int r;

        r = pg_query(p->control,
                     "SELECT current_setting(name) FROM pg_settings"
                     " WHERE name = 'idle_replication_slot_timeout' AND setting <> '0'",
                     "read the settings", &timeout, error);
        if (r < 0 || PQntuples(timeout) == 0)
                return r;

        Error *warning = error_list_add(problems);
        error_fill(warning, -EINVAL, MSG_SOURCE_ADVICE,
                   "Source %s invalidates hde's slot if hde is stopped or its ring is full for longer than %s.",
                   p->source.server->name, PQgetvalue(timeout, 0, 0));
        error_hint(warning, "Set idle_replication_slot_timeout to 0, or to more than the longest outage that hde is to "
                            "survive without hdectl reattach.");
        return 0;
}

char *pg_drop_slot_statement(const char *slot) {
        _cleanup_(buffer_done) Buffer name = {};

        pg_put_literal(&name, slot);
        return xasprintf("SELECT pg_drop_replication_slot(%s);", buffer_string(&name));
}

int pg_slot_exists(Source *s, Error *error) {
        _cleanup_(PQclearp) PGresult *slot = NULL;
        int r;

        r = read_slot(pg_source(s), s->server->slot, &slot, error);
        if (r < 0 || PQntuples(slot) == 0)
                return r;
        if (pg_get_bool(slot, 0, SLOT_OURS))
                return 1;

        _cleanup_free_ char *statement = pg_drop_slot_statement(s->server->slot);
        error_fill(error, -EEXIST, MSG_ALREADY_INITIALISED,
                   "The cluster of source %s has a slot %s that is not for this database.", s->server->name,
                   s->server->slot);
        error_hint(
                error,
                "If it is left from a database that this server no longer reads, run there: %s Otherwise give this server another name, or this installation another hdeid.",
                statement);
        return -EEXIST;
}

int pg_create_slot(Source *s, Position *ret_position, ResumeToken *ret_token, Error *error) {
        _cleanup_(pg_freep) PgConnection *c = NULL;
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        Position flushed;
        int r;

        r = pg_connect(&s->server->endpoint, PG_SOURCE_REPLICATION, &c, error);
        if (r >= 0)
                r = pg_read_identity(pg_source(s), c, &flushed, error);
        if (r < 0)
                return r;

        /* A slot that someone else manages may be at a position from before the publications were created. A temporary
         * slot gives a position after which no transaction is that old. */
        if (s->server->borrows_slot)
                buffer_printf(&sql, "CREATE_REPLICATION_SLOT hde_init_%s TEMPORARY", c->pid);
        else
                buffer_printf(&sql, "CREATE_REPLICATION_SLOT %s", s->server->slot);
        buffer_printf(&sql, " LOGICAL pgoutput %s",
                      pg_has_failover_slots(c) && !s->server->borrows_slot ? "(SNAPSHOT 'nothing', FAILOVER)"
                                                                           : "NOEXPORT_SNAPSHOT");

        r = pg_query(c, buffer_string(&sql), "create the slot", &result, error);
        if (r < 0)
                return r;

        *ret_position = pg_parse_position(PQgetvalue(result, 0, 1));
        pg_token_of_identity(&s->identity, ret_token);
        return 0;
}

int pg_drop_slot(Source *s, Error *error) {
        const char *name = s->server->own_name;
        PgSource *p = pg_source(s);
        int r = 0;

        if (s->server->borrows_slot && streq(s->server->slot, name))
                return 0;

        /* The backend of an extractor or an init that has just ended may hold the slot a moment longer. */
        for (unsigned try = 0; try < 50; try++) {
                _cleanup_(PQclearp) PGresult *slot = NULL;

                r = read_slot(p, name, &slot, error);
                if (r < 0 || PQntuples(slot) == 0 || !pg_get_bool(slot, 0, SLOT_ACTIVE))
                        break;
                r = wait_until(now_usec() + 100 * USEC_PER_MSEC);
                if (r < 0)
                        break;
        }
        if (r < 0)
                return r;

        r = pg_query_with(p->control,
                          "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                          " WHERE slot_name = $1 AND database = current_database()",
                          (const char *[]){name, NULL}, "drop the slot", NULL, error);
        if (r == -ENOTCONN)
                error_hint(error, "If another installation uses slot %s, give this one another hdeid.", name);
        return r;
}

static const char head_query[] =
        "SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn() END,"
        " (SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = $1 AND wal_status <> 'lost'),"
        " current_setting('synchronous_standby_names'), pg_current_snapshot(), " PG_CLONE_NAME;

int pg_head(Source *s, bool settled, Position after, SourceLog *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        PgSource *p = pg_source(s);
        int r;

        /* If any WAL is not synced, commit a transaction, which makes the source sync all WAL before it. */
        if (settled) {
                r = pg_query(p->control,
                             "SELECT pg_logical_emit_message(true, '" PG_MESSAGE_PREFIX "', '')"
                             " WHERE CASE WHEN NOT pg_is_in_recovery()"
                             " THEN pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn() END",
                             "sync the log", NULL, error);
                if (r < 0)
                        return r;
        }

        r = pg_query_prepared(p->control, head_query, (const char *[]){s->server->slot, NULL},
                              "find the end of the log", &result, error);
        if (r < 0)
                return r;

        if (PQgetisnull(result, 0, 0)) {
                error_fill(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE, "Source %s is a standby.", s->server->name);
                error_hint(error, "Promote it, or give the primary's address in the url at %s.",
                           s->server->endpoint.location);
                return -ENOTCONN;
        }

        Position head = pg_parse_position(PQgetvalue(result, 0, 0)),
                 retained = pg_parse_position(PQgetvalue(result, 0, 1));
        *ret = (SourceLog){head, LESS_BY(head, after), retained > 0 ? LESS_BY(head, retained) : 0,
                           origin_clone_id(pg_get_text(result, 0, 4))};
        p->poll.head = head;
        string_replace(&p->poll.head_snapshot, xstrdup(PQgetvalue(result, 0, 3)));
        return p->stream ? pg_refuse_to_be_standby(p, PQgetvalue(result, 0, 2), error) : 0;
}

/* A message outside a transaction is decoded at the very position that the function returns. The second message makes
 * this a transaction whose commit syncs the first. */
int pg_mark(Source *s, HistoryMark *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        uint64_t stamp = wall_usec();
        _cleanup_free_ char *content = xasprintf("%" PRIu64, stamp);
        int r;

        r = pg_query_with(pg_source(s)->control,
                          "SELECT pg_logical_emit_message(false, $1, $2::text), pg_logical_emit_message(true, $1, '')",
                          (const char *[]){PG_MESSAGE_PREFIX, content, NULL}, "mark the log", &result, error);
        if (r < 0)
                return r;

        *ret = (HistoryMark){pg_parse_position(PQgetvalue(result, 0, 0)), stamp};
        return 0;
}

int pg_verify_history(PgSource *p, PgConnection *replication, const ResumeToken *token, Position after,
                      Position *ret_confirmed, Error *error) {
        _cleanup_(PQclearp) PGresult *slot = NULL;
        const char *name = p->source.server->slot;
        _cleanup_free_ char *what = NULL;
        int r;

        r = pg_verify_identity(p, replication, token, after, error);
        if (r >= 0)
                r = read_slot(p, name, &slot, error);
        if (r < 0)
                return r;

        if (PQntuples(slot) == 0 || !pg_get_bool(slot, 0, SLOT_OURS))
                what = xasprintf("its slot %s is gone", name);
        else if (pg_get_bool(slot, 0, SLOT_LOST))
                what = explain_lost_slot(name, pg_get_text(slot, 0, SLOT_INVALIDATION));
        else if (pg_get_bool(slot, 0, SLOT_TWO_PHASE))
                return refuse_borrowed_slot(p, slot, error);
        else if (pg_parse_position(PQgetvalue(slot, 0, SLOT_CONFIRMED)) > after)
                what = xasprintf("its slot %s has skipped ahead to %s, and the ring reaches only to %s", name,
                                 PQgetvalue(slot, 0, SLOT_CONFIRMED), pg_format_position(after).s);
        if (what)
                return source_mismatch(p->source.server, what, error);

        *ret_confirmed = pg_parse_position(PQgetvalue(slot, 0, SLOT_CONFIRMED));
        return 0;
}

int pg_continues(Source *s, const ResumeToken *token, Position after, Error *error) {
        _cleanup_(pg_freep) PgConnection *c = NULL;
        int r = pg_connect(&s->server->endpoint, PG_SOURCE_REPLICATION, &c, error);
        Position unused;

        if (r < 0)
                return r;
        return token ? pg_verify_history(pg_source(s), c, token, after, &unused, error)
                     : pg_read_identity(pg_source(s), c, &unused, error);
}
