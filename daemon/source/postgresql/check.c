/* Checks whether a source's settings and rights allow hde to replicate from it. */

#include <strings.h>

#include "base/strv.h"
#include "source/postgresql/driver.h"

#define VERSION_MIN 140000

enum {
        WAL_LEVEL,
        IN_RECOVERY,
        MAY_REPLICATE,
        MAY_PUBLISH,
        FREE_SLOTS,
        KEEP_SIZE,
        STANDBY_NAMES,
        USER,
        DATABASE
};

static const char settings_query[] =
        "SELECT current_setting('wal_level'), pg_is_in_recovery(),"
        " (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = session_user),"
        " has_database_privilege(current_database(), 'CREATE')"
        "  OR (SELECT count(*) = 2 FROM pg_publication WHERE pubname IN ($1, $2)),"
        " current_setting('max_replication_slots')::int"
        "  - (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $3 AND NOT temporary),"
        " current_setting('max_slot_wal_keep_size'), current_setting('synchronous_standby_names'),"
        " quote_ident(session_user), quote_ident(current_database())";

bool pg_setting_lists(const char *list, const char *name) {
        static const char separators[] = " \t\r\n,()\"";

        for (size_t size; *(list += strspn(list, separators)); list += size) {
                size = strcspn(list, separators);
                if (size == strlen(name) && strncasecmp(list, name, size) == 0)
                        return true;
        }
        return false;
}

int pg_refuse_to_be_standby(PgSource *p, const char *names, Error *error) {
        const char *own = PQparameterStatus(p->control->conn, "application_name");

        if (!pg_setting_lists(names, "*") && !(own && pg_setting_lists(names, own)))
                return 0;

        error_fill(error, -ENOTCONN, MSG_SOURCE_SETTING,
                   "synchronous_standby_names at source %s would take hde for a synchronous standby, and make "
                   "commits wait for it.",
                   p->source.server->name);
        error_hint(error, "List the real standbys there by name.");
        return -ENOTCONN;
}

static void check_replication_login(PgSource *p, const PGresult *settings, ErrorList *problems) {
        const ServerConfig *server = p->source.server;
        _cleanup_(pg_freep) PgConnection *c = NULL;
        _cleanup_(error_done) Error error = {};
        int r;

        /* Managed services grant the right to replicate in ways of their own, so the only reliable check is to
         * connect. */
        r = pg_connect(&server->endpoint, PG_SOURCE_REPLICATION, &c, &error);
        if (r >= 0 || r == -ECANCELED)
                return;

        if (error.code != MSG_POOLER && !pg_get_bool(settings, 0, MAY_REPLICATE)) {
                error_fill(&error, -EACCES, MSG_SOURCE_PRIVILEGE, "User %s may not read the log of source %s.",
                           PQgetvalue(settings, 0, USER), server->name);
                error_hint(&error, "As a superuser, run: ALTER ROLE %s REPLICATION;", PQgetvalue(settings, 0, USER));
        }
        error_move(error_list_add(problems), &error);
}

int pg_check(Source *s, ErrorList *problems, Error *error) {
        _cleanup_(PQclearp) PGresult *settings = NULL;
        _cleanup_(error_done) Error found = {};
        PgSource *p = pg_source(s);
        const char *name = s->server->name;
        PgTriggerState trigger;
        Error *e;
        int r;

        if (PQserverVersion(p->control->conn) < VERSION_MIN) {
                error_fill(error, -EOPNOTSUPP, MSG_SOURCE_SETTING, "Source %s runs PostgreSQL %s.", name,
                           PQparameterStatus(p->control->conn, "server_version"));
                error_hint(error, "Upgrade it to version 14 or later.");
                return -EOPNOTSUPP;
        }

        r = pg_query_with(p->control, settings_query,
                          (const char *[]){s->server->own_name, p->insert_publication, s->server->slot, NULL},
                          "read the settings", &settings, error);
        if (r >= 0)
                r = pg_trigger_read_state(p, &trigger, error);
        if (r < 0)
                return r;

        if (!streq(PQgetvalue(settings, 0, WAL_LEVEL), "logical")) {
                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_SOURCE_SETTING, "wal_level at source %s is \"%s\", and must be \"logical\".",
                           name, PQgetvalue(settings, 0, WAL_LEVEL));
                error_hint(e, "As a superuser, run: ALTER SYSTEM SET wal_level = logical; Then restart PostgreSQL.");
        }
        if (!streq(PQgetvalue(settings, 0, WAL_LEVEL), "minimal"))
                check_replication_login(p, settings, problems);

        if (pg_get_bool(settings, 0, IN_RECOVERY)) {
                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_SOURCE_SETTING, "Source %s is a standby.", name);
                error_hint(e, "Give the primary's address in the url at %s.", s->server->endpoint.location);
        }

        if (!pg_get_bool(settings, 0, MAY_PUBLISH) && !trigger.delegates && !s->server->publication) {
                e = error_list_add(problems);
                error_fill(e, -EACCES, MSG_SOURCE_PRIVILEGE, "User %s may not create publications at source %s.",
                           PQgetvalue(settings, 0, USER), name);
                error_hint(e,
                           "Have a superuser run what hdeprep --sql prints, or run: GRANT CREATE ON DATABASE %s TO %s;",
                           PQgetvalue(settings, 0, DATABASE), PQgetvalue(settings, 0, USER));
        }

        r = s->server->borrows_slot ? pg_check_borrowed_slot(p, &found) : 0;
        if (r < 0 && r != -ECANCELED)
                error_move(error_list_add(problems), &found);

        long n_free = strtol(PQgetvalue(settings, 0, FREE_SLOTS), NULL, 10);
        if (n_free < 2) {
                e = error_list_add(problems);
                error_fill(e, -ENOSPC, n_free < 1 ? MSG_SOURCE_SETTING : MSG_SOURCE_ADVICE,
                           "Source %s has too few replication slots: hde needs one, and another to begin a first copy.",
                           name);
                error_hint(e, "Raise max_replication_slots and restart PostgreSQL, or drop slots that are not used.");
        }

        if (pg_refuse_to_be_standby(p, PQgetvalue(settings, 0, STANDBY_NAMES), &found) < 0)
                error_move(error_list_add(problems), &found);

        if (streq(PQgetvalue(settings, 0, KEEP_SIZE), "-1")) {
                e = error_list_add(problems);
                error_fill(e, -EINVAL, MSG_SOURCE_ADVICE,
                           "Source %s keeps its log without limit while hde is stopped or its ring is full.", name);
                error_hint(e, "Set max_slot_wal_keep_size to what its disk can spare.");
        }
        pg_trigger_check(p, &trigger, problems);
        r = pg_check_slot_timeout(p, problems, error);
        return r < 0 ? r : pg_check_standbys(p, problems, error);
}
