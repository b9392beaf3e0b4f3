#pragma once

/* The objects that a mirror lacks, and why. The sender keeps the list in STATEDIR/SERVER/mirror.DEST, for status. */

#include "state/server_status.h"

/* The file has at most this many of each of the two sorts. */
#define MIRROR_LISTED_MAX 100

typedef struct MirrorFinding {
        char *object, *reason;
        bool is_left_out; /* the configuration wants it so; else the object has failed */
} MirrorFinding;

typedef struct MirrorReport {
        MirrorFinding *findings;
        size_t n_findings;
        size_t n_changed; /* objects that were made, altered or dropped; this is not stored */
        char **remedies;  /* the statements that an administrator has to run; these are not stored */
} MirrorReport;

void mirror_report_done(MirrorReport *report);
void mirror_report_add(MirrorReport *report, bool is_left_out, const char *object, const char *reason);
size_t mirror_report_count(const MirrorReport *report, bool left_out);
bool mirror_report_has(const MirrorReport *report, const MirrorFinding *finding);

/* An empty report removes the file. */
int mirror_report_write(const ServerConfig *server, const char *destination, const MirrorReport *report, Error *error);
/* A missing or damaged file gives an empty report. */
void mirror_report_read(const ServerConfig *server, const char *destination, MirrorReport *ret);
