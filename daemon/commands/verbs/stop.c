#include "commands/bus_call.h"
#include "commands/command.h"

static int run_stop(Command *c) {
        return bus_call_master_for(c->config, "Stop", c->arguments[0]);
}

const Verb verb_stop = {
        .name = "stop",
        .arguments = "[TARGET]",
        .max_arguments = 1,
        .summary = "Stop everything, or a node, a server with its senders, or one sender, until it is started",
        .example = "hdectl stop shop:replica",
        .stays_root = true,
        .run = run_stop,
};
