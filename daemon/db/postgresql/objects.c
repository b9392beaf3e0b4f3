#include "db/postgresql/objects.h"

#include "base/checksum.h"
#include "base/strv.h"

#define LATE_TEXTS_PER_QUERY 100
/* No name can contain this, since it is longer than any. */
#define LATE_TEXT "<the text that is read late, which this stands for until it has been fetched>"
#define DOING "read the schema's objects"

extern const char pg_objects_sql[];

enum {
        O_KIND,
        O_KEY,
        O_DEFINITION,
        O_NAME,
        O_ADDRESS,
        O_TABLE,
        O_REPLACE,
        O_DROP,
        O_RENAME,
        O_SHAPE,
        O_ADVANCE,
        O_STEPS,
        O_RELATION,
        O_OBSTACLE,
        O_REQUIREMENTS,
        O_COLUMNS,
        O_UNIQUE,
        O_LATE,
        O_ID,
        O_TABLE_ID,
        O_NEEDS,
};

static char **split_list(const char *text) {
        char **list = NULL;

        while (text) {
                const char *end = strchr(text, '\001');
                _cleanup_free_ char *item = xstrndup(text, end ? (size_t) (end - text) : strlen(text));

                strv_add(&list, item);
                text = end ? end + 1 : NULL;
        }
        return list;
}

static void read_object(const PGresult *result, int row, SchemaObject *ret) {
        *ret = (SchemaObject){
                .kind = (ObjectKind) pg_get_u64(result, row, O_KIND),
                .key = xstrdup(pg_get_text(result, row, O_KEY)),
                .name = xstrdup(pg_get_text(result, row, O_NAME)),
                .address = xstrdup(pg_get_text(result, row, O_ADDRESS)),
                .table = xstrdup(pg_get_text(result, row, O_TABLE)),
                .definition = xstrdup(pg_get_text(result, row, O_DEFINITION)),
                .replace = xstrdup(pg_get_text(result, row, O_REPLACE)),
                .drop = xstrdup(pg_get_text(result, row, O_DROP)),
                .rename = xstrdup(pg_get_text(result, row, O_RENAME)),
                .shape = xstrdup(pg_get_text(result, row, O_SHAPE)),
                .advance = xstrdup(pg_get_text(result, row, O_ADVANCE)),
                .steps = split_list(pg_get_text(result, row, O_STEPS)),
                .relation = xstrdup(pg_get_text(result, row, O_RELATION)),
                .obstacle = xstrdup(pg_get_text(result, row, O_OBSTACLE)),
                .requirements = split_list(pg_get_text(result, row, O_REQUIREMENTS)),
                .index_columns = split_list(pg_get_text(result, row, O_COLUMNS)),
                .is_unique = pg_get_bool(result, row, O_UNIQUE),
                .id = pg_get_u64(result, row, O_ID),
                .table_id = pg_get_u64(result, row, O_TABLE_ID),
        };

        for (char *at = PQgetvalue(result, row, O_NEEDS); *at;) {
                ObjectNeed *need = ARRAY_ADD(ret->needs, ret->n_needs);

                need->object_id = strtoull(at, &at, 10);
                need->table_id = strtoull(at, &at, 10);
                need->column_id = (uint32_t) strtoul(at, &at, 10);
        }
}

/* Printing an object takes locks, and those that are held by then must not keep DDL waiting for long. The catalogue's
 * statistics may know nothing of thousands of new objects, so the plan must not depend on them. */
static int query_catalogue(PgConnection *c, const char *sql, const char *const *parameters, PGresult **ret,
                           Error *error) {
        int r = pg_query(c,
                         "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '500ms';"
                         " SET LOCAL work_mem = '32MB'; SET LOCAL enable_seqscan = off",
                         DOING, NULL, error);

        if (r >= 0)
                r = pg_query_prepared(c, sql, parameters, DOING, ret, error);
        if (r < 0 && r != -ECANCELED &&
            (pg_failed_with(c, "55P03") || pg_failed_with(c, "XX000") || pg_failed_with(c, "42P01") ||
             pg_failed_with(c, "42704") || pg_failed_with(c, "3F000")))
                r = -EAGAIN;
        if (r != -ECANCELED)
                (void) pg_query(c, "ROLLBACK", DOING, NULL, NULL);
        return r;
}

static const char late_sql[] =
        "SELECT CASE split_part(late, ' ', 1) WHEN 'view' THEN rtrim(pg_get_viewdef(oid), ';')"
        " WHEN 'rule' THEN pg_get_ruledef(oid) WHEN 'function' THEN pg_get_functiondef(oid)"
        " WHEN 'sequence' THEN CASE WHEN has_sequence_privilege(oid, 'SELECT, USAGE')"
        "  THEN pg_sequence_last_value(oid)::text END END"
        " FROM unnest($1::text[]) WITH ORDINALITY u (late, n), CAST(split_part(late, ' ', 2) AS oid) oid ORDER BY n";

static void fill_in(char **field, const char *text) {
        const char *place = *field ? strstr(*field, LATE_TEXT) : NULL;

        if (place)
                string_replace(field,
                               xasprintf("%.*s%s%s", (int) (place - *field), *field, text, place + strlen(LATE_TEXT)));
}

/* Completes the objects from the row *NEXT on, as far as one query does, and moves *NEXT past them. */
static int read_late_texts(PgConnection *c, const PGresult *result, SchemaObjects *objects, int *next, Error *error) {
        _cleanup_(PQclearp) PGresult *texts = NULL;
        _cleanup_(strv_freep) char **wanted = NULL;
        int rows[LATE_TEXTS_PER_QUERY], n = 0, r;

        for (; (size_t) *next < objects->n && n < LATE_TEXTS_PER_QUERY; ++*next)
                if (!PQgetisnull(result, *next, O_LATE)) {
                        strv_add(&wanted, PQgetvalue(result, *next, O_LATE));
                        rows[n++] = *next;
                }

        _cleanup_free_ char *array = pg_array_of(wanted);
        r = n > 0 ? query_catalogue(c, late_sql, (const char *[]){array, NULL}, &texts, error) : 0;
        for (int i = 0; r >= 0 && i < n; i++) {
                SchemaObject *object = &objects->all[rows[i]];
                const char *text = pg_get_text(texts, i, 0);

                if (object->advance && !text)
                        object->advance = mfree(object->advance);
                else if (object->advance)
                        fill_in(&object->advance, text);
                else if (!text)
                        r = error_set(error, -EAGAIN, MSG_SOURCE_UNREACHABLE,
                                      "Cannot " DOING " at %s: %s was just dropped.", c->peer, object->key);
                else {
                        fill_in(&object->definition, text);
                        fill_in(&object->replace, text);
                }
        }
        return r;
}

int pg_objects_read(PgConnection *c, char *const *schemas, SchemaObjects *ret, Error *error) {
        _cleanup_(schema_objects_done) SchemaObjects objects = {};
        _cleanup_free_ char *array = pg_array_of(schemas);
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = query_catalogue(c, pg_objects_sql,
                            (const char *[]){array, c->role == PG_DESTINATION ? "f" : "t", LATE_TEXT, NULL}, &result,
                            error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(result); row++)
                read_object(result, row, ARRAY_ADD(objects.all, objects.n));
        for (int next = 0; r >= 0 && (size_t) next < objects.n;)
                r = read_late_texts(c, result, &objects, &next, error);
        if (r < 0)
                return r;

        *ret = TAKE_STRUCT(objects);
        return 0;
}

/* A row of the catalogue gets a new xmin whenever DDL changes it. Rows of pg_class also get one from TRUNCATE, and
 * those of pg_index from REINDEX, so their contents count instead. Temporary objects come and go all the time. */
#define OF_TABLES(catalogue, table)                                                                          \
        " UNION ALL SELECT sum(hashtext(xmin::text)) FROM " catalogue " WHERE " table " >= 16384 AND " table \
        " NOT IN (TABLE temporary_tables)"
#define OF_SCHEMAS(catalogue, schema)                                                                   \
        " UNION ALL SELECT sum(hashtext(xmin::text)) FROM " catalogue " WHERE oid >= 16384 AND " schema \
        " NOT IN (TABLE temporary_schemas)"
#define OF_ALL(catalogue) " UNION ALL SELECT sum(hashtext(xmin::text)) FROM " catalogue

/* clang-format off */
static const char stamp_sql[] =
        "WITH temporary_schemas AS (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_'),"
        " temporary_tables AS (SELECT oid FROM pg_class WHERE relpersistence = 't')"
        " SELECT string_agg(coalesce(n, 0)::text, ' ') FROM ("
        " SELECT sum(hashtext(concat(oid, relname, relnamespace, reloptions, relreplident, relrowsecurity,"
        "  relforcerowsecurity, relispopulated))) FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't'"
        " UNION ALL SELECT sum(hashtext(concat(indexrelid, indisvalid, indisclustered, indisreplident))) FROM pg_index"
        "  WHERE indrelid >= 16384 AND indrelid NOT IN (TABLE temporary_tables)"
        OF_TABLES("pg_attribute", "attrelid") " AND attnum > 0"
        OF_TABLES("pg_attrdef", "adrelid")
        OF_TABLES("pg_trigger", "tgrelid")
        OF_TABLES("pg_rewrite", "ev_class")
        OF_TABLES("pg_policy", "polrelid")
        OF_TABLES("pg_sequence", "seqrelid")
        OF_TABLES("pg_inherits", "inhrelid")
        OF_TABLES("pg_description", "objoid") " OR objoid = 2200"
        OF_TABLES("pg_depend", "objid") " AND classid = 'pg_class'::regclass AND deptype = 'a'"
        OF_SCHEMAS("pg_constraint", "connamespace")
        OF_SCHEMAS("pg_type", "typnamespace")
        OF_SCHEMAS("pg_proc", "pronamespace")
        OF_SCHEMAS("pg_collation", "collnamespace")
        OF_SCHEMAS("pg_statistic_ext", "stxnamespace")
        OF_SCHEMAS("pg_namespace", "oid")
        OF_ALL("pg_enum")
        OF_ALL("pg_extension")
        ") sums (n)";
/* clang-format on */

int pg_objects_stamp(PgConnection *c, uint64_t *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r = pg_query_prepared(c, stamp_sql, (const char *[]){NULL}, "read the catalogue", &result, error);

        if (r >= 0)
                *ret = checksum(PQgetvalue(result, 0, 0), (size_t) PQgetlength(result, 0, 0), 0) | 1;
        return r;
}
