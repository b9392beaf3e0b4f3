#pragma once

#include "change/range_hash.h"
#include "change/row.h"

/* Adds bytes that are the same for two values exactly if they are alike, and that show where they end. */
void equivalence_put(Equivalence equivalence, const Value *value, Buffer *out);
bool equivalence_holds(Equivalence equivalence, const Value *a, const Value *b);
