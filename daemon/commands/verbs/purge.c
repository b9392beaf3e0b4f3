#include "admin/purge.h"

#include <stdio.h>

#include "base/strv.h"
#include "base/terminal.h"
#include "commands/target_args.h"

static int confirm_and_purge(Command *c, Error *error) {
        _cleanup_(buffer_done) Buffer tables = {};
        _cleanup_(catch_up_done) CatchUp p = {};
        _cleanup_(purge_done) Purge found = {};
        int r;

        r = choose_catch_up(c, c->arguments[0], "purge", &p, error);
        if (r >= 0)
                r = purge_find(&p, &found, error);
        if (r < 0)
                return r;
        if (found.n_ids == 0) {
                printf("%s has no rows of tables that it no longer gets.\n", p.name);
                return 0;
        }

        _cleanup_free_ char *labels = strv_join(found.labels, ", ");
        text_put_printable(&tables, labels, strlen(labels));

        _cleanup_free_ char *what =
                xasprintf("This empties %s at %s, which %s no longer sends there. Rows that hde did not write go too.",
                          buffer_string(&tables), p.destination->name, p.server->name);
        r = confirm(c, what, false, error);
        if (r >= 0)
                r = purge_run(&p, &found, error);
        if (r < 0)
                return r;

        progress_clear();
        printf("Emptied %zu table%s at %s.\n", found.n_ids, plural(found.n_ids), p.destination->name);
        return 0;
}

static int run_purge(Command *c) {
        _cleanup_(error_done) Error error = {};
        int r = confirm_and_purge(c, &error);

        return r < 0 ? command_fail(r, &error) : EXIT_SUCCESS;
}

const Verb verb_purge = {
        .name = "purge",
        .arguments = "SERVER:DEST",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Empty the tables that a destination no longer gets",
        .example = "hdectl purge --yes shop:partner",
        .options = {{"yes", NULL, "Do not ask"}},
        .run = run_purge,
};
