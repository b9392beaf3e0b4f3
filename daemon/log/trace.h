#pragma once

/* Records what a process did and where it spent its time, for the trace files. The calls are cheap, and write nothing
 * before log_open_files(). */

#include "base/macro.h"

typedef enum Stage {
        STAGE_IDLE,        /* caught up, with nothing to do */
        STAGE_SOURCE,      /* reading from the source, or waiting for it while behind or disconnected */
        STAGE_DISK,        /* writing, syncing and reading the ring */
        STAGE_DESTINATION, /* applying, or waiting for the destination */
        STAGE_FULL,        /* the ring is full */
        N_STAGES,
} Stage;

/* Charges time to STAGE from now on, and returns the previous stage. Writes the periodic record if it is due. */
Stage trace_stage(Stage stage);
/* Adds to the rates of the next periodic record. */
void trace_count(uint64_t n_changes, uint64_t bytes);
/* Writes a record now. EVENT is one word: start, stop, swap, stall, resume, disconnect, reconnect, copy, replay. */
void trace_event(const char *event, const char *format, ...) _printf_(2, 3);

/* Called by log_open_files(). Passes all later records to WRITE. PROCESS is borrowed. The last periodic record is
 * written when the process exits. */
typedef struct TraceRecord TraceRecord;
void trace_start(const char *process, uint64_t interval_usec, void (*write)(const TraceRecord *record));
