#include "verify/objects.h"

#include "base/wait.h"
#include "mirror/mirror.h"
#include "send/resync_request.h"
#include "server/drivers.h"

#define TRIES_MAX 10
#define PAUSE_USEC (200 * USEC_PER_MSEC)

static int compare_objects(CatchUp *p, MirrorReport *ret, Error *error) {
        _cleanup_(source_freep) Source *source = NULL;
        _cleanup_(sink_freep) Sink *sink = NULL;
        const PrepServer *tables = p->waiter.tables;
        int r;

        r = source_open(p->server, &source, error);
        if (r >= 0)
                r = drivers_open_sink(
                        (SinkSpec){p->config, p->server, p->destination, tables->database, .read_only = true}, &sink,
                        error);
        for (unsigned try = 1; r >= 0; try++) {
                _cleanup_(selection_done) Selection selection = {};

                r = mirror_select(source, tables, sink, &selection, error);
                if (r >= 0)
                        r = mirror_compare(sink, &selection, ret, error);
                if (r != -EAGAIN || try == TRIES_MAX)
                        break;
                r = wait_until(now_usec() + PAUSE_USEC);
        }
        return r;
}

int verify_objects(CatchUp *p, bool repair, MirrorReport *ret, Error *error) {
        int r = compare_objects(p, ret, error);

        if (r < 0 || !repair || ret->n_findings == 0)
                return r;

        mirror_report_done(ret);
        r = catch_up_begin_request(p, error);
        if (r >= 0)
                r = resync_request_mirror(p->server, p->destination->name, /* drops_leftovers= */ false, error);
        if (r >= 0)
                r = catch_up_await_request(p, error);
        return r < 0 ? r : compare_objects(p, ret, error);
}
