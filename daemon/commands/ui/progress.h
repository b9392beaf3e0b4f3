#pragma once

/* Shows a person at a terminal how far the senders are, from the status files. */

#include "config/config.h"

typedef struct CopyProgress CopyProgress;

/* Until it is freed, every wait draws the progress of what TARGET covers of SERVER. NULL where no bar is wanted. */
CopyProgress *copy_progress_new(const Config *config, const ServerConfig *server, const Target *target);
CopyProgress *copy_progress_free(CopyProgress *f);
DEFINE_CLEANUP(CopyProgress *, copy_progress_free)
