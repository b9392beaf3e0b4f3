#pragma once

/* The receiver, which is the other end of an hde:// destination. */

#include "config/config.h"

/* Serves senders until it is told to stop, and then returns 0. A reload replaces *config. */
int receiver_run(Config **config, Error *error);

/* Checks that a receiver could load the certificates that CONFIG names. CONFIG must have `receive`. */
int receiver_check_files(const Config *config, Error *error);
/* For hdectl check at either end: adds what is wrong with the certificates, and with a receiver's destinations. */
int receiver_check(const Config *config, ErrorList *problems);
