#pragma once

/* Has systemd start and stop pooled senders. The bus is connected only while a job is under way, so it may restart. */

#include <poll.h>

#include "bus/jobs.h"

typedef struct SenderUnits SenderUnits;

/* NULL unless this process is run by systemd, on the configuration that the senders' units run on. */
SenderUnits *sender_units_new(const Config *config);
SenderUnits *sender_units_free(SenderUnits *u);

/* Whether a job is under way for this sender, or one to start it has ended so recently that it may yet connect. */
bool sender_unit_is_changing(const SenderUnits *u, unsigned number);
bool sender_unit_is_stopping(const SenderUnits *u, unsigned number);

/* KIND is JOB_START or JOB_STOP. Returns false, having done nothing, during the pause after a job that has failed. Only
 * the first failure in a row is logged. */
bool sender_unit_order(SenderUnits *u, const Config *config, const ServerConfig *server, unsigned number, JobKind kind);

/* What to wait for before the next sender_units_process(). */
struct pollfd sender_units_poll(const SenderUnits *u);
void sender_units_process(SenderUnits *u);
