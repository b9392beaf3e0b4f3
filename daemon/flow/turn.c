#include "flow/turn.h"

#include "base/text.h"
#include "base/wait.h"
#include "flow/delivery.h"
#include "log/log.h"
#include "log/trace.h"
#include "queue/stopped.h"

/* A pooled sender's periodic trace records mix all destinations, so those that take long get one of their own. */
#define TRACED_TURN_USEC USEC_PER_SEC

static int serve(Delivery *d, const ServerConfig *server, const Turn *turn, Error *error) {
        uint64_t until_usec = now_usec() + turn->length_usec;

        for (;;) {
                int r = delivery_step(d, until_usec, error);

                if (r == -ECANCELED)
                        return TURN_UNFINISHED;
                if (r != DELIVERY_BUSY)
                        return r < 0 ? r : r == DELIVERY_IDLE ? TURN_DONE : TURN_OUTAGE;
                if ((now_usec() >= until_usec && !delivery_is_replaying(d)) || wait_check() < 0 ||
                    stopped_is_marked(server, turn->destination))
                        return TURN_UNFINISHED;
        }
}

static int take(const Config *config, const ServerConfig *server, const Turn *turn, TurnReport *report, Error *error) {
        const DestinationConfig *destination = config_destination(config, turn->destination);
        _cleanup_(delivery_freep) Delivery *d = NULL;
        const DestinationRecord *record;
        uint64_t n_before;
        int r;

        if (!destination) {
                error_fill(error, -ENOENT, MSG_POOL_DESTINATION_UNKNOWN,
                           "The send master of %s has a destination %s, which is not in %s.", server->name,
                           turn->destination, config->path);
                error_hint(error, "Run hdectl reload.");
                return -ENOENT;
        }

        r = delivery_open(config, server, destination,
                          (DeliveryOptions){.pooled = true, .index = turn->index, .recurrence = turn->recurrence}, &d,
                          error);
        if (r < 0)
                return r == -EBUSY || r == -ECANCELED ? TURN_MISSED : r;

        record = delivery_record(d);
        n_before = record->n_changes;
        r = serve(d, server, turn, error);
        report->n_changes = record->n_changes - n_before;
        report->ring_position = delivery_ring_position(d);
        report->recurrence = delivery_outage(d)->recurrence;
        report->retry_usec = delivery_outage(d)->retry_usec;

        /* An outage is not over just because a try was cut short. */
        bool away = r != TURN_DONE && record->state == WORKER_CONNECTING;
        delivery_finish(d, away ? WORKER_CONNECTING : WORKER_WAITING, r < 0 ? error : NULL);
        return r;
}

TurnReport turn_take(const Config *config, const ServerConfig *server, const Turn *turn) {
        _cleanup_(error_done) Error error = {};
        uint64_t begun_usec = now_usec();
        TurnReport report = {};
        int r;

        log_set_context(server->node->name, server->name, turn->destination);
        r = take(config, server, turn, &report, &error);
        report.outcome = r < 0 ? TURN_FAILED : (uint64_t) r;
        report.code = r < 0 ? error.code : MSG_NONE;
        if (r < 0 && report.code != turn->logged_code)
                log_error(&error);
        log_set_context(server->node->name, server->name, NULL);

        if (r != TURN_OUTAGE && now_usec() >= begun_usec + TRACED_TURN_USEC)
                trace_event("turn", "%s took %s for %" PRIu64 " change%s", turn->destination,
                            FORMAT_DURATION(now_usec() - begun_usec), report.n_changes, plural(report.n_changes));
        trace_stage(STAGE_IDLE);
        return report;
}
