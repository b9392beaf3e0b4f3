#pragma once

/* Orders that hdectl passes on over the bus. Each waits until it is carried out, and returns the exit status, having
 * logged why. */

#include "config/config.h"

int bus_call_master(const Config *config, const char *method);
/* A TARGET of NULL stands for all. */
int bus_call_master_for(const Config *config, const char *method, const char *target);
int bus_call_node(const Config *config, const NodeConfig *node, const char *method);
