#pragma once

/* How a row at a destination can differ from the source. */
typedef enum DifferenceKind {
        DIFFERENCE_MISSING,   /* only the source has the key */
        DIFFERENCE_SURPLUS,   /* only the destination has it, or has it more than once */
        DIFFERENCE_DIFFERING, /* both have it, with other values */
        N_DIFFERENCE_KINDS,
} DifferenceKind;
