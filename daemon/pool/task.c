#include "pool/task.h"

#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "send/sender.h"
#include "state/stop_marker.h"

/* A turn that takes at least this long gets its own trace record, because a pooled sender's periodic records mix all
 * destinations. */
#define TRACED_TURN_USEC USEC_PER_SEC

static int serve(Sender *d, const ServerConfig *server, const Task *turn, Error *error) {
        uint64_t until_usec = now_usec() + turn->length_usec;

        for (;;) {
                int r = sender_step(d, until_usec, error);

                if (r == -ECANCELED)
                        return TASK_UNFINISHED;
                if (r != SENDER_BUSY)
                        return r < 0 ? r : r == SENDER_IDLE ? TASK_DONE : TASK_OUTAGE;
                if ((now_usec() >= until_usec && !sender_is_replaying(d)) || wait_check() < 0 ||
                    stop_marker_is_set(server, turn->destination))
                        return TASK_UNFINISHED;
        }
}

static int take(const Config *config, const ServerConfig *server, const Task *turn, TaskReport *report, Error *error) {
        const DestinationConfig *destination = config_destination(config, turn->destination);
        _cleanup_(sender_freep) Sender *d = NULL;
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

        r = sender_open(config, server, destination,
                        (SenderOptions){.pooled = true, .index = turn->index, .recurrence = turn->recurrence}, &d,
                        error);
        if (r < 0)
                return r == -EBUSY || r == -ECANCELED ? TASK_MISSED : r;

        record = sender_record(d);
        n_before = record->n_changes;
        r = serve(d, server, turn, error);
        report->n_changes = record->n_changes - n_before;
        report->ring_position = sender_ring_position(d);
        report->recurrence = sender_outage(d)->recurrence;
        report->retry_usec = sender_outage(d)->retry_usec;

        /* If a connection attempt was cut short, the outage is not over, so keep the state "connecting". */
        bool away = r != TASK_DONE && record->state == WORKER_CONNECTING;
        sender_finish(d, away ? WORKER_CONNECTING : WORKER_WAITING, r < 0 ? error : NULL);
        return r;
}

TaskReport task_run(const Config *config, const ServerConfig *server, const Task *turn) {
        _cleanup_(error_done) Error error = {};
        uint64_t begun_usec = now_usec();
        TaskReport report = {};
        int r;

        log_set_context(server->node->name, server->name, turn->destination);
        r = take(config, server, turn, &report, &error);
        report.outcome = r < 0 ? TASK_FAILED : (uint64_t) r;
        report.code = r < 0 ? error.code : MSG_NONE;
        if (r < 0 && report.code != turn->logged_code)
                log_error(&error);
        log_set_context(server->node->name, server->name, NULL);

        if (r != TASK_OUTAGE && now_usec() >= begun_usec + TRACED_TURN_USEC)
                trace_event("turn", "%s took %s for %" PRIu64 " change%s", turn->destination,
                            FORMAT_DURATION(now_usec() - begun_usec), report.n_changes, plural(report.n_changes));
        trace_stage(STAGE_IDLE);
        return report;
}
