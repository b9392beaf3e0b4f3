#pragma once

/* The method calls that hdectl makes over the bus. Each function waits until the call has finished, logs any error, and
 * returns the exit status. */

#include "config/config.h"

int bus_call_master(const Config *config, const char *method);
/* A TARGET of NULL stands for all. */
int bus_call_master_for(const Config *config, const char *method, const char *target);
int bus_call_node(const Config *config, const NodeConfig *node, const char *method);
