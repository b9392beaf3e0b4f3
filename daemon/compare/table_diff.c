/* Rows with equal hashes cancel out, so whatever group of rows has the same sum of hashes on both sides can be set
 * aside. Three steps narrow the search in that way:
 *
 * 1. If both databases hash alike and no filter applies, they sum their rows by range themselves.
 * 2. The rows of the other ranges are fetched, and summed here in many more buckets. Here a value counts by what it
 *    stands for, so that another type or encoding at the destination makes no difference.
 *    Meanwhile the rows that have no equal yet are kept in memory. If they all fit, they are the differences.
 * 3. Otherwise they are fetched again, and those in buckets that still differ are spilled, which pairs them by key.
 *
 * Each comparison draws its own seed, so that no two rows can be mistaken for each other twice. */

#include "compare/table_diff.h"

#include "base/clock.h"
#include "base/strv.h"
#include "base/wait.h"
#include "change/value_equivalence.h"
#include "compare/unmatched.h"

#define ROWS_PER_RANGE 256
#define RANGES_MIN 64
#define ROWS_PER_BUCKET 16
#define BUCKETS_MIN 4096
#define BUCKETS_MAX (1U << 20)
/* Up to this many rows are spilled without step 2. */
#define FEW_ROWS 100000
#define ROWS_PER_TICK 1024

typedef struct Search {
        TableDiff *c;
        uint64_t seed;
        Table *sent; /* the source's table with only the columns that are sent; NULL if a filter needs the others */
        Value *row;
        Buffer text;

        HashRanges ranges;
        uint8_t *wanted;   /* NULL unless step 1 was taken */
        uint64_t n_wanted; /* how many rows will be fetched, or an estimate */

        uint64_t *buckets; /* the source's sums less the destination's; NULL unless step 2 was taken */
        size_t n_buckets;
        Unmatched *unmatched; /* during step 2, for as long as it has room */
} Search;

static void search_done(Search *s) {
        table_free(s->sent);
        free(s->row);
        buffer_done(&s->text);
        free(s->wanted);
        free(s->buckets);
        unmatched_free(s->unmatched);
}

void table_diff_done(TableDiff *c) {
        c->spill = spill_free(c->spill);
        c->equivalence = mfree(c->equivalence);
        c->with_derived = mapping_free(c->with_derived);
}

static size_t power_of_two(uint64_t wish, size_t least, size_t most) {
        size_t n = least;

        while (n < wish && n < most)
                n *= 2;
        return n;
}

Table *table_diff_sent_columns(const Mapping *mapping) {
        const Table *source = mapping->source;
        Table *sent = table_new(source->id, source->dialect, source->schema, source->name);

        FOREACH_ARRAY(from, mapping->from, mapping->n_from)
                table_add_column(sent, &source->columns[*from]);
        return sent;
}

/* Step 1. */
static int sum_ranges(Search *s, Error *error) {
        TableDiff *c = s->c;
        size_t n = power_of_two(c->n_estimated / ROWS_PER_RANGE, RANGES_MIN, RANGES_MAX);
        _cleanup_free_ RangeSum *ours = xnew0(RangeSum, n), *theirs = xnew0(RangeSum, n);
        int r;

        s->ranges = (HashRanges){s->seed, n};
        r = c->sink->ops->scan->sum_begin(c->sink, c->table, c->range, &s->ranges, error);
        if (r >= 0)
                r = c->source->ops->snapshot->sum(c->source, s->sent, c->range, &s->ranges, ours, error);
        if (r >= 0)
                r = c->sink->ops->scan->sum_end(c->sink, theirs, n, error);
        if (r < 0)
                return r;

        s->ranges.wanted = s->wanted = xnew0(uint8_t, n / 8);
        s->n_wanted = 0;
        for (size_t i = 0; i < n; i++) {
                c->n_rows += ours[i].n_rows;
                if (ours[i].n_rows == theirs[i].n_rows && ours[i].sum == theirs[i].sum)
                        continue;
                s->wanted[i / 8] |= (uint8_t) (1U << (i % 8));
                s->n_wanted += ours[i].n_rows + theirs[i].n_rows;
        }
        return 0;
}

static XXH128_hash_t hash_row(Search *s, const Value *row, bool only_key) {
        const Mapping *mapping = s->c->mapping;

        buffer_reset(&s->text);
        for (size_t i = 0; i < mapping->n_from; i++)
                if (!only_key || mapping->table->columns[i].key > 0)
                        equivalence_put(s->c->equivalence[i], &row[i], &s->text);
        return XXH3_128bits_withSeed(buffer_string(&s->text), s->text.size, s->seed);
}

static int take_row(Search *s, Side side, const Value *row, Error *error) {
        XXH128_hash_t hash = hash_row(s, row, false);
        uint64_t *bucket = s->buckets ? &s->buckets[hash.high64 & (s->n_buckets - 1)] : NULL;
        TableDiff *c = s->c;

        if (bucket && !c->spill)
                *bucket += side == SIDE_SOURCE ? hash.low64 : -hash.low64;
        if (s->unmatched && !c->spill && !unmatched_add(s->unmatched, side, hash, row))
                s->unmatched = unmatched_free(s->unmatched);
        if (!c->spill || (bucket && *bucket == 0))
                return 0;
        return spill_add(c->spill, side, c->mapping->table->n_keys > 0 ? hash_row(s, row, true) : hash, hash.low64, row,
                         error);
}

/* Reads the source's next row, as the destination should have it. *ret is NULL for a row that the filter excludes. */
static int next_of_source(Search *s, const Value **ret, Error *error) {
        Mapping *mapping = s->c->mapping;
        Change change = {.op = OP_READ, .table = mapping->source}, mapped = {};
        int r;

        r = s->c->source->ops->snapshot->scan_next(s->c->source, &change.after, error);
        if (r <= 0)
                return r;

        if (s->sent) {
                memcpy(s->row, change.after, mapping->n_from * sizeof *s->row);
                s->row[mapping->n_from] = mapping->origin;
                *ret = s->row;
                return 1;
        }

        r = mapping_apply(mapping, &change, &mapped, error);
        *ret = mapped.after;
        return r < 0 ? r : 1;
}

/* Step 2, or with a spill step 3. The sides take turns, so that both databases work at once. */
static int fetch_both_sides(Search *s, Error *error) {
        const HashRanges *only = s->wanted ? &s->ranges : NULL;
        bool more[N_SIDES] = {true, true};
        uint64_t n_read = 0, n_sent = 0;
        TableDiff *c = s->c;
        int r;

        r = c->sink->ops->scan->begin(c->sink, c->table, c->range, only, c->equivalence, error);
        if (r >= 0)
                r = c->source->ops->snapshot->scan(c->source, s->sent ? s->sent : c->mapping->source, c->range, only,
                                                   error);

        for (uint64_t turn = 1; r >= 0 && (more[SIDE_SOURCE] || more[SIDE_DESTINATION]); turn++) {
                Side side = more[turn % N_SIDES] ? turn % N_SIDES : (turn + 1) % N_SIDES;
                const Value *row = NULL;

                r = side == SIDE_SOURCE ? next_of_source(s, &row, error)
                                        : c->sink->ops->scan->next(c->sink, &row, error);
                more[side] = r > 0;
                if (r <= 0)
                        continue;

                c->n_fetched++;
                n_read += side == SIDE_SOURCE;
                n_sent += side == SIDE_SOURCE && row;
                r = row ? take_row(s, side, row, error) : 0;
                if (r >= 0 && turn % ROWS_PER_TICK == 0)
                        r = wait_check();
                if (r >= 0 && turn % ROWS_PER_TICK == 0 && c->tick)
                        r = c->tick(c->userdata, MIN(n_read, c->n_estimated), error);
        }
        if (!only)
                c->n_rows = n_sent;
        return r;
}

static int spill_unmatched(Search *s, Error *error) {
        const Value *row;
        Side side;
        int r = 0;

        while (r >= 0 && (row = unmatched_next(s->unmatched, &side)))
                r = take_row(s, side, row, error);
        s->unmatched = unmatched_free(s->unmatched);
        return r;
}

static bool buckets_differ(const Search *s) {
        FOREACH_ARRAY(bucket, s->buckets, s->n_buckets)
                if (*bucket != 0)
                        return true;
        return false;
}

static int find_differences(TableDiff *c, Error *error) {
        _cleanup_(search_done) Search s = {.c = c, .n_wanted = c->n_estimated};
        const Mapping *mapping = c->mapping;
        sd_id128_t random;
        int r;

        s.seed = sd_id128_randomize(&random) >= 0 ? random.qwords[0] : wall_usec();
        s.sent = mapping->filter ? NULL : table_diff_sent_columns(mapping);
        s.row = xnew0(Value, mapping->n_from + 1);
        c->equivalence = xnew0(Equivalence, mapping->table->n_columns + 1);

        if (s.sent && !isempty(c->sink->hash_kind.s) && streq(c->sink->hash_kind.s, c->source->hash_kind.s)) {
                r = sum_ranges(&s, error);
                if (r < 0 || s.n_wanted == 0)
                        return r;
        }

        if (!s.wanted || s.n_wanted > FEW_ROWS) {
                s.n_buckets = power_of_two(s.n_wanted / ROWS_PER_BUCKET, BUCKETS_MIN, BUCKETS_MAX);
                s.buckets = xnew0(uint64_t, s.n_buckets);
                s.unmatched = unmatched_new(mapping->table->n_columns);
                r = fetch_both_sides(&s, error);
                if (r < 0 || !buckets_differ(&s))
                        return r;
        }

        r = spill_new(mapping->table->n_columns, &c->spill, error);
        if (r >= 0)
                r = s.unmatched ? spill_unmatched(&s, error) : fetch_both_sides(&s, error);
        return r < 0 ? r : spill_settle(c->spill, c->counts, error);
}

int table_diff_run(TableDiff *c, Error *error) {
        SinkTable *plain = c->table;
        Filter *filter = c->mapping->filter;
        int r;

        if (!plain->has_derived || c->ignores_derived)
                return find_differences(c, error);

        c->mapping = c->with_derived = mapping_with_derived(c->mapping);
        r = c->sink->ops->open_table(c->sink, &c->mapping->spec, OPEN_EXISTING, &c->table, error);
        if (r < 0)
                return r;

        c->mapping->filter = filter;
        r = find_differences(c, error);
        c->mapping->filter = NULL;
        c->sink->ops->close_table(c->sink, c->table);
        c->table = plain;
        return r;
}

int table_diff_add(TableDiff *whole, TableDiff *range, Error *error) {
        uint64_t n_differences = 0;

        whole->n_rows += range->n_rows;
        whole->n_fetched += range->n_fetched;
        for (int kind = 0; kind < N_DIFFERENCE_KINDS; kind++) {
                whole->counts[kind] += range->counts[kind];
                n_differences += range->counts[kind];
        }
        if (n_differences == 0)
                return 0;
        if (whole->spill)
                return spill_merge(whole->spill, range->spill, error);

        whole->spill = TAKE_PTR(range->spill);
        whole->with_derived = TAKE_PTR(range->with_derived);
        whole->equivalence = TAKE_PTR(range->equivalence);
        return 0;
}
