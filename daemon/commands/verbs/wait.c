
#include "base/wait.h"
#include "commands/choice.h"
#include "flow/await.h"
#include "log/log.h"
#include "settings/quantity.h"

static int parse_timeout(const char *text, uint64_t *ret_until_usec, Error *error) {
        char *end;
        double seconds = strtod(text, &end);
        uint64_t usec = 0;

        if (end > text && *end == 0 && seconds >= 0 && seconds < 1e9)
                usec = (uint64_t) (seconds * USEC_PER_SEC);
        else if (duration_parse(text, &usec) < 0)
                return error_set(error, -EINVAL, MSG_USAGE,
                                 "--timeout takes seconds, or a time such as 5min, not \"%s\".", text);

        *ret_until_usec = now_usec() + usec;
        return 0;
}

static int run(Command *c) {
        const char *timeout = command_option(c, "timeout");
        _cleanup_(error_done) Error error = {};
        uint64_t until_usec = USEC_INFINITY;
        int r, exit_status = 0;
        Target target;

        r = target_parse(c->config, c->arguments[0], &target, &error);
        if (r >= 0 && target.destination[0] && !config_destination(c->config, target.destination))
                r = error_set(&error, -EINVAL, MSG_USAGE, "%s has no destination named %s.", c->config->path,
                              target.destination);
        if (r >= 0 && timeout)
                r = parse_timeout(timeout, &until_usec, &error);

        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                if (r >= 0 && target_covers_server(&target, server))
                        r = choose_target(c, server->name, false, &(Target){}, &error);
        if (r == -EREMOTE)
                error_hint(&error, "Name a node of this machine, and run hdectl wait NODE on each of the others.");

        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                if (r >= 0 && target_covers_server(&target, server))
                        r = await_server(c->config, server, &target, until_usec, &exit_status, &error);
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
        .run = run,
};
