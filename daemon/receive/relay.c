#include "receive/relay.h"

#include "base/wait.h"
#include "receive/dispatch.h"
#include "server/drivers.h"

static int send_answer(Channel *channel, Buffer *answer) {
        if (answer->size == 0)
                return 0;

        channel_put(channel, answer);
        buffer_reset(answer);
        channel_push(channel);
        return channel_drain(channel, NULL);
}

/* The driver sees the sender's names, under which it keeps the position and which its hints need, and this machine's
 * url and paths. */
typedef struct View {
        Config config;
        ServerConfig server;
        DestinationConfig destination;
} View;

static void view_done(View *v) {
        free(v->server.folder);
}

static int open_driver(const Relay *s, View *v, Sink **ret, Error *error) {
        const Hello *hello = &s->caller->hello;

        *v = (View){
                .config = {.path = s->config->path,
                           .state_folder = s->config->state_folder,
                           .n_servers = hello->n_servers},
                .server = {.name = hello->server, .endpoint.scheme = hello->source_scheme},
                .destination = *s->target,
        };
        memcpy(v->config.hdeid, hello->hdeid, sizeof v->config.hdeid);
        v->server.folder = xasprintf("%s/received.%s/%s", s->config->state_folder, s->target->name, hello->server);
        v->destination.name = hello->destination;
        v->destination.mirror = hello->mirror;
        if (hello->mirror && !s->target->mirror) {
                error_fill(error, -EACCES, MSG_DESTINATION_PRIVILEGE,
                           "The receiver does not allow destination %s to be a mirror.", s->target->name);
                error_hint(error, "A mirror runs the source's functions. To allow that, add schema = \"mirror\" to the "
                                  "destination in the receiver's configuration too.");
                return -EACCES;
        }

        return drivers_open_sink((SinkSpec){&v->config, &v->server, &v->destination, hello->database,
                                            .read_only = hello->read_only, .patience_usec = hello->patience_usec,
                                            .floor = hello->floor},
                                 ret, error);
}

static int serve_call(Relay *s, Dispatcher *calls, Cursor request, Buffer *answer) {
        int r;

        s->stage = STAGE_DESTINATION;
        s->commons->bytes += cursor_left(&request);
        r = dispatcher_serve(calls, request, answer);
        s->commons->n_changes += calls->n_committed;
        calls->n_committed = 0;
        return r;
}

static int serve_calls(Relay *s, Dispatcher *calls, Buffer *answer) {
        Channel *channel = s->caller->channel;

        for (;;) {
                Cursor request;
                int r;

                s->stage = calls->n_written > 0 ? STAGE_SOURCE : STAGE_IDLE;
                r = send_answer(channel, answer);
                if (r >= 0)
                        r = wait_check();
                if (r >= 0)
                        r = channel_receive(channel, USEC_INFINITY, &request);
                if (r < 0)
                        return r;

                if (cursor_left(&request) == 1 && request.at[0] == CALL_GOODBYE)
                        return 0;
                r = serve_call(s, calls, request, answer);
                if (r < 0)
                        return r;
        }
}

int relay_run(Relay *s, Error *error) {
        const ReceiveConfig *limits = &s->config->receive;
        MemoryBudget *budget = &s->commons->budget;
        _cleanup_(buffer_done) Buffer answer = {};
        _cleanup_(view_done) View view = {};
        _cleanup_(dispatcher_done) Dispatcher calls = {
                .config = &view.config,
                .take_over = s->take_over,
                .userdata = s->userdata,
                .definitions.budget = budget,
        };
        Channel *channel = s->caller->channel;
        int r;

        buffer_putc(&answer, ANSWER_WELCOME);
        buffer_put_varint(&answer, limits->silence_usec);
        buffer_put_varint(&answer, limits->row_bytes_max);
        r = channel_establish(channel, (ChannelLimits){limits->row_bytes_max, limits->silence_usec, budget});
        if (r >= 0)
                r = send_answer(channel, &answer);
        if (r >= 0)
                r = open_driver(s, &view, &calls.sink, error);
        if (r < 0)
                return r;

        buffer_putc(&answer, ANSWER_DONE);
        buffer_put_varint(&answer, calls.sink->ops->features);
        buffer_put_string(&answer, calls.sink->hash_kind.s);
        buffer_put_u64(&answer, calls.sink->database_id);
        return serve_calls(s, &calls, &answer);
}
