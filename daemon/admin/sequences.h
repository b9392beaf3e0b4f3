#pragma once

/* Brings a destination's sequences up to the source's, for a cut-over. */

#include "config/config.h"

typedef enum SequenceResult {
        SEQUENCE_SET,
        SEQUENCE_LEFT, /* there was no need */
        SEQUENCE_FAILED,
        SEQUENCE_OTHERS, /* one line for all that have nothing to do with the destination */
        N_SEQUENCE_RESULTS,
} SequenceResult;

/* Is told of each sequence in turn, in one line. */
typedef void (*SequenceReporter)(SequenceResult result, const char *text, void *userdata);

/* Each is moved MARGIN steps further than it has to be. Fails only if it cannot go on to the next. */
int sequences_advance(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                      uint64_t margin, SequenceReporter report, void *userdata, Error *error);
