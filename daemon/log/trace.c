#include "log/trace.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/strv.h"
#include "log/trace_file.h"

/* Keep-alives and polls take some time even when there is nothing to do. */
#define IDLE_PERCENT_MIN 95

/* Only the thread that has called trace_start() is traced. */
static _Thread_local struct {
        void (*write)(const TraceRecord *record); /* NULL until trace_start() */
        const char *process;
        uint64_t interval_usec;
        Stage stage;
        uint64_t stage_began_usec;
        uint64_t period_began_usec;
        TracePeriod period;
} state;

static void write_record(TraceRecord record) {
        int saved = errno;

        record.time_usec = wall_usec();
        record.process = state.process;
        record.pid = (uint64_t) getpid();
        state.write(&record);
        errno = saved;
}

static void charge_stage(uint64_t now) {
        state.period.stage_usec[state.stage] += now - state.stage_began_usec;
        state.stage_began_usec = now;
}

static void end_period(void) {
        TracePeriod period;

        charge_stage(now_usec());
        state.period_began_usec = state.stage_began_usec;
        period = TAKE_STRUCT(state.period);

        if (period.n_changes > 0 || (trace_period_usec(&period) >= USEC_PER_MSEC &&
                                     trace_period_percent(&period, STAGE_IDLE) < IDLE_PERCENT_MIN))
                write_record((TraceRecord){.event = TRACE_PERIOD_EVENT, .is_period = true, .period = period});
}

void trace_start(const char *process, uint64_t interval_usec, void (*write)(const TraceRecord *record)) {
        if (!state.write)
                (void) atexit(end_period);

        state.write = write;
        state.process = process;
        state.interval_usec = interval_usec;
        state.stage_began_usec = state.period_began_usec = now_usec();
        state.period = (TracePeriod){};
}

Stage trace_stage(Stage stage) {
        Stage before = state.stage;

        if (state.write) {
                charge_stage(now_usec());
                if (state.stage_began_usec - state.period_began_usec >= state.interval_usec)
                        end_period();
        }
        state.stage = stage;
        return before;
}

void trace_count(uint64_t n_changes, uint64_t bytes) {
        state.period.n_changes += n_changes;
        state.period.bytes += bytes;
}

void trace_event(const char *event, const char *format, ...) {
        _cleanup_free_ char *text = NULL;
        va_list ap;

        if (!state.write)
                return;

        va_start(ap, format);
        text = xvasprintf(format, ap);
        va_end(ap);

        if (streq(event, "stop")) {
                end_period();
                state.stage = STAGE_IDLE;
        }
        write_record((TraceRecord){.event = event, .text = text});
}
