#include "commands/bus_call.h"
#include "commands/dropins.h"
#include "commands/leftovers_question.h"
#include "commands/receiver_reload.h"
#include "commands/target_args.h"
#include "log/log.h"
#include "schema/reload_tables.h"
#include "schema/rule_change.h"

/* Running node masters have already applied `tables`. This function does so for the stopped nodes of this machine. It
 * also warns of rows that the edit leaves at destinations, which the reply on the bus cannot report. */
static int finish_tables(Command *c, const EarlierRules *earlier) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(error_done) Error error = {};
        const Config *config = c->config;

        if (command_become_owner(c, &error) < 0)
                return log_error(&error);
        FOREACH_ARRAY(node, config->nodes, config->n_nodes)
                if (config_node_is_local(config, node))
                        (void) reload_tables(config, node, &problems);

        earlier_rules_warn_of_leftovers(earlier, config);
        if (ask_about_leftovers(c, &error) < 0)
                error_move(error_list_add(&problems), &error);
        return log_error_list(&problems);
}

static int run_reload(Command *c) {
        _cleanup_(error_done) Error error = {};
        _cleanup_(earlier_rules_done) EarlierRules earlier = {};
        const NodeConfig *node;
        int status;

        if (choose_node(c, &node, &error) < 0)
                return log_error(&error);
        if (!node && receiver_reload_units(c->config, &error) < 0)
                return log_error(&error);
        if (c->config->n_servers == 0)
                return EXIT_SUCCESS;
        if (dropins_write(c->config, &error) < 0)
                return log_error(&error);

        earlier_rules_load(c->config, &earlier);
        status = node ? bus_call_node(c->config, node, "Reload") : bus_call_master(c->config, "Reload");
        return status == EXIT_SUCCESS && earlier.prep && !node ? finish_tables(c, &earlier) : status;
}

const Verb verb_reload = {
        .name = "reload",
        .arguments = "",
        .summary = "Apply a changed configuration, without interrupting unaffected workers",
        .example = "hdectl reload",
        .options = {{"node", "NODE", "Tell only this node's master, on this machine, as systemctl reload does"},
                    {"yes", NULL, "Let a new mirror drop what the source has dropped, without asking"}},
        .stays_root = true,
        .needs_no_servers = true,
        .run = run_reload,
};
