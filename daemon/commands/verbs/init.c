#include <stdio.h>

#include "admin/check.h"
#include "admin/init.h"
#include "base/strv.h"
#include "commands/dropins.h"
#include "commands/first_config.h"
#include "commands/target_args.h"
#include "log/log.h"
#include "log/message.h"
#include "server/drivers.h"
#include "server/provision.h"

static int write_config(Command *c, const char *path) {
        _cleanup_free_ char *from = command_take_url(c, "from"), *to = command_take_url(c, "to"), *absolute = NULL;
        _cleanup_(error_done) Error error = {};

        if (!from && !to)
                return EXIT_SUCCESS;
        if (!from || !to) {
                log_message(MSG_USAGE, "--from and --to go together. See: hdectl init --help");
                return EXIT_USAGE;
        }

        if (config_locate(path, &absolute, &error) < 0 || first_config_write(absolute, from, to, &error) < 0)
                return log_error(&error);
        printf("Wrote %s.\n", absolute);
        return EXIT_SUCCESS;
}

static bool has_errors(const ErrorList *problems) {
        FOREACH_ARRAY(problem, problems->errors, problems->n_errors)
                if (message_get(problem->code)->exit_status != 0)
                        return true;
        return false;
}

/* Moves the entries of MORE to PROBLEMS, except those with a message that is already there. */
static void add_problems(ErrorList *problems, ErrorList *more) {
        FOREACH_ARRAY(other, more->errors, more->n_errors) {
                bool known = false;

                FOREACH_ARRAY(problem, problems->errors, problems->n_errors)
                        known = known || streq_ptr(problem->message, other->message);
                if (!known)
                        error_move(error_list_add(problems), other);
        }
}

/* Runs the checks first: a new user has not run hdectl check, and should not be left with a replication slot for a
 * destination that cannot work. */
static int check_and_initialise(const Config *config, const ServerConfig *server, InitOptions options, Buffer *report,
                                ErrorList *problems) {
        _cleanup_free_ char *path = drivers_destination_path(config, server, config->destinations);
        _cleanup_(error_list_done) ErrorList found = {};
        int r = options.force ? 0 : check_server(config, server, &found);

        if (r >= 0)
                r = has_errors(&found) ? -EINVAL : init_servers(config, &server, 1, options, report, problems);
        add_problems(problems, &found);

        if (r < 0 && r != -ECANCELED)
                error_fill(error_list_add(problems), 0, MSG_CONFIG_WRITTEN,
                           "Nothing is initialised yet. Fix the problems above and run the same command again, with "
                           "other URLs if need be, or edit %s and run hdectl init.",
                           config->path);
        if (r > 0 && path)
                buffer_printf(report, "The destination %s will be %s.\n", config->destinations->name, path);
        return r;
}

static int confirm_replacing(const Command *c, const ServerConfig *server, Error *error) {
        _cleanup_free_ char *what =
                xasprintf("This replaces the slot and the state of %s, and discards the changes that are not yet sent.",
                          server->name);

        return provision_exists(server) ? confirm(c, what, false, error) : 0;
}

static int run_init(Command *c) {
        const InitOptions options = {.force = command_option(c, "force"), .no_prep = command_option(c, "no-prep")};
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_free_ const ServerConfig **servers = NULL;
        _cleanup_(buffer_done) Buffer report = {};
        _cleanup_(error_done) Error error = {};
        bool first = command_option(c, "from");
        size_t n_servers = 0;
        int r, status;

        r = choose_servers(c, &servers, &n_servers, &error);
        if (r >= 0)
                r = dropins_write(c->config, &error);
        if (r >= 0)
                r = command_become_owner(c, &error);
        for (size_t i = 0; r >= 0 && options.force && i < n_servers; i++)
                r = confirm_replacing(c, servers[i], &error);
        if (r < 0)
                return command_fail(r, &error);

        r = first ? check_and_initialise(c->config, servers[0], options, &report, &problems)
                  : init_servers(c->config, servers, n_servers, options, &report, &problems);
        status = log_error_list(&problems);
        if (r < 0)
                return status != EXIT_SUCCESS ? status : command_fail(r, &error);
        if (r == 0) {
                log_message(MSG_ALREADY_INITIALISED,
                            "%s is already initialised. To apply an edit of the tables setting, run hdeprep. To "
                            "start over, which discards the changes that are not yet sent, run hdectl init --force.",
                            c->config->state_folder);
                return EXIT_FAILURE;
        }

        printf("%s", buffer_string(&report));
        if (streq(c->config->path, HDE_CONFIG_PATH) && !options.no_prep)
                printf("Next: %ssystemctl enable --now hde-extract@%s\n",
                       first ? "" : "hdectl check, which also tries the destinations, and ", servers[0]->node->name);
        return EXIT_SUCCESS;
}

const Verb verb_init = {
        .name = "init",
        .summary = "Create the state, queue files, publications and slot, and run hdeprep",
        .example = "hdectl init --from postgresql://hde@db1/shop --to postgresql://hde@db2/shop",
        .options = {{"from", "URL", "First write a configuration with this source, if there is none"},
                    {"to", "URL", "The destination for that configuration"},
                    {"force", NULL, "Replace what exists, and discard the changes that are not yet sent"},
                    {"no-prep", NULL, "Do not run hdeprep"},
                    NODE_OPTION},
        .stays_root = true,
        .shows_notices = true,
        .prepare = write_config,
        .run = run_init,
};
