/* What the catalogue shows of changes that the log does not: rewrites, and partitions that come and go with rows.
 *
 * A table's evidence is a list of numbers, six for each of its columns and for each table in its tree:
 *
 *   0, attnum, xmin of its pg_attribute row, OID of its default, flags, 0
 *   1, OID, relfilenode, xmin of its pg_inherits row, whether it joined the tree without rows, OID of its TOAST table
 */

#include "source/postgresql/driver.h"

enum {
        KIND_OF_COLUMN,
        KIND_OF_MEMBER
};

#define HAS_MISSING 1  /* old rows take their value from the catalogue; any rewrite clears that */
#define CHANGED_LAST 2 /* in the transaction that last changed the table, and after it, as VACUUM FULL does */

typedef struct Fact {
        uint64_t kind, id, version, detail, flags, toast;
} Fact;

/* ATTACH PARTITION writes every column's row again, which PARTITION OF does not. pg_relation_size() takes a lock, so
 * it is asked only of what may still be empty. */
const char pg_evidence_query[] =
        "SELECT c.oid, concat_ws(' ',"
        " (SELECT string_agg(concat_ws(' ', 0, attnum, a.xmin, coalesce(d.oid, 0), atthasmissing::int"
        "   + 2 * (a.xmin = c.xmin AND a.cmin::text::bigint > c.cmin::text::bigint)::int, 0), ' ' ORDER BY attnum)"
        "  FROM pg_attribute a LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum"
        "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),"
        " (SELECT string_agg(concat_ws(' ', 1, m.oid, m.relfilenode, coalesce(i.xmin::text, '0'), CASE"
        "   WHEN m.oid = c.oid OR EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s USING (attrelid)"
        "    WHERE attrelid = m.oid AND s.attnum = -1 AND a.attnum > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin) THEN 1"
        "   WHEN m.relkind <> 'r' OR m.relpages > 0 THEN 0 ELSE (pg_relation_size(m.oid) IS NOT DISTINCT FROM 0)::int END,"
        "   m.reltoastrelid), ' ' ORDER BY m.oid)"
        "  FROM pg_class m LEFT JOIN pg_inherits i ON inhrelid = m.oid AND m.oid <> c.oid"
        "  WHERE m.oid = ANY (CASE WHEN c.relkind = 'r' THEN ARRAY[c.oid] ELSE ARRAY" PG_TREE(
                "c.oid") " END)))"
                         " FROM pg_class c WHERE c.oid = ANY ($1::oid[]) ORDER BY c.oid";

typedef struct Facts {
        Fact *all;
        size_t n;
        Map by_id;
} Facts;

static void facts_done(Facts *f) {
        free(f->all);
        map_done(&f->by_id);
}

static void facts_parse(Facts *f, const char *text) {
        for (char *at = (char *) text; *at;) {
                Fact *fact = ARRAY_ADD(f->all, f->n);
                uint64_t *const fields[] = {&fact->kind,   &fact->id,    &fact->version,
                                            &fact->detail, &fact->flags, &fact->toast};
                const char *start = at;

                FOREACH_ARRAY(field, fields, ELEMENTSOF(fields))
                        **field = strtoull(at, &at, 10);
                if (at == start)
                        break;
        }
        FOREACH_ARRAY(fact, f->all, f->n)
                map_put(&f->by_id, 2 * fact->id + fact->kind, fact);
}

static const Fact *facts_find(const Facts *f, const Fact *like) {
        return map_get(&f->by_id, 2 * like->id + like->kind);
}

/* Given that the table's storage was replaced: whether that may have given this column other values, or has
 * cleared what a new column's old rows got. ALTERED says that ALTER TABLE may have replaced it. */
static bool may_be_rewritten(const Fact *before, const Fact *now, bool altered) {
        if (now->flags & HAS_MISSING)
                return false;
        if (!before)
                return true;
        if (!altered || before->version == now->version)
                return false;
        return !((before->flags & HAS_MISSING) && (now->flags & CHANGED_LAST) && before->detail == now->detail);
}

const char *pg_judge_evidence(const char *before_text, const char *now_text) {
        _cleanup_(facts_done) Facts before = {}, now = {};
        bool replaced = false, altered = false;

        facts_parse(&before, before_text);
        facts_parse(&now, now_text);

        FOREACH_ARRAY(fact, before.all, before.n)
                if (fact->kind == KIND_OF_MEMBER && !facts_find(&now, fact))
                        return "a partition was detached or dropped";

        FOREACH_ARRAY(fact, now.all, now.n) {
                const Fact *old = facts_find(&before, fact);

                if (fact->kind == KIND_OF_COLUMN)
                        continue;
                if (old ? old->detail != fact->detail : !fact->flags)
                        return "a partition was attached";
                if (!old || old->version == fact->version)
                        continue;

                /* TRUNCATE, VACUUM FULL and CLUSTER keep the TOAST table's OID. ALTER TABLE makes a new one. */
                replaced = true;
                altered = altered || fact->toast == 0 || fact->toast != old->toast;
        }

        FOREACH_ARRAY(fact, now.all, now.n)
                if (replaced && fact->kind == KIND_OF_COLUMN &&
                    may_be_rewritten(facts_find(&before, fact), fact, altered))
                        return "it was rewritten";
        return NULL;
}
