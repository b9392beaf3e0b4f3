#pragma once

/* Has systemd start and stop pooled senders. The bus connection is open only while a job is pending, so a restart of
 * the bus does no harm. */

#include <poll.h>

#include "bus/jobs.h"

typedef struct SenderUnits SenderUnits;

/* Returns NULL unless systemd runs this process, with the same configuration file that the senders' units use. */
SenderUnits *sender_units_new(const Config *config);
SenderUnits *sender_units_free(SenderUnits *u);

/* Whether a job for this sender is pending, or the sender was started so recently that it may not have connected
 * yet. */
bool sender_unit_is_changing(const SenderUnits *u, unsigned number);
bool sender_unit_is_stopping(const SenderUnits *u, unsigned number);

/* Queues a job of KIND, which is JOB_START or JOB_STOP. During the pause after a failed job, does nothing and returns
 * false. Only the first of several consecutive failures is logged. */
bool sender_unit_order(SenderUnits *u, const Config *config, const ServerConfig *server, unsigned number, JobKind kind);

/* Returns the descriptor and events to poll for before the next sender_units_process(). */
struct pollfd sender_units_poll(const SenderUnits *u);
void sender_units_process(SenderUnits *u);
