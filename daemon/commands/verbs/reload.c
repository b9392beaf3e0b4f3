#include "commands/choice.h"
#include "commands/dropins.h"
#include "commands/order.h"
#include "commands/receiving.h"
#include "log/log.h"

static int run(Command *c) {
        _cleanup_(error_done) Error error = {};
        const NodeConfig *node;

        if (choose_node(c, &node, &error) < 0)
                return log_error(&error);
        if (!node && receiving_reload(c->config, &error) < 0)
                return log_error(&error);
        if (c->config->n_servers == 0)
                return EXIT_SUCCESS;
        if (dropins_write(c->config, &error) < 0)
                return log_error(&error);
        return node ? order_node(c->config, node, "Reload") : order_master(c->config, "Reload");
}

const Verb verb_reload = {
        .name = "reload",
        .arguments = "",
        .summary = "Take up a changed configuration, without interrupting the workers that stay",
        .example = "hdectl reload",
        .options = {{"node", "NODE", "Tell only this node's master, on this machine, as systemctl reload does"}},
        .stays_root = true,
        .needs_no_servers = true,
        .run = run,
};
