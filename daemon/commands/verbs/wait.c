#include "admin/wait.h"
#include "base/clock.h"
#include "commands/target_args.h"
#include "commands/ui/progress.h"

static int run_wait(Command *c) {
        _cleanup_(error_done) Error error = {};
        uint64_t until_usec = USEC_INFINITY;
        int r, exit_status = 0;
        Target target;

        r = choose_here(c, c->arguments[0], &target, &error);
        if (r >= 0)
                r = choose_duration(c, "timeout", &until_usec, &error);
        if (until_usec != USEC_INFINITY)
                until_usec += now_usec();

        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                if (r >= 0 && target_covers_server(&target, server)) {
                        CopyProgress *progress = copy_progress_new(c->config, server, &target);

                        r = wait_for_server(c->config, server, &target, until_usec, &exit_status, &error);
                        copy_progress_free(progress);
                }
        if (r >= 0)
                return EXIT_SUCCESS;

        r = command_fail(r, &error);
        return exit_status != 0 ? exit_status : r;
}

const Verb verb_wait = {
        .name = "wait",
        .arguments = "[TARGET]",
        .max_arguments = 1,
        .summary = "Return once all that is committed so far has been delivered",
        .example = "hdectl wait --timeout 60 shop:replica",
        .options = {{"timeout", "S", "Fail after this many seconds"}},
        .run = run_wait,
};
