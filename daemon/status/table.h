#pragma once

/* Status for people: a tree of nodes, servers and destinations, and below it whatever needs attention. */

#include "status/json.h"

/* Appends the table, formatted for standard output. WITH_RATES adds a column for the rates from rates_add(). */
void status_table_put(Buffer *b, json_object *status, bool with_rates);
