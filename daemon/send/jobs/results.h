#pragma once

/* Enters the outcome of the jobs' tasks in the checkpoints. */

#include "send/jobs/state.h"

/* Removes the tasks that have ended, except the ranges that are ready to land. */
int results_collect(Background *b, Error *error);
/* Gives the ranges that have ended the changes since their snapshots, and commits that. */
int results_land(Background *b, Error *error);
