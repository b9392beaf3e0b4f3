#pragma once

/* The extractor reads one source's log and writes its changes to the ring. extractor.c describes its states. */

#include "config/config.h"

typedef struct Extractor Extractor;

typedef struct ExtractorOptions {
        bool drain;
        bool alone; /* there is no node master to give the warnings of the check at start */
} ExtractorOptions;

/* Takes the extractor's lock. Borrows the configuration. */
int extractor_open(const Config *config, const ServerConfig *server, ExtractorOptions options, Extractor **ret,
                   Error *error);
Extractor *extractor_free(Extractor *e);
DEFINE_CLEANUP(Extractor *, extractor_free)

/* Works for up to a second. Returns 1 once a --drain run is complete, else 0. After an error, the caller may only call
 * extractor_finish(). */
int extractor_step(Extractor *e, Error *error);
/* Switches to a reloaded configuration. The caller may free the old one afterwards. */
int extractor_reconfigure(Extractor *e, const Config *config, const ServerConfig *server, Error *error);

/* Syncs all whole transactions, and records in the status file that the extractor has stopped, or that it has failed if
 * FAILURE is not NULL. */
int extractor_finish(Extractor *e, const Error *failure, Error *error);
