#pragma once

/* Puts the result of a waiter's last poll into words. Call these only while something lags. */

#include "wait/waiter.h"

/* The worker that is being waited for: "extractor of shop" or "sender shop:replica". */
char *lag_describe_worker(const Waiter *w);
/* Whether that worker has stopped on an error that needs the operator. */
bool lag_worker_has_failed(const Waiter *w);
/* Fills ERROR with the error that this worker has stopped on, and returns the worker's exit status. */
int lag_explain_failure(const Waiter *w, Error *error);
/* If this worker is making no progress, fills WARNING with the reason. Returns an exit status if the node master has
 * failed for good, so that waiting is of no use, and else 0. */
int lag_explain_stall(const Waiter *w, Error *warning);
