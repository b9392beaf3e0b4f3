#pragma once

/* Status for people: a tree of nodes, servers and destinations, and below it whatever needs attention. */

#include <stdio.h>

#include "status/json.h"

void status_table_print(json_object *status, FILE *out);
