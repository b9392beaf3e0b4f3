#include "source/postgresql/publishing/event_trigger.h"

#include "base/checksum.h"
#include "base/strv.h"
#include "source/postgresql/driver.h"

extern const char pg_event_trigger_sql[];

/* The schema stays if it holds anything else, or has a comment, which may be the name of a clone. */
static const char uninstall_sql[] =
        "DROP EVENT TRIGGER IF EXISTS \"@NAME@\"; DROP EVENT TRIGGER IF EXISTS \"@NAME@-drop\";\n"
        "        DROP FUNCTION IF EXISTS hde.\"@NAME@\"(), hde.\"@NAME@-publish\"(pg_catalog.text, pg_catalog.oid);\n"
        "        BEGIN\n"
        "          IF pg_catalog.obj_description(pg_catalog.to_regnamespace('hde'), 'pg_namespace') IS NULL THEN\n"
        "            DROP SCHEMA IF EXISTS hde;\n"
        "          END IF;\n"
        "        EXCEPTION WHEN dependent_objects_still_exist THEN\n"
        "        END;";

static const char state_query[] = "SELECT current_setting('is_superuser') = 'on', " PG_MAY_DELEGATE(
        "$1") ", count(*) > 0,"
              " count(*) FILTER (WHERE evtenabled = 'A') = 2, min(substring(prosrc FROM '-- Version ([0-9a-f]+)')), session_user"
              " FROM pg_event_trigger JOIN pg_proc f ON f.oid = evtfoid WHERE evtname IN ($1, ($1 || '-drop')::name)";

enum {
        IS_SUPERUSER,
        MAY_DELEGATE,
        EXISTS,
        IS_ENABLED,
        VERSION,
        USER
};

typedef struct Placeholder {
        const char *name, *value;
} Placeholder;

static char *fill_in(const char *text, const Placeholder *placeholders, size_t n_placeholders) {
        Buffer b = {};

        while (*text) {
                const Placeholder *found = NULL;

                for (size_t i = 0; *text == '@' && i < n_placeholders; i++)
                        if (startswith(text, placeholders[i].name))
                                found = &placeholders[i];
                if (found)
                        buffer_puts(&b, found->value);
                else
                        buffer_putc(&b, *text);
                text += found ? strlen(found->name) : 1;
        }
        return buffer_take_string(&b);
}

/* The literal stands between dollar quotes, so it must have no dollar sign. */
static char *quote_user(const char *name) {
        Buffer b = {};

        buffer_puts(&b, "E'");
        for (const char *c = name; *c; c++)
                if (strchr("$'\\", *c))
                        buffer_printf(&b, "\\%03o", (unsigned) *c);
                else
                        buffer_putc(&b, *c);
        buffer_putc(&b, '\'');
        return buffer_take_string(&b);
}

static char *render_uninstall(const PgSource *p) {
        return fill_in(uninstall_sql, &(Placeholder){"@NAME@", p->source.server->own_name}, 1);
}

/* STATE is the result of state_query. */
static char *render_install(const PgSource *p, const PGresult *state, const char *version) {
        _cleanup_free_ char *user = quote_user(PQgetvalue(state, 0, USER)), *uninstall = render_uninstall(p);
        bool delegates = !pg_get_bool(state, 0, IS_SUPERUSER);
        const Placeholder placeholders[] = {
                {"@NAME@", p->source.server->own_name},
                {"@USER@", user},
                {"@VERSION@", version},
                {"@DELEGATES@", delegates ? "true" : "false"},
                {"@KEYLESS_FULL@", delegates && p->source.server->keyless_full ? "true" : "false"},
                {"@HAS_IDENTITY@", PG_HAS_IDENTITY},
                {"@UNINSTALL@", uninstall},
        };

        return fill_in(pg_event_trigger_sql, placeholders, ELEMENTSOF(placeholders));
}

/* RET_SQL may be NULL. It gets the statement that installs the trigger. */
static int read_state(PgSource *p, PgTriggerState *ret, char **ret_sql, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(p->control, state_query, (const char *[]){p->source.server->own_name, NULL},
                          "look for hde's event trigger", &result, error);
        if (r < 0)
                return r;

        _cleanup_free_ char *unversioned = render_install(p, result, ""),
                            *version = xasprintf("%016" PRIx64, checksum(unversioned, strlen(unversioned), 0));
        bool is_superuser = pg_get_bool(result, 0, IS_SUPERUSER), may_delegate = pg_get_bool(result, 0, MAY_DELEGATE);

        *ret = (PgTriggerState){
                .is_superuser = is_superuser,
                .exists = pg_get_bool(result, 0, EXISTS),
                .is_current = pg_get_bool(result, 0, IS_ENABLED) && streq(PQgetvalue(result, 0, VERSION), version) &&
                              (is_superuser || may_delegate),
                .delegates = !is_superuser && may_delegate,
        };
        if (ret_sql)
                *ret_sql = render_install(p, result, version);
        return 0;
}

int pg_trigger_read_state(PgSource *p, PgTriggerState *ret, Error *error) {
        return read_state(p, ret, NULL, error);
}

void pg_trigger_put_call(const PgSource *p, const char *action, uint64_t table, Buffer *sql) {
        buffer_printf(sql, "SELECT hde.\"%s-publish\"('%s'::pg_catalog.text, '%" PRIu64 "'::pg_catalog.oid);\n",
                      p->source.server->own_name, action, table);
}

void pg_trigger_check(PgSource *p, const PgTriggerState *state, ErrorList *problems) {
        const ServerConfig *server = p->source.server;

        if (server->publication || state->is_current)
                return;
        /* hdectl init is about to install it. */
        if (state->is_superuser && pg_slot_exists(&p->source, NULL) == 0)
                return;

        Error *e = error_list_add(problems);
        error_fill(
                e, -ENOENT, MSG_SOURCE_TRIGGER,
                "hde's event trigger at source %s is %s. Without it, the application's updates and deletes fail "
                "after a migration drops a key or adds a partition to a REPLICA IDENTITY FULL table, until a running "
                "hde notices.",
                server->name,
                state->exists ? "disabled, or was made for other settings or another release" : "missing");
        error_hint(e, "Have a superuser run what hdeprep --sql prints.");
}

int pg_trigger_install(Source *s, Buffer *script, Error *error) {
        _cleanup_free_ char *sql = NULL;
        PgSource *p = pg_source(s);
        PgTriggerState state;
        int r;

        if (s->server->publication)
                return 0;

        r = read_state(p, &state, &sql, error);
        if (r < 0 || state.is_current)
                return r;
        if (script) {
                buffer_puts(script, sql);
                return 0;
        }
        return state.is_superuser ? pg_run_ddl(p, sql, "", /* nested= */ false, "install hde's event trigger", error)
                                  : 0;
}

int pg_trigger_drop(Source *s, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};
        PgSource *p = pg_source(s);
        PgTriggerState state;
        int r;

        r = pg_trigger_read_state(p, &state, error);
        if (r < 0 || !state.exists)
                return r;

        _cleanup_free_ char *uninstall = render_uninstall(p);
        if (state.is_superuser)
                buffer_printf(&sql, "DO $$ BEGIN %s END $$", uninstall);
        else if (state.delegates)
                pg_trigger_put_call(p, "drop trigger", 0, &sql);
        else {
                error_fill(error, -EACCES, MSG_SOURCE_TRIGGER,
                           "hde's user may not remove its event trigger at source %s.", s->server->name);
                error_hint(error, "As a superuser, run: DROP FUNCTION hde.%s() CASCADE;", s->server->own_name);
                return -EACCES;
        }
        return pg_run_ddl(p, buffer_string(&sql), "", /* nested= */ true, "remove hde's event trigger", error);
}
