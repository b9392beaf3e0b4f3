#include "pool/task.h"

#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "send/resync_request.h"
#include "send/sender.h"
#include "state/stop_marker.h"

/* A turn that takes at least this long gets its own trace record, because a pooled sender's periodic records mix all
 * destinations. */
#define TRACED_TURN_USEC USEC_PER_SEC

static int send_until_deadline(Sender *sender, const ServerConfig *server, const Task *task, Error *error) {
        uint64_t until_usec = now_usec() + task->length_usec;

        for (;;) {
                int r = sender_step(sender, until_usec, error);

                if (r == -ECANCELED)
                        return TASK_UNFINISHED;
                if (r != SENDER_BUSY)
                        return r < 0 ? r : r == SENDER_IDLE ? TASK_DONE : TASK_OUTAGE;
                if ((now_usec() >= until_usec && !sender_is_replaying(sender)) || wait_check() < 0 ||
                    stop_marker_is_set(server, task->destination))
                        return TASK_UNFINISHED;
        }
}

static int open_and_run_sender(const Config *config, const ServerConfig *server, const Task *task, TaskReport *report,
                               Error *error) {
        const DestinationConfig *destination = config_destination(config, task->destination);
        _cleanup_(sender_freep) Sender *sender = NULL;
        const DestinationRecord *record;
        uint64_t n_before;
        int r;

        if (!destination) {
                error_fill(error, -ENOENT, MSG_POOL_DESTINATION_UNKNOWN,
                           "The send master of %s has a destination %s, which is not in %s.", server->name,
                           task->destination, config->path);
                error_hint(error, "Run hdectl reload.");
                return -ENOENT;
        }

        r = sender_open(config, server, destination,
                        (SenderOptions){.pooled = true, .index = task->index, .recurrence = task->recurrence}, &sender,
                        error);
        if (r < 0)
                return r == -EBUSY || r == -ECANCELED ? TASK_MISSED : r;

        record = sender_record(sender);
        n_before = record->n_changes;
        r = send_until_deadline(sender, server, task, error);
        if (r < 0 && resync_request_explains(server, task->destination, error))
                return TASK_MISSED;
        report->n_changes = record->n_changes - n_before;
        report->ring_position = sender_ring_position(sender);
        report->recurrence = sender_outage(sender)->recurrence;
        report->retry_usec = sender_outage(sender)->retry_usec;

        /* If a connection attempt was cut short, the outage is not over, so keep the state "connecting". */
        bool away = r != TASK_DONE && record->state == WORKER_CONNECTING;
        sender_finish(sender, away ? WORKER_CONNECTING : WORKER_WAITING, r < 0 ? error : NULL);
        return r;
}

TaskReport task_run(const Config *config, const ServerConfig *server, const Task *task) {
        _cleanup_(error_done) Error error = {};
        uint64_t begun_usec = now_usec();
        TaskReport report = {};
        int r;

        log_set_context(server->node->name, server->name, task->destination);
        r = open_and_run_sender(config, server, task, &report, &error);
        report.outcome = r < 0 ? TASK_FAILED : (uint64_t) r;
        report.code = r < 0 ? error.code : MSG_NONE;
        if (r < 0 && report.code != task->logged_code)
                log_error(&error);
        log_set_context(server->node->name, server->name, NULL);

        if (r != TASK_OUTAGE && now_usec() >= begun_usec + TRACED_TURN_USEC)
                trace_event("turn", "%s took %s for %" PRIu64 " change%s", task->destination,
                            FORMAT_DURATION(now_usec() - begun_usec), report.n_changes, plural(report.n_changes));
        trace_stage(STAGE_IDLE);
        return report;
}
