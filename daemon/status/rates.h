#pragma once

/* Computes rates from successive statuses. */

#include "status/json.h"

#define RATE_SAMPLES 5

typedef struct Rates {
        struct {
                json_object *status;
                uint64_t usec;
        } samples[RATE_SAMPLES]; /* the oldest first */
        size_t n_samples;
} Rates;

void rates_done(Rates *rates);

/* Adds the current time to STATUS, and to each worker and copy in it a rate over the last few statuses. A rate is null
 * until it is known. Keeps a reference to STATUS. */
void rates_add(Rates *rates, json_object *status);
