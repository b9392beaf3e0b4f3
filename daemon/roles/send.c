#include <ctype.h>

#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "roles/roles.h"
#include "send/resync_request.h"
#include "send/sender.h"
#include "server/config_reload.h"
#include "server/drivers.h"

typedef struct SendRole {
        Config **config;
        const ServerConfig *server;
        const DestinationConfig *destination;
        Sender *sender;
        uint64_t shown_usec;
} SendRole;

static void reload_config(SendRole *s) {
        _cleanup_(config_freep) Config *fresh = config_reload_for_worker(*s->config, s->server);
        const DestinationConfig *destination = fresh ? config_destination(fresh, s->destination->name) : NULL;

        if (!destination)
                return;

        s->server = config_server(fresh, s->server->name);
        s->destination = destination;
        sender_reconfigure(s->sender, fresh, s->server, destination);
        config_free(*s->config);
        *s->config = TAKE_PTR(fresh);
}

static void update_status_line(SendRole *s, SenderResult result, const Error *error) {
        const DestinationRecord *record = sender_record(s->sender);

        if (result == SENDER_OUTAGE)
                notify_status("connecting: %s", error->message);
        else if (record->copy_floor == 0 && now_usec() >= s->shown_usec + USEC_PER_SEC) {
                s->shown_usec = now_usec();
                notify_status("sending: %" PRIu64 " changes so far, at position %s", record->n_changes,
                              drivers_position_format(s->server)(record->position).s);
        }
}

/* Returns 1 once the sender has drained the ring. */
static int sender_loop(SendRole *s, bool drain, Error *error) {
        const DestinationRecord *record = sender_record(s->sender);
        Position target = 0;

        for (;;) {
                int r = sender_step(s->sender, USEC_INFINITY, error);

                if (r < 0)
                        return r;
                if (target == 0)
                        target = sender_ring_position(s->sender);
                if (drain && sender_snapshot_is_done(s->sender) && (r == SENDER_IDLE || record->position >= target))
                        return 1;

                update_status_line(s, r, error);
                r = r == SENDER_BUSY ? wait_check() : sender_wait(s->sender, error);
                if (r < 0)
                        return r;
                if (wait_take_reload())
                        reload_config(s);
        }
}

int role_send(Config **config, const RoleOptions *options) {
        _cleanup_free_ char *process = xasprintf("send %s", options->argument);
        const char *colon = strchr(options->argument, ':');
        _cleanup_(sender_freep) Sender *sender = NULL;
        _cleanup_(error_done) Error error = {};
        Target target;
        int r;

        if (colon && isdigit((unsigned char) colon[1]))
                return role_pooled_send(config, options);

        if (target_parse(*config, options->argument, &target, &error) < 0) {
                log_error(&error);
                return EXIT_CONFIG;
        }

        SendRole s = {config, target.server, config_destination(*config, target.destination)};
        if (!s.destination) {
                log_message(colon ? MSG_CONFIG : MSG_USAGE, "%s is not a SERVER:DEST in %s.", options->argument,
                            (*config)->path);
                return colon ? EXIT_CONFIG : EXIT_USAGE;
        }

        log_set_context(s.server->node->name, s.server->name, s.destination->name);
        /* --drain is allowed under sendmst: it ends by itself, and until then the destination's lock keeps the pooled
         * senders away. */
        if ((*config)->send_master && !options->drain) {
                error_fill(&error, 0, MSG_SEND_CONTROL, "%s has no sender of its own: sendcontrol is \"sendmst\".",
                           options->argument);
                error_hint(&error, "Run hded sendmaster %s and hded send %s:1, or set sendcontrol = \"nodemst\".",
                           s.server->name, s.server->name);
                return log_error(&error);
        }

        r = sender_open(*config, s.server, s.destination, (SenderOptions){.drain = options->drain}, &sender, &error);
        if (r < 0)
                return r == -ECANCELED ? 0 : log_error(&error);

        role_open_log(*config, s.server->node, process, s.server->name, s.destination->name);
        log_message(MSG_STARTED, "The sender %s has started.", options->argument);
        trace_event("start", "hde %s", HDE_VERSION);
        notify_ready();

        for (;;) {
                s.sender = sender;
                r = sender_loop(&s, options->drain, &error);
                if (r >= 0 || r == -ECANCELED || !resync_request_explains(s.server, s.destination->name, &error))
                        break;

                error_done(&error);
                sender = sender_free(sender);
                r = sender_open(*config, s.server, s.destination, (SenderOptions){.drain = options->drain}, &sender,
                                &error);
                if (r < 0)
                        return r == -ECANCELED ? 0 : log_error(&error);
        }
        if (r == -ECANCELED)
                r = 0;

        sender_finish(sender, WORKER_STOPPED, r < 0 ? &error : NULL);
        trace_event("stop", "%s", r < 0 ? "failed" : "in good order");
        if (r < 0)
                return log_error(&error);

        log_message(MSG_STOPPED, "The sender %s has %s.", options->argument, r > 0 ? "drained" : "stopped");
        return 0;
}
