#include "admin/sequences.h"

#include <stdio.h>

#include "base/terminal.h"
#include "base/text.h"
#include "commands/target_args.h"
#include "config/units.h"

static void print_sequence_result(SequenceResult result, const char *text, void *userdata) {
        size_t *counts = userdata;

        counts[result]++;
        if (result == SEQUENCE_FAILED)
                terminal_printf(stdout, COLOUR_BAD, "NOT SET ");
        printf("%s\n", text);
}

static int advance_and_report(Command *c, Error *error) {
        const char *margin_text = command_option(c, "margin");
        size_t counts[N_SEQUENCE_RESULTS] = {}, n_all;
        const DestinationConfig *destination;
        uint64_t margin = 0;
        Target target;
        int r;

        if (margin_text && count_parse(margin_text, &margin) < 0)
                return error_set(error, -EINVAL, MSG_USAGE,
                                 "--margin takes a whole number from 0 to %" PRId64 ", not %s.", INT64_MAX,
                                 margin_text);

        r = choose_pair(c, c->arguments[0], &target, &destination, error);
        if (r >= 0)
                r = sequences_advance(c->config, target.server, destination, margin, print_sequence_result, counts,
                                      error);
        (void) fflush(stdout);
        if (r < 0)
                return r;

        n_all = counts[SEQUENCE_SET] + counts[SEQUENCE_LEFT] + counts[SEQUENCE_FAILED];
        if (counts[SEQUENCE_FAILED] > 0) {
                error_fill(error, -EIO, MSG_SEQUENCES_NOT_SET, "%zu of %zu sequence%s at %s could not be set.",
                           counts[SEQUENCE_FAILED], n_all, plural(n_all), destination->name);
                error_hint(error, "Create or fix those sequences at the destination, and run this again before the "
                                  "application writes.");
                return -EIO;
        }

        if (n_all == 0)
                printf("What %s sends to %s has no sequences.\n", target.server->name, destination->name);
        else
                printf("%zu sequence%s at %s %s ready: %zu set, %zu left.\n", n_all, plural(n_all), destination->name,
                       n_all == 1 ? "is" : "are", counts[SEQUENCE_SET], counts[SEQUENCE_LEFT]);
        return 0;
}

static int run_sequences(Command *c) {
        _cleanup_(error_done) Error error = {};
        int r = advance_and_report(c, &error);

        return r < 0 ? command_fail(r, &error) : EXIT_SUCCESS;
}

const Verb verb_sequences = {
        .name = "sequences",
        .arguments = "SERVER:DEST",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Advance a destination's sequences to the source's values, for a cut-over",
        .example = "hdectl sequences --margin 1000 shop:replica",
        .options = {{"margin", "N", "Advance each sequence by N more increments"}},
        .run = run_sequences,
};
