#pragma once

/* Applies the ring's schema events to the destination, in the batch that they come in. */

#include "send/session/session.h"

/* Returns the event's table as the prep file has it, for the sake of its rule. NULL if the destination does not get the
 * table. */
const PrepTable *schema_event_find_rule(const Session *s, const SchemaChange *schema);
int schema_event_apply(Session *s, const Event *event, Error *error);
