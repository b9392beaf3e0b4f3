#include "admin/check.h"
#include "admin/check_loops.h"

#include <stdio.h>

#include "base/strv.h"
#include "base/terminal.h"
#include "base/text.h"
#include "commands/target_args.h"
#include "log/log.h"
#include "receive/receiver.h"

/* Each group of statements follows a comment that says what it is for, and where. */
static void print_statements(const ErrorList *problems) {
        FOREACH_ARRAY(problem, problems->errors, problems->n_errors) {
                _cleanup_(buffer_done) Buffer comment = {};

                if (!problem->statements)
                        continue;
                text_put_printable(&comment, problem->message, strlen(problem->message));
                printf("-- %s\n", buffer_string(&comment));
                STRV_FOREACH(statement, problem->statements)
                        puts(*statement);
        }
}

static int run_check(Command *c) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_free_ const ServerConfig **servers = NULL;
        _cleanup_(error_done) Error error = {};
        size_t n_servers = 0;
        int r, status;

        if (command_option(c, "offline")) {
                terminal_printf(stdout, COLOUR_GOOD, "%s has no mistakes.\n", c->config->path);
                return EXIT_SUCCESS;
        }

        r = receiver_check(c->config, &problems);
        if (r >= 0 && c->config->n_servers > 0)
                r = choose_servers(c, &servers, &n_servers, &error);
        for (size_t i = 0; r >= 0 && i < n_servers; i++)
                r = check_server(c->config, servers[i], &problems);
        if (r >= 0)
                r = check_loops(c->config, servers, n_servers, &problems);

        if (r >= 0 && command_option(c, "sql")) {
                print_statements(&problems);
                FOREACH_ARRAY(problem, problems.errors, problems.n_errors)
                        if (!problem->statements)
                                (void) log_error(problem);
                return EXIT_SUCCESS;
        }

        status = log_error_list(&problems);
        if (r < 0)
                return command_fail(r, &error);
        if (status == EXIT_SUCCESS && n_servers == 0)
                terminal_printf(stdout, COLOUR_GOOD, "The receiver and %zu destination%s are ready.\n",
                                c->config->n_destinations, plural(c->config->n_destinations));
        else if (status == EXIT_SUCCESS)
                terminal_printf(stdout, COLOUR_GOOD, "%zu server%s and %zu destination%s are ready.\n", n_servers,
                                plural(n_servers), c->config->n_destinations, plural(c->config->n_destinations));
        return status;
}

const Verb verb_check = {
        .name = "check",
        .summary = "List all problems with the configuration, the sources and the destinations",
        .example = "hdectl check --offline --config ./hde.conf",
        .options = {{"offline", NULL, "Only read the configuration"},
                    {"sql", NULL, "Print the statements that an administrator has to run, as a script"},
                    NODE_OPTION},
        .shows_notices = true,
        .needs_no_servers = true,
        .run = run_check,
};
