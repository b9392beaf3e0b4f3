#include "sink/sink.h"

#include "base/clock.h"
#include "base/strv.h"

extern const SinkOps postgresql_sink, sqlite_sink, jsonl_sink, kafka_sink, remote_sink;

static const SinkOps *const drivers[] = {
        &postgresql_sink, &sqlite_sink, &jsonl_sink, &kafka_sink, &remote_sink,
};

const SinkOps *sink_find(const Endpoint *endpoint, Error *error) {
        _cleanup_(buffer_done) Buffer known = {};

        FOREACH_ARRAY(driver, drivers, ELEMENTSOF(drivers)) {
                if (streq((*driver)->scheme, endpoint->scheme))
                        return *driver;
                buffer_printf(&known, "%s%s:", known.size > 0 ? ", " : "", (*driver)->scheme);
        }

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: hde has no destinations of the kind \"%s\".", endpoint->location,
                   endpoint->scheme);
        error_hint(error, "Begin the url with one of: %s", buffer_string(&known));
        return NULL;
}

int sink_commit_and_wait(Sink *s, const Progress *progress, Error *error) {
        int r = s->ops->commit(s, progress, error);

        if (r >= 0 && sink_has(s, SINK_PIPELINED))
                r = s->ops->durable(s, -1, USEC_INFINITY, error);
        return MIN(r, 0);
}

void sink_warn(Sink *s, const char *format, ...) {
        va_list ap;

        va_start(ap, format);
        _cleanup_free_ char *text = xvasprintf(format, ap);
        va_end(ap);
        strv_add(&s->warnings, text);
}
