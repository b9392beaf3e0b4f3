#pragma once

#include "base/error.h"

/* Fills ERROR for a system call on a destination's file that failed with R, as in "Cannot VERB PATH: reason". Gives
 * -ENOTCONN if the cause may pass by itself, as a full disk may. Anything else stops the sender. */
int sink_io_error(Error *error, int r, const char *verb, const char *path);
/* The same for FOLDER, the nearest existing folder above the destination's file PATH, if hde cannot write there. */
int sink_folder_error(Error *error, int r, const char *folder, const char *path);
