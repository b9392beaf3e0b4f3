#include "change/partition.h"

#include "base/map.h"
#include "base/strv.h"

/* PostgreSQL allows 32. */
#define KEY_COLUMNS_MAX 64

PartitionTree *partition_tree_free(PartitionTree *tree) {
        if (!tree)
                return NULL;

        FOREACH_ARRAY(p, tree->members, tree->n_members) {
                free(p->schema);
                free(p->name);
                strv_free(p->bound.low);
                strv_free(p->bound.high);
                strv_free(p->bound.values);
                free(p->key.columns);
                free(p->key.expression);
                free(p->key.comparison);
                free(p->order);
                free(p->new_name);
        }
        free(tree->members);
        free(tree->former);
        return mfree(tree);
}

PartitionTree *partition_tree_copy(const PartitionTree *tree) {
        _cleanup_(buffer_done) Buffer b = {};

        partition_tree_encode(tree, &b);
        Cursor c = cursor_of(b.data, b.size);
        return partition_tree_decode(&c);
}

const Partition *partition_tree_find(const PartitionTree *tree, uint64_t id) {
        for (size_t i = 0; tree && i < tree->n_members; i++)
                if (tree->members[i].id == id)
                        return &tree->members[i];
        return NULL;
}

const FormerPartition *partition_tree_find_former(const PartitionTree *tree, uint64_t id) {
        for (size_t i = tree ? tree->n_former : 0; i-- > 0;)
                if (tree->former[i].id == id)
                        return &tree->former[i];
        return NULL;
}

const Partition *partition_tree_default_of(const PartitionTree *tree, size_t parent) {
        FOREACH_ARRAY(p, tree->members, tree->n_members)
                if (p->bound.is_default && p->parent == parent)
                        return p;
        return NULL;
}

bool partition_keys_equal(const PartitionKey *a, const PartitionKey *b) {
        return a->method == b->method && a->n_columns == b->n_columns && streq_ptr(a->expression, b->expression) &&
               (a->n_columns == 0 || memcmp(a->columns, b->columns, a->n_columns * sizeof *a->columns) == 0);
}

static bool limits_equal(char *const *a, char *const *b) {
        size_t n = strv_length(a);

        if (n != strv_length(b))
                return false;
        for (size_t i = 0; i < n; i++)
                if (!streq(a[i], b[i]))
                        return false;
        return true;
}

static bool lists_equal(char *const *a, char *const *b) {
        if (limits_equal(a, b))
                return true;
        STRV_FOREACH(value, a)
                if (!strv_contains(b, *value))
                        return false;
        return strv_length(a) == strv_length(b);
}

bool partition_bounds_equal(const PartitionBound *a, const PartitionBound *b) {
        return a->is_default == b->is_default && a->excludes_low == b->excludes_low &&
               a->includes_high == b->includes_high && a->takes_null == b->takes_null && a->modulus == b->modulus &&
               a->remainder == b->remainder && limits_equal(a->low, b->low) && limits_equal(a->high, b->high) &&
               lists_equal(a->values, b->values);
}

const Partition **partition_tree_match(const PartitionTree *a, const PartitionTree *b) {
        const Partition **matches = xnew0(const Partition *, a->n_members);
        _cleanup_(map_done) Map by_id = {};

        if (!b)
                return matches;
        FOREACH_ARRAY(p, b->members, b->n_members)
                map_put(&by_id, p->id, p);

        matches[0] = b->members;
        for (size_t i = 1; i < a->n_members; i++) {
                const Partition *p = &a->members[i], *other = map_get(&by_id, p->id);

                if (other && matches[p->parent] == &b->members[other->parent] &&
                    partition_bounds_equal(&p->bound, &other->bound))
                        matches[i] = other;
        }
        return matches;
}

bool partition_tree_has_lost(const PartitionTree *before, const PartitionTree *now) {
        _cleanup_free_ const Partition **matches = before ? partition_tree_match(before, now) : NULL;

        for (size_t i = 0; matches && i < before->n_members; i++)
                if (!matches[i])
                        return true;
        return false;
}

void partition_tree_keep_history(PartitionTree *now, const PartitionTree *before) {
        if (!now || !before)
                return;

        now->revision = before->revision;
        now->since = before->since;
        now->departed_at = before->departed_at;
        now->former = mfree(now->former);
        now->n_former = 0;
        FOREACH_ARRAY(former, before->former, before->n_former)
                *ARRAY_ADD(now->former, now->n_former) = *former;
}

static void ids_encode(const uint32_t *ids, size_t n, Buffer *out) {
        buffer_put_varint(out, n);
        FOREACH_ARRAY(id, ids, n)
                buffer_put_varint(out, *id);
}

static void ids_decode(Cursor *c, uint32_t **ids, size_t *n_ids) {
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--)
                *ARRAY_ADD(*ids, *n_ids) = (uint32_t) cursor_varint(c);
}

static void members_encode(const PartitionTree *tree, Buffer *out) {
        buffer_put_varint(out, tree ? tree->n_members : 0);
        for (size_t i = 0; tree && i < tree->n_members; i++) {
                const Partition *p = &tree->members[i];

                buffer_put_varint(out, p->id);
                buffer_put_varint(out, p->parent);
                buffer_put_string(out, p->schema);
                buffer_put_string(out, p->name);

                buffer_put_varint(out, p->bound.is_default);
                buffer_put_strv(out, p->bound.low);
                buffer_put_strv(out, p->bound.high);
                buffer_put_varint(out, p->bound.excludes_low);
                buffer_put_varint(out, p->bound.includes_high);
                buffer_put_strv(out, p->bound.values);
                buffer_put_varint(out, p->bound.takes_null);
                buffer_put_varint(out, p->bound.modulus);
                buffer_put_varint(out, p->bound.remainder);

                buffer_put_varint(out, p->key.method);
                ids_encode(p->key.columns, p->key.n_columns, out);
                buffer_put_string(out, p->key.expression);
                buffer_put_string(out, p->key.comparison);
                buffer_put_varint(out, p->key.is_by_label);

                ids_encode(p->order, p->n_order, out);
                buffer_put_varint(out, p->fate);
                buffer_put_string(out, p->new_name);
        }
}

bool partition_tree_same_members(const PartitionTree *a, const PartitionTree *b) {
        _cleanup_(buffer_done) Buffer x = {}, y = {};

        if (!a || !b)
                return a == b;
        members_encode(a, &x);
        members_encode(b, &y);
        return x.size == y.size && memcmp(x.data, y.data, x.size) == 0;
}

/* A tree is its members and then its history, as varints and strings in the order of their declaration, each list after
 * its count. NULL is a list of no members, and has no history. */
void partition_tree_encode(const PartitionTree *tree, Buffer *out) {
        members_encode(tree, out);
        if (!tree)
                return;

        buffer_put_varint(out, tree->revision);
        buffer_put_varint(out, tree->since);
        buffer_put_varint(out, tree->departed_at);
        buffer_put_varint(out, tree->n_former);
        FOREACH_ARRAY(former, tree->former, tree->n_former) {
                buffer_put_varint(out, former->id);
                buffer_put_varint(out, former->until);
                buffer_put_varint(out, former->is_detached);
        }
}

static void member_decode(Cursor *c, Partition *p) {
        p->id = cursor_varint(c);
        p->parent = cursor_varint(c);
        p->schema = cursor_required_string(c);
        p->name = cursor_required_string(c);

        p->bound.is_default = cursor_varint(c);
        p->bound.low = cursor_strv(c);
        p->bound.high = cursor_strv(c);
        p->bound.excludes_low = cursor_varint(c);
        p->bound.includes_high = cursor_varint(c);
        p->bound.values = cursor_strv(c);
        p->bound.takes_null = cursor_varint(c);
        p->bound.modulus = (uint32_t) cursor_varint(c);
        p->bound.remainder = (uint32_t) cursor_varint(c);

        uint64_t method = cursor_varint(c);
        p->key.method = method < N_PARTITION_METHODS ? (PartitionMethod) method : PARTITION_NONE;
        ids_decode(c, &p->key.columns, &p->key.n_columns);
        p->key.expression = cursor_string(c);
        p->key.comparison = cursor_string(c);
        p->key.is_by_label = cursor_varint(c);

        ids_decode(c, &p->order, &p->n_order);
        uint64_t fate = cursor_varint(c);
        p->fate = fate < N_PARTITION_FATES ? (PartitionFate) fate : FATE_NONE;
        p->new_name = cursor_string(c);

        c->bad |= method >= N_PARTITION_METHODS || fate >= N_PARTITION_FATES || p->key.n_columns > KEY_COLUMNS_MAX ||
                  (p->key.method == PARTITION_NONE) != (p->key.n_columns == 0) ||
                  (p->fate == FATE_RENAME && !p->new_name);
}

static bool member_fits(const PartitionTree *tree, size_t i) {
        const Partition *p = &tree->members[i];

        if (i == 0)
                return p->parent == 0 && p->fate == FATE_NONE && !p->bound.is_default;
        if (p->parent >= i)
                return false;

        size_t n_columns = tree->members[p->parent].key.n_columns;
        return n_columns > 0 && strv_length(p->bound.low) <= n_columns && strv_length(p->bound.high) <= n_columns;
}

PartitionTree *partition_tree_decode(Cursor *c) {
        size_t n_members = cursor_count(c);

        if (n_members == 0)
                return NULL;

        PartitionTree *tree = xnew0(PartitionTree, 1);
        for (size_t i = 0; i < n_members && !c->bad; i++) {
                member_decode(c, ARRAY_ADD(tree->members, tree->n_members));
                c->bad |= !member_fits(tree, i);
        }

        tree->revision = cursor_varint(c);
        tree->since = cursor_varint(c);
        tree->departed_at = cursor_varint(c);
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                FormerPartition *former = ARRAY_ADD(tree->former, tree->n_former);

                former->id = cursor_varint(c);
                former->until = cursor_varint(c);
                former->is_detached = cursor_varint(c);
        }
        return tree;
}
