#pragma once

/* For commands that need a server's workers to be stopped. Under systemd, the units are stopped and started without
 * changing any stop marker, so only what the operator has stopped stays stopped. */

#include "commands/command.h"

/* Stops the workers of SERVER, and runs WORK as the owner of the state folder. Afterwards, even if WORK failed, starts
 * all workers if their node is up, including those that had failed. Fails if workers run in the foreground. Logs any
 * error, and returns the exit status. */
int pause_workers(Command *c, const ServerConfig *server, int (*work)(void *userdata, Error *error), void *userdata);
/* Only starts the workers, for a command that finds its work already done by an earlier run. */
int resume_workers(Command *c, const ServerConfig *server);
