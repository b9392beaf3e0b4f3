#include "base/strv.h"
#include "bus/bus.h"
#include "commands/target_args.h"
#include "commands/ui/status_watch.h"
#include "log/log.h"
#include "state/liveness.h"
#include "status/table.h"

#define INTERVAL_USEC_MIN (100 * USEC_PER_MSEC)

typedef struct Query {
        Command *command;
        Target target;
        StatusReader *reader;
} Query;

static void query_done(Query *q) {
        status_reader_free(q->reader);
}

/* Returns NULL if the master cannot be reached. A NULL CONFIG means the installed configuration. */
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

static json_object *read_files(StatusReader *reader, const Config *config, const Target *target) {
        json_object *status = status_json_new();

        FOREACH_ARRAY(node, config->nodes, config->n_nodes) {
                _cleanup_(error_done) Error error = {};

                if (!target_covers_node(target, node))
                        continue;
                if (liveness_node_is_here(config, node)) {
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

/* An orphaned destination is not in the configuration, so only the status can tell whether a destination's name is
 * wrong. */
static bool lacks_destination(json_object *status) {
        JSON_FOREACH(node, status, "nodes")
                JSON_FOREACH(server, node, "servers")
                        if (json_length(json_member(server, "destinations")) == 0)
                                return true;
        return false;
}

/* Returns the master's status, or else the status read from the files, or else a status that holds the error. */
static json_object *fetch_status(void *userdata) {
        Query *q = userdata;
        Command *c = q->command;
        json_object *status = ask_master(c->config, c->arguments[0]);
        _cleanup_(error_done) Error error = {};

        if (status)
                return status;

        if (!c->config)
                error_fill(&error, 0, MSG_NODE_UNREACHABLE, "The master does not answer.");
        else if (command_become_owner(c, &error) >= 0)
                return read_files(q->reader, c->config, &q->target);

        status = status_json_new();
        status_json_add(status, status_json_unreachable("-", &error));
        return status;
}

static int watch_status(Query *q, json_object *status) {
        StatusWatch w = {USEC_PER_SEC, command_option(q->command, "json"), fetch_status, q};
        _cleanup_(error_done) Error error = {};
        int r;

        r = choose_duration(q->command, "interval", &w.interval_usec, &error);
        if (r >= 0 && w.interval_usec < INTERVAL_USEC_MIN)
                r = error_set(&error, -EINVAL, MSG_USAGE, "--interval must be at least %s.",
                              FORMAT_DURATION(INTERVAL_USEC_MIN));
        if (r < 0)
                return log_error(&error);

        status_watch(&w, status);
        return EXIT_SUCCESS;
}

static int show_status(Query *q, json_object *status) {
        _cleanup_(buffer_done) Buffer text = {};

        if (command_option(q->command, "watch") || command_option(q->command, "interval"))
                return watch_status(q, status);

        if (command_option(q->command, "json"))
                buffer_printf(&text, "%s\n", status_json_text(status, true));
        else
                status_table_put(&text, status, false);
        (void) fputs(buffer_string(&text), stdout);
        return status_json_is_healthy(status) ? EXIT_SUCCESS : EXIT_UNHEALTHY;
}

static int run_without_config(Command *c) {
        _cleanup_json_ json_object *status = ask_master(NULL, c->arguments[0]);

        return status ? show_status(&(Query){c}, status) : -1;
}

static int run_status(Command *c) {
        _cleanup_(query_done) Query q = {c, .reader = status_reader_new(c->config)};
        _cleanup_json_ json_object *status = NULL;
        _cleanup_(error_done) Error error = {};

        if (target_parse(c->config, c->arguments[0], &q.target, &error) < 0)
                return log_error(&error);

        status = fetch_status(&q);
        if (!isempty(q.target.destination) && lacks_destination(status)) {
                error_fill(&error, 0, MSG_USAGE, "Server %s has no sender for a destination %s.", q.target.server->name,
                           q.target.destination);
                error_hint(&error, "hdectl status %s lists those that it has.", q.target.server->name);
                return log_error(&error);
        }

        return show_status(&q, status);
}

const Verb verb_status = {
        .name = "status",
        .arguments = "[TARGET]",
        .max_arguments = 1,
        .summary = "Show what each extractor and sender is doing, and how far behind it is",
        .example = "hdectl status --watch shop",
        .options = {{"json", NULL, "Print JSON instead of a table"},
                    {"watch", NULL, "Refresh continuously, with rates and a diagram of each ring"},
                    {"interval", "S", "Watch, and refresh every S seconds (default 1)"}},
        .stays_root = true,
        .run = run_status,
        .run_without_config = run_without_config,
};
