#pragma once

/* Advances a destination's sequences to the source's values, for a cut-over. */

#include "config/config.h"

typedef enum SequenceResult {
        SEQUENCE_SET,
        SEQUENCE_LEFT, /* the sequence did not need to be set */
        SEQUENCE_FAILED,
        SEQUENCE_OTHERS, /* one line for all sequences that no replicated table uses */
        N_SEQUENCE_RESULTS,
} SequenceResult;

/* Is called for each sequence, with one line of text. */
typedef void (*SequenceReporter)(SequenceResult result, const char *text, void *userdata);

/* Advances each sequence MARGIN steps further than needed. A failure of one sequence is only reported, unless it would
 * affect the others too. */
int sequences_advance(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                      uint64_t margin, SequenceReporter report, void *userdata, Error *error);
