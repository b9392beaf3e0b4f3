/* Columns keep their order, ids only grow, and a column that is in both definitions existed all along. That usually
 * leaves one possible match. Names prove nothing, since a column may have had any name for a while. They are used
 * only to choose among columns that have been dropped since, where a wrong guess does no harm to the remaining ones. */

#include "source/postgresql/column_match.h"

#include "base/strv.h"

#define IMPOSSIBLE INT16_MIN

typedef struct Candidate {
        uint32_t id;
        const Column *before, *after; /* both NULL for one that came and went in between */
} Candidate;

typedef struct ColumnMatch {
        const Table *logged;
        Candidate *candidates; /* by ascending id */
        size_t n_candidates;
        bool names_count;
        int16_t *best; /* the highest score for the columns from i on and the candidates from j on */
} ColumnMatch;

static void column_match_done(ColumnMatch *p) {
        free(p->candidates);
        free(p->best);
}

static int16_t *best_score(const ColumnMatch *p, size_t i, size_t j) {
        return &p->best[i * (p->n_candidates + 1) + j];
}

static bool could_be(const Column *logged, const Column *known) {
        /* A type that has been dropped since comes as KIND_OTHER. Text changes its kind without a rewrite. */
        bool text = (logged->kind == KIND_TEXT || logged->kind == KIND_PADDED_TEXT) && known &&
                    (known->kind == KIND_TEXT || known->kind == KIND_PADDED_TEXT);

        return known && (logged->kind == known->kind || logged->kind == KIND_OTHER || text ||
                         column_gains_amounts(known, logged));
}

static bool has_name(const Candidate *c, const char *name) {
        return (c->before && streq(c->before->name, name)) || (c->after && streq(c->after->name, name));
}

static int score_if_taken(const ColumnMatch *p, size_t i, size_t j) {
        const Column *logged = &p->logged->columns[i];
        const Candidate *c = &p->candidates[j];
        int rest = *best_score(p, i + 1, j + 1);

        if (rest == IMPOSSIBLE || (c->after && !could_be(logged, c->before) && !could_be(logged, c->after)))
                return IMPOSSIBLE;
        return rest + (p->names_count && has_name(c, logged->name));
}

static int score_if_skipped(const ColumnMatch *p, size_t i, size_t j) {
        const Candidate *c = &p->candidates[j];

        /* A column that is in AFTER can be absent only before it was added, and then all columns with higher ids are
         * absent too. */
        if (c->after && (c->before || i < p->logged->n_columns))
                return IMPOSSIBLE;
        return *best_score(p, i, j + 1);
}

static void compute_scores(ColumnMatch *p) {
        size_t n = p->logged->n_columns;

        free(p->best);
        p->best = xnew0(int16_t, (n + 1) * (p->n_candidates + 1));
        for (size_t i = n + 1; i-- > 0;) {
                *best_score(p, i, p->n_candidates) = i == n ? 0 : IMPOSSIBLE;
                for (size_t j = p->n_candidates; j-- > 0;) {
                        int skipped = score_if_skipped(p, i, j), taken = i < n ? score_if_taken(p, i, j) : IMPOSSIBLE;

                        *best_score(p, i, j) = (int16_t) MAX(skipped, taken);
                }
        }
}

/* The best answer with the lowest ids, or that with the highest. */
static void read_answer(const ColumnMatch *p, bool lowest, const Candidate **ret) {
        for (size_t i = 0, j = 0; i < p->logged->n_columns; j++)
                if (lowest ? score_if_taken(p, i, j) == *best_score(p, i, j)
                           : score_if_skipped(p, i, j) != *best_score(p, i, j))
                        ret[i++] = &p->candidates[j];
}

/* A partition's columns may stand in any order, so only their names can tell. */
static bool resolve_by_name(const ColumnMatch *p, uint32_t *ret) {
        size_t n_staying = 0;
        bool any_gone = false, any_new = false;

        FOREACH_ARRAY(c, p->candidates, p->n_candidates) {
                any_gone = any_gone || !c->after;
                any_new = any_new || (!c->before && c->after);
        }

        for (size_t i = 0; i < p->logged->n_columns; i++) {
                const char *name = p->logged->columns[i].name;

                ret[i] = 0;
                FOREACH_ARRAY(c, p->candidates, p->n_candidates) {
                        if (!has_name(c, name))
                                continue;
                        /* What looks like a new column may be one that is gone, and the other way round. */
                        if (ret[i] > 0 || (!c->before && any_gone) || (!c->after && any_new))
                                return false;
                        ret[i] = c->id;
                        n_staying += c->before && c->after;
                }
                for (size_t k = 0; k < i; k++)
                        if (ret[k] == ret[i])
                                return false;
                if (ret[i] == 0)
                        return false;
        }

        FOREACH_ARRAY(c, p->candidates, p->n_candidates)
                n_staying -= c->before && c->after;
        return n_staying == 0;
}

bool column_match(const Table *logged, const Table *before, const Table *after, uint32_t *ret) {
        _cleanup_free_ const Candidate **low = xnew0(const Candidate *, logged->n_columns),
                                       **high = xnew0(const Candidate *, logged->n_columns);
        _cleanup_(column_match_done) ColumnMatch p = {.logged = logged};
        uint32_t last_id = MAX(before->last_id, after->last_id);

        p.candidates = xnew0(Candidate, last_id);
        for (uint32_t id = 1; id <= last_id; id++) {
                Candidate c = {id, table_column_by_id(before, id), table_column_by_id(after, id)};

                if (c.before || (id > before->last_id && !table_derived_by_id(after, id)))
                        p.candidates[p.n_candidates++] = c;
        }
        if (after->partitioned)
                return resolve_by_name(&p, ret);

        compute_scores(&p);
        if (*best_score(&p, 0, 0) == IMPOSSIBLE)
                return false;
        read_answer(&p, true, low);
        read_answer(&p, false, high);

        for (size_t i = 0; i < logged->n_columns; i++)
                if (low[i] != high[i] && (low[i]->after || high[i]->after))
                        return false;

        p.names_count = true;
        compute_scores(&p);
        read_answer(&p, true, low);
        for (size_t i = 0; i < logged->n_columns; i++)
                ret[i] = low[i]->id;
        return true;
}
