#include "admin/resync.h"

#include <stdio.h>
#include <unistd.h>

#include "base/strv.h"
#include "base/terminal.h"
#include "commands/target_args.h"
#include "commands/ui/progress.h"
#include "sink/sink.h"

/* Returns 1 once the copy is done, and 0 if the command does not wait for it. */
static int wait_at_terminal(const Command *c, const Target *target, const DestinationConfig *destination,
                            int *ret_exit_status, Error *error) {
        int r;

        if (!isatty(STDOUT_FILENO))
                return 0;

        CopyProgress *progress = copy_progress_new(c->config, target->server, target);
        r = resync_wait(c->config, target->server, destination, ret_exit_status, error);
        copy_progress_free(progress);

        if (r > 0)
                terminal_printf(stdout, COLOUR_GOOD, "The sender %s has copied the rows again.\n", c->arguments[0]);
        if (r != -ECANCELED)
                return r;

        error_fill(error, -EINTR, MSG_COPY_GOES_ON, "Interrupted, but the copy to %s goes on.", c->arguments[0]);
        error_hint(error, "To wait for it: hdectl wait %s", c->arguments[0]);
        return -EINTR;
}

static int confirm_resync(const Command *c, const Target *target, const DestinationConfig *destination,
                          const ResyncPlan *plan, Error *error) {
        _cleanup_free_ char *named = strv_join(c->arguments + 1, ", "), *archives = strv_join(plan->archives, ", ");
        const char *tables = plan->labels ? named : "all tables", *server = target->server->name;
        bool erases = plan->archives && command_option(c, "erase");
        _cleanup_(buffer_done) Buffer what = {};

        if (!(sink_find(&destination->endpoint, NULL)->features & SINK_TABLES))
                buffer_printf(&what, "This writes a truncate for %s of %s at %s, and copies the rows again.", tables,
                              server, destination->name);
        else if (!plan->archives || erases)
                buffer_printf(&what, "This changes and deletes rows in %s of %s at %s to match the source.", tables,
                              server, destination->name);
        else if (strv_length(plan->archives) == plan->n_tables)
                buffer_printf(&what,
                              "This adds and changes rows in %s of %s at %s to match the source. Rows that the source "
                              "lacks are kept; only --erase removes them.",
                              tables, server, destination->name);
        else
                buffer_printf(&what,
                              "This changes and deletes rows in %s of %s at %s to match the source. Rows that the "
                              "source lacks are kept in %s; only --erase removes them.",
                              tables, server, destination->name, archives);

        if (erases)
                buffer_printf(&what, " It ERASES the rows that the source no longer has from %s, for good.", archives);
        return confirm(c, buffer_string(&what), /* otherwise= */ !erases, error);
}

static int resync(Command *c, int *ret_exit_status, Error *error) {
        _cleanup_free_ char *tables = strv_join(c->arguments + 1, ", ");
        _cleanup_(resync_plan_done) ResyncPlan plan = {};
        const DestinationConfig *destination;
        Target target;
        int r;

        r = choose_pair(c, c->arguments[0], &target, &destination, error);
        if (r >= 0)
                r = resync_plan(c->config, target.server, destination, c->arguments + 1, &plan, error);
        if (r >= 0)
                r = confirm_resync(c, &target, destination, &plan, error);
        if (r >= 0)
                r = resync_request(target.server, destination, &plan, command_option(c, "erase"), error);
        if (r >= 0)
                r = wait_at_terminal(c, &target, destination, ret_exit_status, error);
        if (r != 0)
                return r;

        printf("The sender %s will copy %s again, now or when it starts. To wait for it: hdectl wait %s\n",
               c->arguments[0], tables[0] ? tables : "all tables", c->arguments[0]);
        return 0;
}

static int run_resync(Command *c) {
        _cleanup_(error_done) Error error = {};
        int exit_status = 0, r = resync(c, &exit_status, &error);

        r = r < 0 ? command_fail(r, &error) : EXIT_SUCCESS;
        return exit_status != 0 ? exit_status : r;
}

const Verb verb_resync = {
        .name = "resync",
        .arguments = "SERVER:DEST [TABLE...]",
        .min_arguments = 1,
        .max_arguments = SIZE_MAX,
        .summary = "Make a destination's tables match the source's again",
        .example = "hdectl resync shop:replica public.orders",
        .options = {{"erase", NULL, "With insertonly or copy = false, also remove the rows that the source lacks"},
                    {"yes", NULL, "Do not ask"}},
        .run = run_resync,
};
