#include "base/strv.h"
#include "bus/bus.h"
#include "commands/command.h"
#include "log/log.h"
#include "status/presence.h"
#include "status/table.h"

/* NULL if there is no master to ask. Without a CONFIG, the installed one is meant. */
static json_object *ask_master(const Config *config, const char *target) {
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_message_ sd_bus_message *reply = NULL;
        const char *text;

        if ((config ? bus_connect(config, &bus, NULL) : sd_bus_open_system(&bus)) < 0 ||
            sd_bus_call_method(bus, MASTER_NAME, MASTER_PATH, MASTER_INTERFACE, "StatusOf", NULL, &reply, "s",
                               target ?: "") < 0 ||
            sd_bus_message_read(reply, "s", &text) < 0)
                return NULL;
        return json_tokener_parse(text);
}

static json_object *read_files(const Config *config, const Target *target) {
        _cleanup_(status_reader_freep) StatusReader *reader = status_reader_new(config);
        json_object *status = status_json_new();

        FOREACH_ARRAY(node, config->nodes, config->n_nodes) {
                _cleanup_(error_done) Error error = {};

                if (!target_covers_node(target, node))
                        continue;
                if (presence_node_is_here(config, node)) {
                        status_json_add(status, status_json_node(reader, config, node, target));
                        continue;
                }

                error_fill(&error, 0, MSG_NODE_UNREACHABLE,
                           "Node %s is on another machine, and there is no master here to ask it.", node->name);
                error_hint(&error, "Run hdectl status there.");
                status_json_add(status, status_json_unreachable(node->name, &error));
        }
        return status;
}

/* A destination may be gone from the configuration, so only the answer can tell whether the name is a mistake. */
static bool lacks_destination(json_object *status) {
        JSON_FOREACH(node, status, "nodes")
                JSON_FOREACH(server, node, "servers")
                        if (json_length(json_member(server, "destinations")) == 0)
                                return true;
        return false;
}

static int show(const Command *c, json_object *status) {
        if (command_option(c, "json"))
                (void) puts(status_json_text(status, true));
        else
                status_table_print(status, stdout);
        return status_json_is_healthy(status) ? EXIT_SUCCESS : EXIT_UNHEALTHY;
}

static int run_without_config(Command *c) {
        _cleanup_json_ json_object *status = ask_master(NULL, c->arguments[0]);

        return status ? show(c, status) : -1;
}

static int run(Command *c) {
        _cleanup_json_ json_object *status = NULL;
        _cleanup_(error_done) Error error = {};
        Target target;

        if (target_parse(c->config, c->arguments[0], &target, &error) < 0)
                return log_error(&error);

        status = ask_master(c->config, c->arguments[0]);
        if (!status && command_become_owner(c, &error) < 0)
                return log_error(&error);
        if (!status)
                status = read_files(c->config, &target);
        if (!isempty(target.destination) && lacks_destination(status)) {
                error_fill(&error, 0, MSG_USAGE, "Server %s has no sender for a destination %s.", target.server->name,
                           target.destination);
                error_hint(&error, "hdectl status %s lists those that it has.", target.server->name);
                return log_error(&error);
        }

        return show(c, status);
}

const Verb verb_status = {
        .name = "status",
        .arguments = "[TARGET]",
        .max_arguments = 1,
        .summary = "Show what each extractor and sender is doing, and how far behind it is",
        .example = "hdectl status --json shop:replica",
        .options = {{"json", NULL, "Print JSON instead of a table"}},
        .stays_root = true,
        .run = run,
        .run_without_config = run_without_config,
};
