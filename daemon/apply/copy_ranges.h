#pragma once

/* The progress of a table that is copied or repaired in ranges. It is a part of the table's checkpoint.
 *
 * The values of one column cut the table into ranges. Each range is read from a snapshot of its own, and gets the
 * changes that follow that snapshot. A range that is pending gets no changes, since its snapshot will have them.
 *
 * An archive and the readers of a change log need every change, and not only the outcome. Such a table gets all changes
 * in all of its ranges, and each range then adds the rows that are missing. No job could do that, because it would
 * write the same rows as the stream. */

#include "change/difference.h"
#include "change/key_range.h"
#include "change/position.h"

typedef struct CopyRange {
        char *low;          /* NULL for the first range; a range ends where the next begins */
        Position copied;    /* its snapshot; 0 while it is pending */
        bool is_empty;      /* the destination has no rows in it, so it can be loaded without a comparison */
        bool in_foreground; /* a job has failed on one of its rows, so the sender has to copy it itself */
        bool is_landing;    /* it is getting the changes that came while a job copied it; never stored */
} CopyRange;

typedef struct CopyRanges {
        uint32_t column_id; /* 0 if there is only one range */
        CopyRange *ranges;
        size_t n_ranges;

        bool may_replace;      /* if the copy has to start over, it may empty the table */
        bool lacks_key;        /* the table was created without its key, which is quicker to build after the rows */
        bool had_rows;         /* the destination had rows of it, so the differences are reported */
        bool has_other_unique; /* rows of different ranges can collide at the destination */
        bool gets_all_changes; /* pending ranges get changes too, and the sender copies all ranges itself */
        bool merges;           /* differing rows are written even if the table is insertonly */
        /* Rows may reach the destination before the checkpoint says so. Once it is loaded, no range counts as empty. */
        bool rows_come_first;
        bool is_complete; /* all ranges have been copied, and that has been reported */

        uint64_t n_estimated, n_rows_done;
        uint64_t n_differences[N_DIFFERENCE_KINDS];
} CopyRanges;

/* BOUNDS ascend, and may be NULL. */
CopyRanges *copy_ranges_new(uint32_t column_id, char *const *bounds, bool is_empty);
CopyRanges *copy_ranges_free(CopyRanges *c);

void copy_ranges_encode(const CopyRanges *c, Buffer *out);
/* Marks the cursor bad if the input is malformed. */
CopyRanges *copy_ranges_decode(Cursor *in);

/* The range of a row whose value in COLUMN is VALUE. */
CopyRange *copy_ranges_find(const CopyRanges *c, const Column *column, const Value *value);
/* Fills RET with the limits of the range INDEX in TABLE, and returns it. Returns NULL if that range is the whole table.
 */
const KeyRange *copy_ranges_limits(const CopyRanges *c, size_t index, const Table *table, KeyRange *ret);

size_t copy_ranges_count_pending(const CopyRanges *c);
/* The latest snapshot that a range has, or 0. */
Position copy_ranges_newest(const CopyRanges *c);
/* Whether ranges of different ages could break a constraint at the destination. */
static inline bool copy_ranges_may_collide(const CopyRanges *c) {
        return c->has_other_unique && c->n_ranges > 1;
}

/* Notes that RANGE has been copied from SNAPSHOT. */
void copy_ranges_finish(CopyRanges *c, CopyRange *range, Position snapshot, uint64_t n_rows,
                        const uint64_t n_differences[N_DIFFERENCE_KINDS]);
/* Makes RANGE pending again, so that it is compared with a later snapshot. */
void copy_ranges_redo(CopyRanges *c, CopyRange *range);
/* Replaces all ranges by one that is pending. */
void copy_ranges_merge(CopyRanges *c);
