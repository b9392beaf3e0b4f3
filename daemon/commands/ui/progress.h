#pragma once

/* Shows a person at a terminal how far the senders are, from the status files. */

#include "config/config.h"

typedef struct CopyProgress CopyProgress;

/* Until the result is freed, every wait draws a progress bar for the destinations of SERVER that TARGET covers. Returns
 * NULL if standard error is not a terminal that can show one. */
CopyProgress *copy_progress_new(const Config *config, const ServerConfig *server, const Target *target);
CopyProgress *copy_progress_free(CopyProgress *progress);
DEFINE_CLEANUP(CopyProgress *, copy_progress_free)
