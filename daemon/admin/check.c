#include "admin/check.h"

#include "admin/check_mirror.h"
#include "apply/alter_table.h"
#include "apply/alter_types.h"
#include "apply/former_names.h"
#include "apply/safety_checks.h"
#include "base/strv.h"
#include "base/wait.h"
#include "ring/layout.h"
#include "schema/prepare.h"
#include "schema/startup_check.h"
#include "server/drivers.h"
#include "server/provision.h"
#include "server/source_identity.h"
#include "state/request.h"

typedef struct Check {
        const Config *config;
        const ServerConfig *server;
        Prep *prep;     /* as hdeprep would write it now, if that is known */
        Source *source; /* NULL if it cannot be reached */
        sd_id128_t init_id;
        ErrorList *problems;
} Check;

static void add_problem(Check *c, int r, Error *error) {
        const ErrorList *list = c->problems;

        if (r >= 0 || r == -ECANCELED)
                return;

        /* One missing grant often affects many tables, so an error with the same advice is not repeated. */
        for (size_t i = list->n_errors; i-- > LESS_BY(list->n_errors, 8);)
                if (error->code == MSG_DESTINATION_PRIVILEGE && list->errors[i].code == error->code &&
                    streq_ptr(list->errors[i].hint, error->hint))
                        return;
        error_move(error_list_add(c->problems), error);
}

#define TABLES_NAMED_MAX 10

/* The tables of one destination that its user lacks privileges on. They are reported in one message. */
typedef struct MissingGrants {
        Error error; /* that of the first table, with the statements for all of them */
        Buffer other_tables;
        size_t n_other_tables;
} MissingGrants;

static void missing_grants_done(MissingGrants *g) {
        error_done(&g->error);
        buffer_done(&g->other_tables);
}

/* Takes ERROR over and returns true if it is about one table, and has statements that remove its cause. */
static bool missing_grants_add(MissingGrants *g, Error *error) {
        if (error->code != MSG_DESTINATION_PRIVILEGE || !error->table || !error->statements)
                return false;
        if (!g->error.message) {
                error_move(&g->error, error);
                return true;
        }

        if (g->n_other_tables++ < TABLES_NAMED_MAX)
                buffer_printf(&g->other_tables, "%s%s", g->n_other_tables > 1 ? ", " : "", error->table);
        error_add_statements(&g->error, "Run there:", error->statements);
        error_done(error);
        return true;
}

static void missing_grants_report(MissingGrants *g, ErrorList *problems) {
        if (g->n_other_tables > 0)
                string_replace(&g->error.message,
                               xasprintf("%s Privileges are also missing for %zu more table%s: %s%s.", g->error.message,
                                         g->n_other_tables, plural(g->n_other_tables), buffer_string(&g->other_tables),
                                         g->n_other_tables > TABLES_NAMED_MAX ? " and others" : ""));
        if (g->error.message)
                error_move(error_list_add(problems), &g->error);
}

static int check_tables(Check *c, Sink *sink, const PrepServer *tables, Error *error) {
        const DestinationConfig *destination = sink->spec.destination;
        _cleanup_(strv_freep) char **not_empty = NULL, **own = NULL;
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(checkpoints_done) TableCheckpoints checkpoints = {};
        _cleanup_(missing_grants_done) MissingGrants grants = {};
        int r;

        r = safety_check_names(tables, destination, error);
        if (r >= 0 && c->source)
                r = safety_check_not_source(tables, sink, c->source, error);
        if (r >= 0)
                r = sink->ops->progress(sink, PROGRESS_READ, &progress, error);
        if (r < 0)
                return r;
        if (sd_id128_equal(progress.init_id, c->init_id))
                (void) checkpoints_load(&checkpoints, &progress.tables);

        FOREACH_ARRAY(t, tables->tables, tables->n_tables) {
                _cleanup_(mapping_freep) Mapping *mapping = NULL;

                if (!rule_send_to(&t->rule, destination))
                        continue;

                const TableCheckpoint *entry = checkpoints_find(&checkpoints, t->table->id);
                r = mapping_of_prepared(t, c->server, destination, &mapping, error);

                /* Skip a table that the sender is about to alter, or to replace with a new table of that name. */
                if (r >= 0 && !alter_types_are_outdated(sink, &checkpoints, tables, mapping->table) &&
                    !(entry ? alter_table_is_needed(entry, mapping->table, true)
                            : !!names_find_holder(sink, &checkpoints, tables, t->table->id, mapping->table)))
                        r = safety_check_inspect(c->prep, sink, c->init_id, mapping, entry ? &own : &not_empty, error);
                if (r == -ENOTCONN || r == -ECANCELED)
                        return r;
                if (r < 0)
                        sink->ops->rollback(sink);
                if (r < 0 && !missing_grants_add(&grants, error))
                        add_problem(c, r, error);
        }
        missing_grants_report(&grants, c->problems);

        if (!not_empty || request_is_pending(c->server, destination->name, REQUEST_RESYNC))
                return 0;
        return safety_check_not_empty(sink, not_empty, error);
}

static int check_destination(Check *c, const DestinationConfig *destination, Error *error) {
        const PrepServer *tables = prep_server(c->prep, c->server->name);
        _cleanup_(sink_freep) Sink *sink = NULL;
        int r;

        r = drivers_open_sink(
                (SinkSpec){c->config, c->server, destination, tables ? tables->database : "", .read_only = true}, &sink,
                error);
        if (r < 0)
                return r;

        r = sink->ops->check(sink, error);
        if (r == -ENOTCONN || !tables)
                return r;
        add_problem(c, r, error);
        if (r < 0)
                sink->ops->rollback(sink);

        r = destination->mirror && c->source ? check_mirror(c->source, tables, sink, c->problems, error) : 0;
        if (r == -ENOTCONN)
                return r;
        add_problem(c, r, error);
        return check_tables(c, sink, tables, error);
}

/* Runs the checks that the workers run when they start. */
static int check_state(Check *c, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(prep_freep) Prep *prep = NULL;
        Source *source = c->source;
        int r;

        r = server_status_open(c->server, false, &status, error);
        if (r < 0)
                return r;
        c->init_id = server_status_init_id(status);

        r = startup_check_prep(c->config, c->server, &prep, error);
        if (r < 0)
                return r;

        const PrepServer *prepared = prep_server(prep, c->server->name);
        if (prepared->rules_hash != config_rules_hash(c->config, c->server))
                startup_check_stale(c->config, c->server, error_list_add(c->problems));
        add_problem(c, layout_check(&(Ring){c->server, c->init_id}, error), error);
        if (!source)
                return 0;

        /* A failed login has been reported already. So has a source that is a standby, where a missing slot is no
         * error. */
        r = source->ops->head(source, /* settled= */ false, 0, &(SourceLog){}, error);
        if (r >= 0)
                r = source_identity_check(source, status, error);
        return r < 0 && r != -ENOTCONN ? r : startup_check_definitions(c->config, source, prepared, error);
}

int check_server(const Config *config, const ServerConfig *server, ErrorList *problems) {
        _cleanup_(preparation_done) Preparation p = {};
        _cleanup_(error_done) Error error = {};
        _cleanup_(prep_freep) Prep *prep = NULL;
        Check c = {config, server, .problems = problems};

        if (prepare_load(config, &prep, NULL) < 0)
                prep = xnew0(Prep, 1);
        c.prep = prep;

        (void) prepare_compile(&p, config, server, PREPARE_CHECK, problems);
        c.source = p.source;
        if (p.tables.name)
                prep_put_server(prep, &p.tables);
        if (provision_exists(server))
                add_problem(&c, check_state(&c, &error), &error);

        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (config_sends(config, server, destination) && wait_check() >= 0)
                        add_problem(&c, check_destination(&c, destination, &error), &error);
        return wait_check();
}
