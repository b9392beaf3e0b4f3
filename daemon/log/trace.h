#pragma once

/* What a process did and where its time went, for the trace files. Cheap, and harmless before log_open_files(). */

#include "base/macro.h"

typedef enum Stage {
        STAGE_IDLE,        /* caught up, with nothing to do */
        STAGE_SOURCE,      /* reading from the source, or waiting for it while behind or while it is away */
        STAGE_DISK,        /* writing, syncing and reading the ring */
        STAGE_DESTINATION, /* applying, or waiting for the destination */
        STAGE_FULL,        /* the ring is full */
        N_STAGES,
} Stage;

/* Time counts towards STAGE from now on. Returns the stage before. Writes the periodic record when that is due. */
Stage trace_stage(Stage stage);
/* Adds to the rates of the next periodic record. */
void trace_count(uint64_t n_changes, uint64_t bytes);
/* Writes a record now. EVENT is one word: start, stop, swap, stall, resume, disconnect, reconnect, copy, replay. */
void trace_event(const char *event, const char *format, ...) _printf_(2, 3);

/* For log_open_files(): from now on records go to WRITE. PROCESS is borrowed. The last period ends with the process. */
typedef struct TraceRecord TraceRecord;
void trace_start(const char *process, uint64_t interval_usec, void (*write)(const TraceRecord *record));
