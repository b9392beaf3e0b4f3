#pragma once

#include "change/range_hash.h"
#include "change/row.h"

/* Appends a normalised form of VALUE to OUT. Two values have the same form exactly if they are equivalent. The form is
 * self-delimiting, so several can be concatenated. */
void equivalence_put(Equivalence equivalence, const Value *value, Buffer *out);
bool equivalence_holds(Equivalence equivalence, const Value *a, const Value *b);
