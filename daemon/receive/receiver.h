#pragma once

/* The far end of hde://. */

#include "config/config.h"

/* Serves senders until it is told to stop, and then returns 0. A reload replaces *config. */
int receiver_run(Config **config, Error *error);

/* Whether a receiver could take up the certificates that CONFIG, which has `receive`, names. */
int receiver_check_files(const Config *config, Error *error);
/* For hdectl check at either end: adds what is wrong with the certificates, and with a receiver's destinations. */
int receiver_check(const Config *config, ErrorList *problems);
