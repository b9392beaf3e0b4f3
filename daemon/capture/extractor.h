#pragma once

/* From a source's log into the ring. */

#include "config/config.h"

typedef struct Extractor Extractor;

typedef struct ExtractorOptions {
        bool drain;
        bool alone; /* no node master has given the warnings of the check at start */
} ExtractorOptions;

/* Takes the extractor's lock. Borrows the configuration. */
int extractor_open(const Config *config, const ServerConfig *server, ExtractorOptions options, Extractor **ret,
                   Error *error);
Extractor *extractor_free(Extractor *e);
DEFINE_CLEANUP(Extractor *, extractor_free)

/* Works for up to a second. Returns 1 once it has drained, else 0. After an error, only extractor_finish() is left. */
int extractor_step(Extractor *e, Error *error);
/* Goes on with a configuration that was loaded again; the old one may be freed after this. */
int extractor_reconfigure(Extractor *e, const Config *config, const ServerConfig *server, Error *error);

/* Syncs what is whole, and leaves in the status file that it has stopped, or, if FAILURE is not NULL, failed. */
int extractor_finish(Extractor *e, const Error *failure, Error *error);
