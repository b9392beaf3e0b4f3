#include "commands/bus_call.h"
#include "commands/command.h"

static int run_start(Command *c) {
        return bus_call_master_for(c->config, "Start", c->arguments[0]);
}

const Verb verb_start = {
        .name = "start",
        .arguments = "[TARGET]",
        .max_arguments = 1,
        .summary = "Start everything, or a node, a server with its senders, or one sender",
        .example = "hdectl start shop:replica",
        .stays_root = true,
        .run = run_start,
};
