#pragma once

/* The records of the trace files, and reading them back. */

#include "base/error.h"
#include "log/trace.h"

#define TRACE_PERIOD_EVENT "rates"

typedef struct TracePeriod {
        uint64_t n_changes;
        uint64_t bytes;
        uint64_t stage_usec[N_STAGES];
} TracePeriod;

const char *stage_name(Stage stage);
uint64_t trace_period_usec(const TracePeriod *p);
double trace_period_percent(const TracePeriod *p, Stage stage);
/* COUNT, which came about in that period, per second. */
uint64_t trace_period_rate(const TracePeriod *p, uint64_t count);
/* "source", "disk" or "destination"; NULL if the process was idle for half the time or more, and so kept up. */
const char *trace_period_slow_part(const TracePeriod *p);

struct TraceRecord {
        uint64_t time_usec;
        const char *node; /* or "master": whose files it was read from */
        const char *process;
        uint64_t pid;
        const char *event;
        bool is_period;
        TracePeriod period; /* if is_period */
        const char *text;   /* if not */
        size_t order;       /* in which it was read */
};

char *trace_file_stem(const char *folder, const char *name);
/* One line, without its line break. */
char *trace_record_format(const TraceRecord *record);

typedef struct Trace {
        TraceRecord *records; /* in time order */
        size_t n_records;
        char **texts; /* what the records point into */
        size_t n_texts;
} Trace;

void trace_done(Trace *t);
/* Adds the records in the files of NAME, which is borrowed, and passes over torn lines. Returns 1, or 0 if there are no
 * such files. */
int trace_read(Trace *t, const char *folder, const char *name, Error *error);
