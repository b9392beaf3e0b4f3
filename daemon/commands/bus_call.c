#include "commands/bus_call.h"

#include <signal.h>

#include "bus/bus.h"
#include "log/log.h"

typedef struct Peer {
        const char *description, *name, *path, *interface;
} Peer;

static const Peer master = {"the master", MASTER_NAME, MASTER_PATH, MASTER_INTERFACE};

static int call_peer(const Config *config, const Peer *peer, const char *method, const char *argument) {
        _cleanup_bus_error_ sd_bus_error answer = SD_BUS_ERROR_NULL;
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(error_done) Error error = {};
        _cleanup_bus_ sd_bus *bus = NULL;

        if (bus_connect(config, &bus, &error) < 0)
                return log_error(&error);

        /* Restore the default handlers, because sd-bus would keep waiting after a caught signal. Exiting here is safe:
         * the peer finishes the call without us. */
        (void) signal(SIGINT, SIG_DFL);
        (void) signal(SIGTERM, SIG_DFL);

        (void) sd_bus_set_method_call_timeout(bus, ORDER_TIMEOUT_USEC);
        if (sd_bus_call_method(bus, peer->name, peer->path, peer->interface, method, &answer, NULL,
                               argument ? "s" : NULL, argument) < 0)
                bus_add_problems(&problems, &answer, peer->description);
        return log_error_list(&problems);
}

int bus_call_master(const Config *config, const char *method) {
        return call_peer(config, &master, method, NULL);
}

int bus_call_master_for(const Config *config, const char *method, const char *target) {
        _cleanup_(error_done) Error error = {};
        Target parsed;

        /* An empty TARGET probably comes from an unset shell variable, and must not stop everything. */
        if (target && !*target) {
                error_fill(&error, 0, MSG_USAGE, "The TARGET is empty.");
                error_hint(&error, "To mean all, give none.");
                return log_error(&error);
        }
        if (target_parse(config, target, &parsed, &error) < 0)
                return log_error(&error);
        return call_peer(config, &master, method, target ?: "");
}

int bus_call_node(const Config *config, const NodeConfig *node, const char *method) {
        _cleanup_free_ char *name = bus_node_name(node->name);

        return call_peer(config, &(Peer){"the node master", name, NODE_PATH, NODE_INTERFACE}, method, NULL);
}
