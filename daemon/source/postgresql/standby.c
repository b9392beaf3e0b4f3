/* Checks the other hosts in a source's url: whether they are standbys, and whether they could take over with hde's
 * slot. Replication works without a failover slot, so a missing one is only a warning. */

#include "base/strv.h"
#include "db/postgresql/login.h"
#include "source/postgresql/driver.h"

#define PATIENCE_USEC (2 * USEC_PER_SEC)

enum {
        IN_RECOVERY,
        STARTED,
        HAS_OWN_SLOT,
};

/* The server's start time distinguishes two servers from two addresses of one server. Before version 17 there is no
 * column `synced`. */
static const char role_query[] =
        "SELECT pg_is_in_recovery(), pg_postmaster_start_time(),"
        " EXISTS (SELECT FROM pg_replication_slots s WHERE slot_name = $1 AND to_jsonb(s)->>'synced' IS DISTINCT FROM 'true')";

enum {
        WAL_LEVEL,
        SYNCS_SLOTS,
        GIVES_FEEDBACK,
        OWN_SLOT,
        LACKS_DBNAME,
        AWAITED_SLOTS,
        SLOT_FAILS_OVER,
        SLOT_IS_SYNCED,
};

/* primary_conninfo is hidden from most users. */
static const char settings_query[] =
        "SELECT current_setting('wal_level'), current_setting('sync_replication_slots')::bool,"
        " current_setting('hot_standby_feedback')::bool, current_setting('primary_slot_name'),"
        " EXISTS (SELECT FROM pg_settings WHERE name = 'primary_conninfo' AND setting !~ 'dbname|^postgres'),"
        " current_setting('synchronized_standby_slots'),"
        " (SELECT failover FROM pg_replication_slots WHERE slot_name = $1),"
        " EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND synced AND NOT temporary"
        "  AND invalidation_reason IS NULL)";

static int read_role(PgSource *p, PgConnection *c, PGresult **ret, Error *error) {
        return pg_query_with(c, role_query, (const char *[]){p->source.server->own_name, NULL}, "read the settings",
                             ret, error);
}

static int read_settings(PgSource *p, PgConnection *c, PGresult **ret, Error *error) {
        return pg_query_with(c, settings_query, (const char *[]){p->source.server->slot, NULL}, "read the settings",
                             ret, error);
}

static void check_standby(PgSource *p, const char *host, const PGresult *primary, const PGresult *standby,
                          ErrorList *problems) {
        const ServerConfig *server = p->source.server;
        const char *own_slot = PQgetvalue(standby, 0, OWN_SLOT);
        _cleanup_(strv_freep) char **lacks = NULL;
        Error *e;

        if (!streq(PQgetvalue(standby, 0, WAL_LEVEL), "logical"))
                strv_add(&lacks, "wal_level = logical");
        if (!pg_get_bool(standby, 0, SYNCS_SLOTS))
                strv_add(&lacks, "sync_replication_slots = on");
        if (!pg_get_bool(standby, 0, GIVES_FEEDBACK))
                strv_add(&lacks, "hot_standby_feedback = on");
        if (!own_slot[0])
                strv_add(&lacks, "a primary_slot_name");
        if (pg_get_bool(standby, 0, LACKS_DBNAME))
                strv_add(&lacks, "a dbname in primary_conninfo");

        if (lacks) {
                _cleanup_free_ char *list = strv_join(lacks, ", ");

                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_FAILOVER_ADVICE, "Standby %s of source %s does not keep a copy of slot %s.",
                           host, server->name, server->slot);
                error_hint(e, "Give it %s.", list);
        } else if (pg_get_bool(primary, 0, SLOT_FAILS_OVER) && !pg_get_bool(standby, 0, SLOT_IS_SYNCED)) {
                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_FAILOVER_ADVICE,
                           "Standby %s of source %s has no usable copy of slot %s yet.", host, server->name,
                           server->slot);
                error_hint(e, "That can take until hde has read on for a while. If it lasts, see the standby's log, "
                              "and whether its primary_conninfo has a dbname.");
        }

        if (own_slot[0] && pg_setting_lists(PQgetvalue(primary, 0, AWAITED_SLOTS), own_slot))
                return;
        e = error_list_add(problems);
        error_fill(e, -EINVAL, MSG_FAILOVER_ADVICE,
                   "Source %s lets hde read changes that standby %s does not have yet.", server->name, host);
        error_hint(e, "At the primary, add %s to synchronized_standby_slots.",
                   own_slot[0] ? own_slot : "the standby's primary_slot_name");
}

static void check_role(PgSource *p, const char *host, const PGresult *chosen, const PGresult *role,
                       ErrorList *problems) {
        const ServerConfig *server = p->source.server;
        _cleanup_free_ char *statement = pg_drop_slot_statement(server->own_name);
        Error *e;

        if (streq(PQgetvalue(role, 0, STARTED), PQgetvalue(chosen, 0, STARTED)))
                return;

        if (!pg_get_bool(role, 0, IN_RECOVERY) && !pg_get_bool(chosen, 0, IN_RECOVERY)) {
                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_SOURCE_SETTING,
                           "Source %s has a primary at %s:%s, and host %s is a primary too.", server->name,
                           PQhost(p->control->conn), PQport(p->control->conn), host);
                error_hint(e, "Shut down the one that is out of date, or take it out of the url at %s.",
                           server->endpoint.location);
        } else if (pg_get_bool(role, 0, IN_RECOVERY) && pg_get_bool(role, 0, HAS_OWN_SLOT)) {
                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_SOURCE_ADVICE,
                           "Standby %s of source %s still has a slot %s of its own, and keeps log for it.", host,
                           server->name, server->own_name);
                error_hint(e, "Run there: %s", statement);
        }
}

/* PRIMARY is NULL unless there are failover slots. */
static int check_host(PgSource *p, size_t index, const PGresult *chosen, const PGresult *primary, ErrorList *problems) {
        const ServerConfig *server = p->source.server;
        _cleanup_free_ char *host = pg_host_name(&server->endpoint, index);
        _cleanup_(PQclearp) PGresult *role = NULL, *settings = NULL;
        _cleanup_(pg_freep) PgConnection *c = NULL;
        _cleanup_(error_done) Error error = {};
        int r;

        r = pg_connect_to(&server->endpoint, PG_SOURCE, index, PATIENCE_USEC, &c, &error);
        if (r >= 0)
                r = read_role(p, c, &role, &error);
        if (r >= 0 && primary && pg_get_bool(role, 0, IN_RECOVERY))
                r = read_settings(p, c, &settings, &error);
        if (r == -ECANCELED)
                return r;

        if (r < 0) {
                error_fill(&error, r, MSG_FAILOVER_ADVICE, "Host %s of source %s could not be checked. %s", host,
                           server->name, error.message);
                error_move(error_list_add(problems), &error);
                return 0;
        }

        check_role(p, host, chosen, role, problems);
        if (settings)
                check_standby(p, host, primary, settings, problems);
        return 0;
}

int pg_check_standbys(PgSource *p, ErrorList *problems, Error *error) {
        const ServerConfig *server = p->source.server;
        size_t n_hosts = pg_count_hosts(&server->endpoint);
        _cleanup_(PQclearp) PGresult *chosen = NULL, *primary = NULL;
        Error *e;
        int r;

        if (n_hosts == 1)
                return 0;

        r = read_role(p, p->control, &chosen, error);
        if (r >= 0 && pg_has_failover_slots(p->control))
                r = read_settings(p, p->control, &primary, error);
        if (r < 0)
                return r;

        /* Whoever manages a slot for hde may have their own way of keeping it on the standbys. */
        if (!primary && !server->borrows_slot) {
                e = error_list_add(problems);
                error_fill(
                        e, -EOPNOTSUPP, MSG_FAILOVER_ADVICE,
                        "Source %s runs PostgreSQL %s, whose standbys do not keep hde's slot; that takes version 17.",
                        server->name, PQparameterStatus(p->control->conn, "server_version"));
                error_hint(e, "After a failover, run: hdectl reattach %s", server->name);
        }

        if (primary && !PQgetisnull(primary, 0, SLOT_FAILS_OVER) && !pg_get_bool(primary, 0, SLOT_FAILS_OVER)) {
                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_FAILOVER_ADVICE, "Slot %s of source %s is not a failover slot.",
                           server->slot, server->name);
                error_hint(e,
                           "Stop the extractor, and run on a connection with replication=database: "
                           "ALTER_REPLICATION_SLOT %s (FAILOVER);",
                           server->slot);
        }

        for (size_t i = 0; r >= 0 && i < n_hosts; i++)
                r = check_host(p, i, chosen, primary, problems);
        return r;
}
