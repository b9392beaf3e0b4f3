#include "apply/copy_ranges.h"

CopyRanges *copy_ranges_new(uint32_t column_id, char *const *bounds, bool is_empty) {
        CopyRanges *c = xnew0(CopyRanges, 1);

        *ARRAY_ADD(c->ranges, c->n_ranges) = (CopyRange){.is_empty = is_empty};
        for (; bounds && *bounds; bounds++)
                *ARRAY_ADD(c->ranges, c->n_ranges) = (CopyRange){xstrdup(*bounds), .is_empty = is_empty};
        c->column_id = c->n_ranges > 1 ? column_id : 0;
        return c;
}

CopyRanges *copy_ranges_free(CopyRanges *c) {
        if (!c)
                return NULL;
        FOREACH_ARRAY(range, c->ranges, c->n_ranges)
                free(range->low);
        free(c->ranges);
        return mfree(c);
}

/* The encoding is the members in their order, as varints and strings, with the ranges last and after their count. */
void copy_ranges_encode(const CopyRanges *c, Buffer *out) {
        const uint64_t numbers[] = {c->column_id,        c->may_replace,      c->lacks_key,  c->had_rows,
                                    c->has_other_unique, c->gets_all_changes, c->merges,     c->rows_come_first,
                                    c->is_complete,      c->n_estimated,      c->n_rows_done};

        FOREACH_ARRAY(number, numbers, ELEMENTSOF(numbers))
                buffer_put_varint(out, *number);
        FOREACH_ARRAY(n, c->n_differences, N_DIFFERENCE_KINDS)
                buffer_put_varint(out, *n);

        buffer_put_varint(out, c->n_ranges);
        FOREACH_ARRAY(range, c->ranges, c->n_ranges) {
                buffer_put_string(out, range->low);
                buffer_put_varint(out, range->copied);
                buffer_put_varint(out, range->is_empty);
                buffer_put_varint(out, range->in_foreground);
        }
}

CopyRanges *copy_ranges_decode(Cursor *in) {
        CopyRanges *c = xnew0(CopyRanges, 1);

        c->column_id = (uint32_t) cursor_varint(in);
        c->may_replace = cursor_varint(in);
        c->lacks_key = cursor_varint(in);
        c->had_rows = cursor_varint(in);
        c->has_other_unique = cursor_varint(in);
        c->gets_all_changes = cursor_varint(in);
        c->merges = cursor_varint(in);
        c->rows_come_first = cursor_varint(in);
        c->is_complete = cursor_varint(in);
        c->n_estimated = cursor_varint(in);
        c->n_rows_done = cursor_varint(in);
        FOREACH_ARRAY(n, c->n_differences, N_DIFFERENCE_KINDS)
                *n = cursor_varint(in);

        for (size_t n = cursor_count(in); n > 0 && !in->bad; n--) {
                CopyRange *range = ARRAY_ADD(c->ranges, c->n_ranges);

                range->low = cursor_string(in);
                range->copied = cursor_varint(in);
                range->is_empty = cursor_varint(in) && !c->rows_come_first;
                range->in_foreground = cursor_varint(in);
                in->bad |= !range->low != (c->n_ranges == 1);
        }
        in->bad |= c->n_ranges == 0 || (c->n_ranges > 1) != (c->column_id > 0);
        return c;
}

CopyRange *copy_ranges_find(const CopyRanges *c, const Column *column, const Value *value) {
        size_t first = 0, end = c->n_ranges;

        while (end - first > 1) {
                size_t middle = first + (end - first) / 2;

                if (key_range_compare(column, value, c->ranges[middle].low) < 0)
                        end = middle;
                else
                        first = middle;
        }
        return &c->ranges[first];
}

const KeyRange *copy_ranges_limits(const CopyRanges *c, size_t index, const Table *table, KeyRange *ret) {
        if (c->n_ranges == 1)
                return NULL;

        *ret = (KeyRange){table_column_by_id(table, c->column_id)->name, c->ranges[index].low,
                          index + 1 < c->n_ranges ? c->ranges[index + 1].low : NULL};
        return ret;
}

size_t copy_ranges_count_pending(const CopyRanges *c) {
        size_t n = 0;

        FOREACH_ARRAY(range, c->ranges, c->n_ranges)
                n += range->copied == 0;
        return n;
}

Position copy_ranges_newest(const CopyRanges *c) {
        Position newest = 0;

        FOREACH_ARRAY(range, c->ranges, c->n_ranges)
                newest = MAX(newest, range->copied);
        return newest;
}

void copy_ranges_finish(CopyRanges *c, CopyRange *range, Position snapshot, uint64_t n_rows,
                        const uint64_t n_differences[N_DIFFERENCE_KINDS]) {
        range->copied = snapshot;
        range->is_empty = range->in_foreground = false;
        c->n_rows_done += n_rows;
        for (size_t i = 0; i < N_DIFFERENCE_KINDS; i++)
                c->n_differences[i] += n_differences[i];
}

void copy_ranges_redo(CopyRanges *c, CopyRange *range) {
        range->copied = 0;
        range->is_empty = range->is_landing = false;
        c->n_rows_done = LESS_BY(c->n_rows_done, c->n_estimated / c->n_ranges);
}

void copy_ranges_merge(CopyRanges *c) {
        FOREACH_ARRAY(range, c->ranges, c->n_ranges)
                free(range->low);
        c->ranges[0] = (CopyRange){};
        c->n_ranges = 1;
        c->column_id = 0;
        c->n_rows_done = 0;
}
