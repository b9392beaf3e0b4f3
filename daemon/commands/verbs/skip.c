#include <stdio.h>

#include "apply/rejected_rows.h"
#include "commands/target_args.h"

static void show_rejected_rows(const char *target, const RejectedRows *f) {
        size_t n = f->n_rows - f->n_agreed;

        if (n == 0)
                printf("%s has stopped at the commit of %s:\n  %s\n", target, f->scope, f->why);
        else
                printf("%s has stopped on %zu %srow%s of %s:\n", target, n, f->n_agreed > 0 ? "more " : "", plural(n),
                       f->scope);

        FOREACH_ARRAY(row, f->rows + f->n_agreed, n)
                printf("  %s\n    %s\n", row->what, row->why);
        if (f->partial)
                printf("The rows after that have not been tried. If one fails, the sender stops again.\n");
}

static char *describe_skip(const RejectedRows *f, bool whole) {
        size_t n = f->n_rows - f->n_agreed;

        if (!whole)
                return xasprintf("%s%s", n == 1 ? "this row" : "these rows",
                                 f->n_agreed > 0 ? " and those agreed to before" : "");
        if (f->partial)
                return xstrdup("the whole transaction");
        return xasprintf("the whole transaction of %" PRIu64 " row%s", f->n_changes, plural(f->n_changes));
}

static int confirm_and_skip(Command *c, Error *error) {
        _cleanup_free_ char *which = NULL, *question = NULL;
        bool whole = command_option(c, "transaction");
        _cleanup_(rejected_rows_done) RejectedRows f = {};
        const char *name = c->arguments[0];
        const DestinationConfig *destination;
        Target target;
        int r;

        r = choose_pair(c, name, &target, &destination, error);
        if (r >= 0)
                r = rejected_rows_present(target.server, destination->name, whole, &f, error);
        if (r < 0)
                return r;

        show_rejected_rows(name, &f);
        which = describe_skip(&f, whole);
        if (command_option(c, "dry-run")) {
                printf("Without --dry-run, %s would go on without %s.\n", destination->name, which);
                return 0;
        }

        (void) fflush(stdout);
        question = xasprintf("Without %s, %s will differ from %s.", which, destination->name, target.server->name);
        r = confirm(c, question, true, error);
        if (r >= 0)
                r = rejected_rows_request_skip(target.server, destination->name, &f, whole, error);
        if (r < 0)
                return r;

        printf("The sender will put %s in %s and go on, now or when it starts. To wait for that: hdectl wait %s\n",
               which, f.path, name);
        return 0;
}

static int run_skip(Command *c) {
        _cleanup_(error_done) Error error = {};
        int r = confirm_and_skip(c, &error);

        return r < 0 ? command_fail(r, &error) : EXIT_SUCCESS;
}

const Verb verb_skip = {
        .name = "skip",
        .arguments = "SERVER:DEST",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Skip the rows that have stopped a sender, and save them in a file",
        .example = "hdectl skip --dry-run shop:replica",
        .options = {{"dry-run", NULL, "Only show the rows"},
                    {"transaction", NULL, "Skip their whole transaction"},
                    {"yes", NULL, "Do not ask"}},
        .run = run_skip,
};
