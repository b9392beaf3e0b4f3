#pragma once

/* Gives the jobs their tasks, and replaces the snapshot that they read from. */

#include "send/jobs/state.h"

/* Asks for a snapshot if ranges need one, queues them once it is there, and starts jobs. */
int schedule_tasks(Background *b, Error *error);
/* Takes ownership of TAKEN, and queues the ranges that can be read from it. */
int schedule_from_snapshot(Background *b, TakenSnapshot *taken, Error *error);
/* Queues a task that concerns the whole table. */
int schedule_table_task(Background *b, CopyTaskKind kind, const TableCheckpoint *entry, Error *error);
