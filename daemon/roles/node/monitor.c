/* How the node master reports on its workers: with signals on the bus, with delay warnings, and in its systemd status
 * line. */

#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "roles/node/node.h"

static const char *interface_of(const Watched *watched) {
        return watched_destination(watched) ? SENDER_INTERFACE : SERVER_INTERFACE;
}

static void watched_done(Node *n, const NodeServer *server, Watched *watched) {
        if (watched->state && !n->stopping) {
                _cleanup_free_ char *path = bus_server_path(server->config->name, watched_destination(watched));

                (void) sd_bus_emit_interfaces_removed(n->service.bus, path, interface_of(watched), NULL);
        }
        free(watched->last_error);
}

void node_server_done(Node *n, NodeServer *server) {
        FOREACH_ARRAY(destination, server->destinations, server->n_destinations)
                watched_done(n, server, destination);
        free(server->destinations);
        watched_done(n, server, &server->extractor);
        server_report_done(&server->report);
}

static bool is_aligned(const NodeServer *server) {
        if (server->n_destinations != server->report.n_destinations)
                return false;
        for (size_t i = 0; i < server->n_destinations; i++)
                if (!streq(server->destinations[i].name, server->report.destinations[i].name))
                        return false;
        return true;
}

static int compare_watched(const void *a, const void *b) {
        return strcmp(((const Watched *) a)->name, ((const Watched *) b)->name);
}

/* Rearranges server->destinations so that each entry has the same index as its destination in the report. */
static void align_with_report(Node *n, NodeServer *server) {
        const ServerReport *report = &server->report;
        Watched *aligned;

        if (is_aligned(server))
                return;

        if (server->n_destinations > 0)
                qsort(server->destinations, server->n_destinations, sizeof(Watched), compare_watched);

        aligned = xnew0(Watched, report->n_destinations + 1);
        for (size_t i = 0; i < report->n_destinations; i++) {
                Watched *old = NULL;

                memcpy(aligned[i].name, report->destinations[i].name, sizeof aligned[i].name);
                if (server->n_destinations > 0)
                        old = bsearch(&aligned[i], server->destinations, server->n_destinations, sizeof(Watched),
                                      compare_watched);
                if (old) {
                        aligned[i] = *old;
                        old->state = old->last_error = NULL;
                }
        }

        FOREACH_ARRAY(old, server->destinations, server->n_destinations)
                watched_done(n, server, old);
        free(server->destinations);
        server->destinations = aligned;
        server->n_destinations = report->n_destinations;
}

static void emit_changes(Node *n, const NodeServer *server, Watched *watched, const char *state, const char *last_error,
                         bool queue_full_changed) {
        _cleanup_free_ char *path = NULL;
        const char *changed[4] = {};
        size_t n_changed = 0;

        if (!streq_ptr(watched->state, state))
                changed[n_changed++] = "State";
        if (queue_full_changed)
                changed[n_changed++] = "QueueFull";
        if (!streq_ptr(watched->last_error, last_error))
                changed[n_changed++] = "LastError";
        if (n_changed == 0)
                return;

        path = bus_server_path(server->config->name, watched_destination(watched));
        if (watched->state)
                (void) sd_bus_emit_properties_changed_strv(n->service.bus, path, interface_of(watched),
                                                           (char **) changed);
        else if (n->ready)
                (void) sd_bus_emit_object_added(n->service.bus, path);

        watched->state = state;
        string_replace(&watched->last_error, xstrdup(last_error));
}

static void log_delay(Node *n, const NodeServer *server, const Watched *watched, uint64_t lag_usec,
                      uint64_t limit_usec) {
        const char *name = server->config->name, *destination = watched_destination(watched);
        _cleanup_free_ char *who = destination ? xasprintf("Destination %s of server %s", destination, name)
                                               : xasprintf("The extractor of server %s", name);

        log_set_context(n->self->name, name, destination);
        if (watched->delayed)
                log_message(destination ? MSG_SEND_DELAY : MSG_EXTRACT_DELAY,
                            "%s is %s behind the source, and the limit is %s. Its state is %s: see hdectl status %s.",
                            who, FORMAT_DURATION(lag_usec), FORMAT_DURATION(limit_usec), watched->state, name);
        else
                log_message(destination ? MSG_SEND_DELAY_OVER : MSG_EXTRACT_DELAY_OVER,
                            "%s is within %s of the source again.", who, FORMAT_DURATION(limit_usec));
        log_set_context(n->self->name, NULL, NULL);
}

static void check_delay(Node *n, const NodeServer *server, Watched *watched, uint64_t lag_usec, uint64_t limit_usec) {
        if (!n->ready || n->stopping || lag_usec == LAG_UNKNOWN || watched->delayed == (lag_usec > limit_usec))
                return;
        watched->delayed = !watched->delayed;
        log_delay(n, server, watched, lag_usec, limit_usec);
}

static void poll_server(Node *n, NodeServer *server) {
        const ServerReport *report = node_report(n, server);
        const Config *config = *n->config;

        emit_changes(n, server, &server->extractor, worker_state_name(report->worker.state), report->worker.last_error,
                     server->queue_full != report->queue_full);
        server->queue_full = report->queue_full;
        check_delay(n, server, &server->extractor, report->worker.lag_usec, config->extract_delay_limit_usec);

        align_with_report(n, server);
        for (size_t i = 0; i < report->n_destinations; i++) {
                const DestinationReport *destination = &report->destinations[i];
                Watched *watched = &server->destinations[i];

                emit_changes(n, server, watched, destination_state_name(destination), destination->worker.last_error,
                             false);

                /* If the extractor is delayed, its warning covers the destinations that have no backlog of their
                 * own. */
                if (!server->extractor.delayed || destination->backlog_bytes > 0)
                        check_delay(n, server, watched, destination->worker.lag_usec, config->send_delay_limit_usec);
        }
}

typedef struct Tally {
        size_t n_workers;
        size_t n_well;
        char *first_unwell;
} Tally;

static void tally_add(Tally *tally, const NodeServer *server, const Watched *watched, bool is_well) {
        tally->n_workers++;
        tally->n_well += is_well;
        if (!is_well && !tally->first_unwell)
                tally->first_unwell = xasprintf("; %s%s%s is %s", server->config->name,
                                                watched_destination(watched) ? ":" : "", watched->name, watched->state);
}

static void notify_summary(const Node *n) {
        Tally tally = {};

        FOREACH_ARRAY(server, n->servers, n->n_servers) {
                const ServerReport *report = &server->report;

                if (!report->needs_workers)
                        continue;
                tally_add(&tally, server, &server->extractor, worker_state_is_healthy(report->worker.state));
                for (size_t i = 0; i < report->n_destinations; i++)
                        tally_add(&tally, server, &server->destinations[i],
                                  !report->destinations[i].orphaned && !report->destinations[i].detached &&
                                          worker_state_is_healthy(report->destinations[i].worker.state));
        }

        notify_status("%zu server%s, %zu of %zu workers in order%s", n->n_servers, plural(n->n_servers), tally.n_well,
                      tally.n_workers, tally.first_unwell ?: "");
        free(tally.first_unwell);
}

void node_poll(Node *n) {
        FOREACH_ARRAY(server, n->servers, n->n_servers)
                poll_server(n, server);
        if (!n->stopping)
                notify_summary(n);
}
