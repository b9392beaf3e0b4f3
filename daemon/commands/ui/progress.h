#pragma once

/* Shows a person at a terminal how far the senders are, from the status files. */

#include "config/config.h"

typedef struct CopyProgress CopyProgress;

/* Until it is freed, every wait draws the progress of what TARGET covers of SERVER. NULL where no bar is wanted. */
CopyProgress *copy_progress_new(const Config *config, const ServerConfig *server, const Target *target);
CopyProgress *copy_progress_free(CopyProgress *f);
DEFINE_CLEANUP(CopyProgress *, copy_progress_free)

/* Waits for the resync that was requested for the destination TARGET. Returns 1 once the copy is done, and 0 if no
 * sender is there to do it. If the sender stops on an error, fails with that, and gives its exit status. */
int copy_progress_follow_resync(const Config *config, const Target *target, int *ret_exit_status, Error *error);
