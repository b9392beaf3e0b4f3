/* What the catalogue shows of changes that the log does not: rewrites, partitions that come and go with rows, and times
 * in which a table was not published.
 *
 * A table's fingerprint is a list of numbers: six for each of its columns, each table in its tree, each entry by which
 * it is published, its key, and the condition by which an extension chooses its rows.
 *
 *   0, attnum, xmin of its pg_attribute row, OID of its default, flags, hash of its name, type and NOT NULL
 *   1, OID, relfilenode, xmin of its pg_inherits row, flags, OID of its TOAST table
 *   2, twice the entry's table plus whether it has updates, OID of the entry, xmin of the publication, whether the
 *      entry is a partition's, 0
 *   4, OID of the key's index, and for a FULL table the OID of its constraint and its relfilenode, 0, 0
 *   5, 0, hash of the condition, 0, 0, 0
 */

#include "base/strv.h"
#include "source/postgresql/driver.h"

typedef enum FactKind {
        KIND_OF_COLUMN,
        KIND_OF_MEMBER,
        KIND_OF_ENTRY,
        KIND_OF_LABEL, /* only release 0.1.0 has written these, and they are ignored */
        KIND_OF_KEY,
        KIND_OF_CONDITION,
        N_FACT_KINDS,
} FactKind;

#define HAS_MISSING 1  /* old rows take their value from the catalogue; any rewrite clears that */
#define CHANGED_LAST 2 /* in the transaction that last changed the table, and after it, as VACUUM FULL does */

/* A transaction that may still be open has altered or dropped the column. Its commit can be in the WAL already. */
#define BEING_ALTERED 4

/* The flags of a table in the tree. The rest of that number is its tablespace. */
#define JOINED_EMPTY 1
#define WAS_TRUNCATED 2 /* it is certain to have got its present storage by TRUNCATE */
#define WAS_REPACKED 4  /* one transaction has made its TOAST table, and another has swapped it in, as in pg_repack */
#define TABLESPACE_SHIFT 3

typedef struct Fact {
        uint64_t kind, id, version, detail, flags, extra;
} Fact;

/* ATTACH PARTITION writes every column's row again, which PARTITION OF does not. pg_relation_size() takes a lock, so
 * it is asked only of what may still be empty.
 *
 * Other than TRUNCATE, a command that replaces a table's storage builds a second table, whose row types take the next
 * OIDs, and needs several steps. So it was TRUNCATE if its transaction has used the next OID for more storage, or the
 * previous OID in the previous step. */
/* clang-format off */
const char pg_fingerprint_query[] =
        "SELECT c.oid, concat_ws(' ',"
        " (SELECT string_agg(concat_ws(' ', 0, attnum, a.xmin, coalesce(d.oid, 0), atthasmissing::int"
        "   + 2 * (a.xmin = c.xmin AND a.cmin::text::bigint > c.cmin::text::bigint)::int"
        "   + 4 * (age(a.xmax) <= (SELECT age(pg_snapshot_xmin(pg_current_snapshot())::xid)))::int,"
        "   hashtext(concat_ws(' ', attname, atttypid, atttypmod, attnotnull))::oid), ' ' ORDER BY attnum)"
        "  FROM pg_attribute a LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum"
        "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),"
        " (SELECT string_agg(concat_ws(' ', 1, m.oid, m.relfilenode, coalesce(i.xmin::text, '0'), CASE"
        "   WHEN m.oid = c.oid OR EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s USING (attrelid)"
        "    WHERE attrelid = m.oid AND s.attnum = -1 AND a.attnum > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin) THEN 1"
        "   WHEN m.relkind <> 'r' OR m.relpages > 0 THEN 0"
        "   ELSE (pg_relation_size(m.oid) IS NOT DISTINCT FROM 0)::int END + 8 * m.reltablespace::bigint + CASE"
        "   WHEN m.relfilenode <> m.oid AND m.reltoastrelid <> 0 THEN 4 * EXISTS (SELECT FROM pg_depend k"
        "    WHERE k.classid = 'pg_class'::regclass AND k.objid = m.reltoastrelid AND NOT k.xmin ="
        "    (SELECT xmin FROM pg_attribute WHERE attrelid = m.reltoastrelid AND attnum = -1))::int"
        "   WHEN m.relfilenode IN (0, m.oid) OR m.reltoastrelid <> 0 OR m.oid = c.oid AND $2 <> $3 THEN 0"
        "   ELSE 2 * EXISTS (SELECT FROM pg_class k WHERE k.reltablespace = m.reltablespace AND k.xmin = m.xmin"
        "    AND k.relfilenode = ANY (ARRAY[(m.relfilenode::bigint + 1) % 4294967296, m.relfilenode::bigint - 1]::oid[])"
        "    AND (k.relfilenode > m.relfilenode OR k.cmin::text::bigint + 1 = m.cmin::text::bigint))::int END,"
        "   m.reltoastrelid), ' ' ORDER BY m.oid)"
        "  FROM pg_class m LEFT JOIN pg_inherits i ON inhrelid = m.oid AND m.oid <> c.oid WHERE m.oid = ANY (t.oids)),"
        " (SELECT string_agg(concat_ws(' ', 2, 2 * coalesce(prrelid::bigint, 0) + pubupdate::int,"
        /* An entry counts as the one that it continues; see event_trigger.sql. */
        "   coalesce(nullif(split_part(split_part((SELECT description FROM pg_description JOIN pg_publication p"
        "    ON objoid = p.oid AND classoid = 'pg_publication'::regclass WHERE p.pubname = $2),"
        "    'Entry ' || r.oid || ' continues entry ', 2), E'\\n', 1), ''), r.oid::text, '0'),"
        "   b.xmin, coalesce(prrelid <> c.oid, false)::int, 0), ' ' ORDER BY r.oid)"
        "  FROM pg_publication b LEFT JOIN (SELECT * FROM pg_publication_rel WHERE prrelid = ANY (t.oids) OFFSET 0) r"
        "   ON prpubid = b.oid"
        "  WHERE pubname IN ($2, $3) AND (r.oid IS NOT NULL OR $2 = $3)),"
        " (SELECT concat_ws(' ', 4, indexrelid, coalesce(CASE WHEN c.relreplident = 'f' THEN"
        "   (SELECT min(oid) || ' ' || coalesce(pg_relation_filenode(indexrelid), 0) FROM pg_constraint"
        "    WHERE conrelid = c.oid AND contype = 'p') END, '0 0'), 0, 0) FROM pg_index"
        "  WHERE indrelid = c.oid AND (indisprimary OR indisreplident) ORDER BY indisprimary LIMIT 1))"
        " FROM pg_class c, LATERAL (SELECT CASE WHEN c.relkind = 'r' THEN ARRAY[c.oid]"
        "  ELSE ARRAY" PG_TREE("c.oid") " END AS oids OFFSET 0) t"
        " WHERE c.oid = ANY ($1::oid[]) ORDER BY c.oid";
/* clang-format on */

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
                                            &fact->detail, &fact->flags, &fact->extra};
                const char *start = at;

                FOREACH_ARRAY(field, fields, ELEMENTSOF(fields))
                        **field = strtoull(at, &at, 10);
                if (at == start)
                        break;
        }
        FOREACH_ARRAY(fact, f->all, f->n)
                map_put(&f->by_id, N_FACT_KINDS * fact->id + fact->kind, fact);
}

static const Fact *facts_find(const Facts *f, const Fact *like) {
        return map_get(&f->by_id, N_FACT_KINDS * like->id + like->kind);
}

static bool has_all_members(const Facts *f, const Facts *other) {
        FOREACH_ARRAY(fact, other->all, other->n)
                if (fact->kind == KIND_OF_MEMBER && !facts_find(f, fact))
                        return false;
        return true;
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
        return !((before->flags & HAS_MISSING) && (now->flags & CHANGED_LAST) && before->detail == now->detail &&
                 before->extra == now->extra);
}

static bool any_may_be_rewritten(const Facts *before, const Facts *now, bool altered) {
        FOREACH_ARRAY(fact, now->all, now->n)
                if (fact->kind == KIND_OF_COLUMN && may_be_rewritten(facts_find(before, fact), fact, altered))
                        return true;
        return false;
}

static bool was_rewritten(const Facts *before, const Facts *now) {
        bool replaced = false, altered = false, has_witness = false, has_storage = false;

        FOREACH_ARRAY(fact, now->all, now->n) {
                const Fact *old = facts_find(before, fact);

                if (fact->kind != KIND_OF_MEMBER || fact->version == 0)
                        continue;
                has_storage = true;
                has_witness = has_witness || old;
                if (!old || old->version == fact->version)
                        continue;

                /* TRUNCATE, VACUUM FULL and CLUSTER keep the TOAST table's OID. ALTER TABLE makes a new one. So does
                 * pg_repack, which may have followed an ALTER TABLE; only the columns can show that. */
                bool has_new_toast = old->extra != 0 && fact->extra != 0 && old->extra != fact->extra;
                if (has_new_toast && !(fact->flags & WAS_REPACKED))
                        return true;
                replaced = true;
                altered = altered || has_new_toast || fact->extra == 0 || old->extra == 0;
        }

        /* If all partitions are new, none of them can show whether the table was rewritten. */
        if (has_storage && !has_witness)
                replaced = altered = true;

        return replaced && any_may_be_rewritten(before, now, altered);
}

/* SET UNLOGGED and SET LOGGED leave only new storage behind, as VACUUM FULL does. was_rewritten() tells them apart if
 * there is a TOAST table. PostgreSQL refuses them for a table that has an entry of its own in a publication. */
static bool may_have_been_unlogged(const Facts *before, const Facts *now) {
        FOREACH_ARRAY(fact, now->all, now->n) {
                const Fact *old = facts_find(before, fact);

                if (fact->kind != KIND_OF_MEMBER || fact->version == 0 ||
                    fact->version == (old ? old->version : fact->id) ||
                    facts_find(now, &(Fact){KIND_OF_ENTRY, 2 * fact->id}) ||
                    facts_find(now, &(Fact){KIND_OF_ENTRY, 2 * fact->id + 1}))
                        continue;
                if (!old || old->extra != fact->extra)
                        return true;
                if (fact->extra == 0 && (!(fact->flags & WAS_TRUNCATED) ||
                                         old->flags >> TABLESPACE_SHIFT != fact->flags >> TABLESPACE_SHIFT))
                        return true;
        }
        return false;
}

static const char *find_copy_cause(const Facts *before, const Facts *now) {
        FOREACH_ARRAY(fact, now->all, now->n) {
                const Fact *old = facts_find(before, fact);

                if (fact->kind == KIND_OF_MEMBER && (old ? old->detail != fact->detail : !(fact->flags & JOINED_EMPTY)))
                        return "a partition was attached";
                if (fact->kind == KIND_OF_ENTRY &&
                    (old ? old->version != fact->version || old->detail != fact->detail : fact->flags))
                        return "it may not have been published for a while";
                if (fact->kind == KIND_OF_CONDITION && old && old->version != fact->version)
                        return "its extension counts other rows as its own";
        }
        return was_rewritten(before, now) ? "it was rewritten" : NULL;
}

static bool was_republished(const Facts *before, const Facts *now) {
        FOREACH_ARRAY(fact, now->all, now->n) {
                const Fact *old = facts_find(before, fact);

                if (fact->kind == KIND_OF_ENTRY &&
                    (!old || old->version != fact->version || old->detail != fact->detail))
                        return true;
        }
        return false;
}

static const Fact *find_key(const Facts *f) {
        FOREACH_ARRAY(fact, f->all, f->n)
                if (fact->kind == KIND_OF_KEY)
                        return fact;
        return NULL;
}

/* Two commands give a key another index while it stays in force. REINDEX CONCURRENTLY keeps the constraint, and
 * widening a column keeps the index's storage. */
static bool has_lost_key(const Facts *before, const Facts *now) {
        const Fact *old = find_key(before), *new = find_key(now);

        if (!old || !new)
                return old;
        return old->id != new->id && (old->version == 0 || old->version != new->version) &&
               (old->detail == 0 || old->detail != new->detail);
}

static bool is_being_altered(const Facts *f) {
        FOREACH_ARRAY(fact, f->all, f->n)
                if (fact->kind == KIND_OF_COLUMN && (fact->flags & BEING_ALTERED))
                        return true;
        return false;
}

bool pg_fingerprint_is_being_altered(const char *text) {
        _cleanup_(facts_done) Facts facts = {};

        facts_parse(&facts, text);
        return is_being_altered(&facts);
}

HiddenChanges pg_compare_fingerprints(const char *before_text, const char *now_text) {
        _cleanup_(facts_done) Facts before = {}, now = {};

        facts_parse(&before, before_text);
        facts_parse(&now, now_text);

        const char *cause = find_copy_cause(&before, &now);
        bool in_doubt = !cause && may_have_been_unlogged(&before, &now);
        return (HiddenChanges){
                .copy_cause = in_doubt ? "it or one of its partitions may have been unlogged for a while" : cause,
                .is_only_new_storage = in_doubt,
                .may_have_other_values =
                        was_rewritten(&before, &now) && any_may_be_rewritten(&before, &now, /* altered= */ true),
                .has_new_partitions = !has_all_members(&before, &now),
                .has_lost_partitions = !has_all_members(&now, &before),
                .has_lost_key = has_lost_key(&before, &now),
                .was_being_altered = is_being_altered(&before),
                .was_republished = was_republished(&before, &now),
        };
}

bool pg_fingerprint_has_partition(const char *text, uint64_t partition) {
        _cleanup_(facts_done) Facts facts = {};

        facts_parse(&facts, text);
        return facts_find(&facts, &(Fact){KIND_OF_MEMBER, partition});
}

void pg_fingerprint_add_condition(char **text, uint64_t hash) {
        string_replace(text, xasprintf("%s %d 0 %" PRIu64 " 0 0 0", *text, KIND_OF_CONDITION, hash));
}

bool pg_fingerprint_has_condition(const char *text) {
        _cleanup_(facts_done) Facts facts = {};

        facts_parse(&facts, text);
        return facts_find(&facts, &(Fact){KIND_OF_CONDITION});
}
