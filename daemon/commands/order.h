#pragma once

/* Orders that hdectl passes on over the bus. Each waits until it is carried out, and returns the exit status, having
 * logged why. */

#include "settings/config.h"

int order_master(const Config *config, const char *method);
/* A TARGET of NULL stands for all. */
int order_master_for(const Config *config, const char *method, const char *target);
int order_node(const Config *config, const NodeConfig *node, const char *method);
