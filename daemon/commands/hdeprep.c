#include <stdio.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "commands/first_config.h"
#include "commands/target_args.h"
#include "log/log.h"
#include "schema/prepare.h"
#include "schema/rule_change.h"
#include "server/provision.h"
#include "state/master_status.h"

#define TRIES_MAX 10

static int print_script(Preparation *p, Error *error) {
        _cleanup_(buffer_done) Buffer script = {};
        int r = prepare_publish(p, &script, error);

        if (r >= 0)
                r = source_install_trigger(p->source, &script, error);
        if (r >= 0)
                printf("-- For server %s. %s\n%s", p->tables.name,
                       script.size > 0 ? "Run this in its database, as a superuser." : "Its source is up to date.",
                       buffer_string(&script));
        return r;
}

static int save_and_report(const Config *config, const MasterStatus *master, Preparation *p, Error *error) {
        const ServerConfig *server = p->source->server;
        size_t n_tables = p->tables.n_tables, n_left_out = p->tables.n_left_out;
        int r;

        r = prepare_save(p, config, master->time_usec, /* keep_others= */ false, error);
        if (r < 0)
                return r;

        printf("Prepared %zu table%s of %s", n_tables, plural(n_tables), server->name);
        if (n_left_out > 0)
                printf(", and left out %zu", n_left_out);
        printf(".\n");
        return 0;
}

static int prepare_server(Command *c, const MasterStatus *master, const ServerConfig *server) {
        if (master && !strv_contains(master->servers, server->name)) {
                log_message(MSG_NOT_INITIALISED, "Server %s is not initialised. Run hdectl init.", server->name);
                return EXIT_CONFIG;
        }

        for (unsigned try = 1;; try++) {
                _cleanup_(error_list_done) ErrorList problems = {};
                _cleanup_(preparation_done) Preparation p = {};
                _cleanup_(error_done) Error error = {};
                int r, status;

                p.has_same_ids = true;
                r = prepare_compile(&p, c->config, server, master ? PREPARE_PUBLISH : PREPARE_SCRIPT, &problems);
                status = try == 1 || r < 0 ? log_error_list(&problems) : 0;
                if (r < 0)
                        return status != 0 ? status : command_fail(r, &error);

                r = master ? save_and_report(c->config, master, &p, &error) : print_script(&p, &error);
                if (r != -EAGAIN || try == TRIES_MAX)
                        return r < 0 ? command_fail(r, &error) : EXIT_SUCCESS;
        }
}

static int run_hdeprep(Command *c) {
        _cleanup_(master_status_done) MasterStatus master = {};
        _cleanup_free_ const ServerConfig **servers = NULL;
        _cleanup_(error_done) Error error = {};
        _cleanup_(earlier_rules_done) EarlierRules earlier = {};
        _cleanup_close_ int lock = -EBADF;
        bool sql = command_option(c, "sql");
        size_t n_servers = 0;
        int r, status = EXIT_SUCCESS;

        r = choose_servers(c, &servers, &n_servers, &error);
        if (r >= 0 && !sql)
                r = master_status_load(c->config, &master, &error);
        if (r >= 0 && !sql)
                r = lock = provision_lock(c->config, &error);
        if (r < 0)
                return command_fail(r, &error);

        earlier_rules_load(c->config, &earlier);
        FOREACH_ARRAY(server, servers, n_servers) {
                r = prepare_server(c, sql ? NULL : &master, *server);
                status = status != EXIT_SUCCESS ? status : r;
        }
        earlier_rules_warn_of_leftovers(&earlier, c->config);
        return status;
}

static int preview_config(Command *c, const char *path) {
        _cleanup_free_ char *from = command_take_url(c, "from"), *absolute = NULL;
        _cleanup_(error_done) Error error = {};

        if (!from)
                return EXIT_SUCCESS;
        if (!command_option(c, "sql")) {
                log_message(MSG_USAGE, "--from goes with --sql. See: hdeprep --help");
                return EXIT_USAGE;
        }
        if (config_locate(path, &absolute, &error) < 0 || first_config_preview(absolute, from, &c->config, &error) < 0)
                return log_error(&error);
        return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
        static const Verb verb = {
                .summary = "Publishes the tables that the setting \"tables\" selects, and writes their definitions\n"
                           "to the prep file. Running workers load the new prep file.",
                .example = "hdeprep --sql | psql shop",
                .options = {{"sql", NULL, "Only print the statements that set up the source, for its administrator"},
                            {"from", "URL",
                             "With --sql: for the configuration that hdectl init --from URL would write"},
                            NODE_OPTION},
                .prepare = preview_config,
                .run = run_hdeprep,
        };

        return command_main("hdeprep", NULL, (const Verb *[]){&verb}, 1, argc, argv);
}
