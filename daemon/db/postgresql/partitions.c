#include "db/postgresql/partitions.h"

#include "base/map.h"
#include "base/strv.h"

#define SEPARATOR "\001"

enum {
        P_ROOT,
        P_ID,
        P_PARENT,
        P_SCHEMA,
        P_NAME,
        P_BOUND,
        P_METHOD,
        P_COLUMNS,
        P_EXPRESSION,
        P_COMPARISON,
        P_ORDER,
};

/* SQL for the names of TABLE's columns, in their order. */
#define COLUMN_NAMES(table)                                                             \
        "(SELECT string_agg(attname::text, E'\\001' ORDER BY attnum) FROM pg_attribute" \
        " WHERE attrelid = " table " AND attnum > 0 AND NOT attisdropped)"

/* pg_get_partkeydef() locks its table, so it is called only for a key that its columns do not describe.
 *
 * A comparison means the same everywhere if it is PostgreSQL's usual one for the type, with these exceptions. The order
 * of text depends on the locale and the encoding. The order and the hash of an enum depend on its definition, and
 * arrays and composites may contain either. The text of an amount of money depends on the locale. */
/* clang-format off */
static const char partitions_query[] =
        "WITH RECURSIVE tree (root, oid, parent, depth, columns) AS ("
        " SELECT oid, oid, 0::oid, 0, " COLUMN_NAMES("c.oid") " FROM pg_class c"
        "  WHERE oid = ANY ($1::oid[]) AND relkind = 'p'"
        " UNION ALL SELECT root, inhrelid, inhparent, depth + 1, columns FROM tree JOIN pg_inherits ON inhparent = tree.oid)"
        " SELECT root, c.oid, parent, nspname, relname, CASE WHEN depth > 0 THEN pg_get_expr(relpartbound, 0) END,"
        " partstrat, k.names, CASE WHEN NOT k.is_plain THEN pg_get_partkeydef(c.oid) END,"
        " CASE WHEN k.is_portable THEN k.families END, nullif(" COLUMN_NAMES("c.oid") ", columns)"
        " FROM tree JOIN pg_class c ON c.oid = tree.oid JOIN pg_namespace n ON n.oid = relnamespace"
        " LEFT JOIN pg_partitioned_table ON partrelid = c.oid"
        " LEFT JOIN LATERAL (SELECT string_agg(coalesce(attname::text, ''), E'\\001' ORDER BY i) AS names,"
        "  bool_and(attname IS NOT NULL AND opcdefault AND attcollation = partcollation[i]) AS is_plain,"
        "  string_agg(opfname::text, ' ' ORDER BY i) AS families,"
        "  bool_and(opcdefault AND o.oid < 16384 AND opfname <> 'money_ops'"
        "   AND (y.typtype <> 'p' OR partstrat = 'l' AND opfname = 'enum_ops')"
        "   AND (l.oid IS NULL OR collisdeterministic AND (partstrat = 'l' OR getdatabaseencoding() = 'UTF8'"
        "    AND (partstrat = 'h' OR collname IN ('C', 'POSIX', 'ucs_basic') AND l.oid < 16384"
        "     OR collprovider = 'd' AND (SELECT datcollate IN ('C', 'POSIX')"
        "      AND coalesce(to_jsonb(d) ->> 'datlocprovider', 'c') = 'c'"
        "      FROM pg_database d WHERE datname = current_database()))))) AS is_portable"
        "  FROM generate_series(0, partnatts - 1) i JOIN pg_opclass o ON o.oid = partclass[i]"
        "  JOIN pg_opfamily f ON f.oid = opcfamily JOIN pg_type y ON y.oid = opcintype"
        "  LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = partattrs[i]"
        "  LEFT JOIN pg_collation l ON l.oid = partcollation[i]) k ON true"
        " ORDER BY root, depth, c.oid";
/* clang-format on */

int pg_partitions_query(PgConnection *c, const char *ids, PGresult **ret, Error *error) {
        return pg_query_prepared(c, partitions_query, (const char *[]){ids, NULL}, "read a table's partitions", ret,
                                 error);
}

/* Consumes a constant or a key word. */
static char *take_value(const char **p, bool *ret_quoted) {
        Buffer text = {};

        *ret_quoted = **p == '\'';
        if (!*ret_quoted) {
                size_t size = strcspn(*p, ",)");

                buffer_put(&text, *p, size);
                *p += size;
                return buffer_take_string(&text);
        }

        for (++*p; **p && (**p != '\'' || (*p)[1] == '\''); ++*p) {
                *p += **p == '\'';
                buffer_putc(&text, **p);
        }
        *p += **p == '\'';
        return buffer_take_string(&text);
}

/* Consumes the next list in brackets. Returns whether it has the key word FLAG. Other key words are left out. */
static bool take_values(const char **p, const char *flag, char ***ret) {
        bool has_flag = false, is_quoted;

        for (*p += strcspn(*p, "("); **p == '(' || **p == ',';) {
                *p += 1 + strspn(*p + 1, " ");
                _cleanup_free_ char *value = take_value(p, &is_quoted);

                if (!is_quoted && (streq(value, "true") || streq(value, "false")))
                        value[1] = 0;
                if (is_quoted || !strv_contains((char *[]){"NULL", "MINVALUE", "MAXVALUE", NULL}, value))
                        strv_add(ret, value);
                else
                        has_flag = has_flag || streq(value, flag);
        }
        return has_flag;
}

/* TEXT is as pg_get_expr() prints it. Only more of the same can follow MINVALUE or MAXVALUE. */
static void parse_bound(const char *text, PartitionBound *ret) {
        const char *modulus = startswith(text, "FOR VALUES WITH (modulus ");

        if (startswith(text, "FOR VALUES IN"))
                ret->takes_null = take_values(&text, "NULL", &ret->values);
        else if (startswith(text, "FOR VALUES FROM")) {
                ret->excludes_low = take_values(&text, "MAXVALUE", &ret->low);
                ret->includes_high = take_values(&text, "MAXVALUE", &ret->high);
        } else if (modulus) {
                ret->modulus = (uint32_t) strtoul(modulus, NULL, 10);
                ret->remainder = (uint32_t) strtoul(strrchr(text, ' '), NULL, 10);
        } else
                ret->is_default = true;
}

/* Appends N values in brackets, with the key word REST for those that VALUES lacks. */
static void put_values(char *const *values, size_t n, const char *rest, Buffer *b) {
        size_t n_values = strv_length(values);

        buffer_putc(b, '(');
        for (size_t i = 0; i < n; i++) {
                buffer_puts(b, i > 0 ? ", " : "");
                if (i < n_values)
                        pg_put_literal(b, values[i]);
                else
                        buffer_puts(b, rest);
        }
        buffer_putc(b, ')');
}

void pg_partitions_put_bound(const PartitionKey *key, const PartitionBound *bound, Buffer *b) {
        if (bound->is_default)
                buffer_puts(b, "DEFAULT");
        else if (key->method == PARTITION_BY_HASH)
                buffer_printf(b, "FOR VALUES WITH (MODULUS %" PRIu32 ", REMAINDER %" PRIu32 ")", bound->modulus,
                              bound->remainder);
        else if (key->method == PARTITION_BY_LIST) {
                buffer_puts(b, "FOR VALUES IN ");
                put_values(bound->values, strv_length(bound->values) + bound->takes_null, "NULL", b);
        } else {
                buffer_puts(b, "FOR VALUES FROM ");
                put_values(bound->low, key->n_columns, bound->excludes_low ? "MAXVALUE" : "MINVALUE", b);
                buffer_puts(b, " TO ");
                put_values(bound->high, key->n_columns, bound->includes_high ? "MAXVALUE" : "MINVALUE", b);
        }
}

/* A name that TABLE lacks gives the id 0. */
static void read_ids(const char *names, const Table *table, uint32_t **ids, size_t *n_ids) {
        while (names) {
                size_t size = strcspn(names, SEPARATOR);
                _cleanup_free_ char *name = xstrndup(names, size);
                int i = table_find_column(table, name);

                *ARRAY_ADD(*ids, *n_ids) = i >= 0 ? table->columns[i].id : 0;
                names = names[size] ? names + size + 1 : NULL;
        }
}

static void read_key(const PGresult *result, int row, const Table *table, PartitionKey *ret) {
        const char *expression = strchr(PQgetvalue(result, row, P_EXPRESSION), '(');
        char method = PQgetvalue(result, row, P_METHOD)[0];

        ret->method = method == 'r' ? PARTITION_BY_RANGE : method == 'l' ? PARTITION_BY_LIST : PARTITION_BY_HASH;
        read_ids(PQgetvalue(result, row, P_COLUMNS), table, &ret->columns, &ret->n_columns);
        ret->expression = expression ? xstrndup(expression + 1, strlen(expression) - 2) : NULL;
        ret->comparison = xstrdup(pg_get_text(result, row, P_COMPARISON));
        ret->is_by_label = streq_ptr(ret->comparison, "enum_ops");
}

PartitionTree *pg_partitions_read(const PGresult *result, uint64_t oid, const Table *table) {
        _cleanup_(map_done) Map by_id = {};
        int first = 0, end;

        while (first < PQntuples(result) && pg_get_u64(result, first, P_ROOT) != oid)
                first++;
        for (end = first; end < PQntuples(result) && pg_get_u64(result, end, P_ROOT) == oid;)
                end++;
        if (first == end)
                return NULL;

        PartitionTree *tree = xnew0(PartitionTree, 1);
        tree->members = xnew0(Partition, (size_t) (end - first));
        for (int row = first; row < end; row++) {
                const Partition *parent = map_get(&by_id, pg_get_u64(result, row, P_PARENT));
                Partition *p = &tree->members[tree->n_members++];

                p->id = pg_get_u64(result, row, P_ID);
                p->parent = parent ? (size_t) (parent - tree->members) : 0;
                p->schema = xstrdup(PQgetvalue(result, row, P_SCHEMA));
                p->name = xstrdup(PQgetvalue(result, row, P_NAME));
                if (parent)
                        parse_bound(PQgetvalue(result, row, P_BOUND), &p->bound);
                if (PQgetisnull(result, row, P_METHOD))
                        read_ids(pg_get_text(result, row, P_ORDER), table, &p->order, &p->n_order);
                else
                        read_key(result, row, table, &p->key);
                map_put(&by_id, p->id, p);
        }
        return tree;
}
