#include "admin/retry.h"

#include <stdio.h>

#include "base/terminal.h"
#include "commands/target_args.h"

static void show_change(const char *row, const char *why) {
        _cleanup_(buffer_done) Buffer b = {};

        buffer_puts(&b, "  ");
        text_put_printable(&b, row, strlen(row));
        buffer_puts(&b, "\n    ");
        text_put_printable(&b, why, strlen(why));
        progress_clear();
        puts(buffer_string(&b));
}

static int run_retry(Command *c) {
        _cleanup_(catch_up_done) CatchUp p = {};
        _cleanup_(error_done) Error error = {};
        _cleanup_(retry_outcome_done) RetryOutcome outcome = {};
        int r;

        r = choose_catch_up(c, c->arguments[0], "retry", &p, &error);
        if (r >= 0)
                r = retry_run(&p, show_change, &outcome, &error);
        if (r < 0)
                return command_fail(r, &error);

        progress_clear();
        if (outcome.n_untried > 0)
                printf("%" PRIu64 " row%s could not be tried. %s\n", outcome.n_untried, plural(outcome.n_untried),
                       outcome.obstacle ?: "The sender's log says why.");
        if (outcome.insert_only_file)
                printf("A parked row of an insertonly table was inserted only if the source still has it. Any other is only in %s.\n",
                       outcome.insert_only_file);

        if (outcome.n_before == 0)
                printf("%s has no parked rows.\n", p.name);
        else if (outcome.n_left == 0)
                terminal_printf(stdout, COLOUR_GOOD, "%s: %" PRIu64 " parked row%s retried; none is left.\n", p.name,
                                outcome.n_before, plural(outcome.n_before));
        else
                terminal_printf(stdout, COLOUR_BAD,
                                "%s: %" PRIu64 " row%s still parked, of %" PRIu64
                                " before. Remove the cause, then run: hdectl retry %s\n",
                                p.name, outcome.n_left, plural(outcome.n_left), outcome.n_before, p.name);
        return outcome.n_left == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Verb verb_retry = {
        .name = "retry",
        .arguments = "SERVER:DEST",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Bring parked rows up to date from the source, and list those that are still refused",
        .example = "hdectl retry shop:replica",
        .run = run_retry,
};
