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
/* Converts COUNT, a total for the period P, to a rate per second. */
uint64_t trace_period_rate(const TracePeriod *p, uint64_t count);
/* Names the bottleneck: "source", "disk" or "destination". Returns NULL if the process was idle for at least half of
 * the period, which means that it kept up. */
const char *trace_period_slow_part(const TracePeriod *p);

struct TraceRecord {
        uint64_t time_usec;
        const char *node; /* the node whose files the record was read from, or "master" */
        const char *process;
        uint64_t pid;
        const char *event;
        bool is_period;
        TracePeriod period; /* if is_period */
        const char *text;   /* unless is_period */
        size_t order;       /* the order of reading, which breaks ties in time */
};

char *trace_file_stem(const char *folder, const char *name);
/* One line, without its line break. */
char *trace_record_format(const TraceRecord *record);

typedef struct Trace {
        TraceRecord *records; /* in time order */
        size_t n_records;
        char **texts; /* the file contents that the records point into */
        size_t n_texts;
} Trace;

void trace_done(Trace *t);
/* Adds the records from the trace files of NAME, which is borrowed. Skips incomplete lines. Returns 1, or 0 if the
 * files do not exist. */
int trace_read(Trace *t, const char *folder, const char *name, Error *error);
