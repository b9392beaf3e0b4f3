#include "db/postgresql/user_types.h"

#include "base/strv.h"

enum {
        U_ID,
        U_FORM,
        U_SCHEMA,
        U_NAME,
        U_EXTENSION,
        U_DEFINITION,
        U_HEAD,
        U_LAST_ID,
        U_TABLE_ID,
        U_WAS_ALTERED,
        U_NEEDS,
        U_MULTIRANGE_ID,
        U_PART_ID,
        U_PART_NAME,
        U_PART_TYPE,
        U_PART_COLLATION,
        U_PART_NAMED_BY,
};

/* U_FORM for each UserTypeKind. An array has a. */
static const char forms[N_TYPE_KINDS + 1] = "bedctrmlf";

/* The subquery hides $1 from the planner, which would otherwise plan again for each call. */
/* clang-format off */
#define WANTED(first, catalogue)                                                                                  \
        " FROM unnest((SELECT $1::int8[])) i, LATERAL (SELECT * FROM " catalogue " WHERE i - " first              \
        " BETWEEN 0 AND 4294967295 AND oid = (i & 4294967295)::oid OFFSET 0) o"
#define EXTENSION(catalogue)                                                                                      \
        " LEFT JOIN LATERAL (SELECT extname::text FROM pg_depend JOIN pg_extension e ON e.oid = refobjid"         \
        "  WHERE classid = '" catalogue "'::regclass AND objid = o.oid AND deptype = 'e' LIMIT 1) e ON true"
#define SCHEMA(oid) "(SELECT nspname::text FROM pg_namespace WHERE oid = " oid ")"

/* A domain comes without its constraints, because they may call functions, and the source has already enforced them.
 * A label's xmin is of use only while it is recent enough to be compared with other transactions. The entry by which an
 * enum's array depends on it tells which transaction has created the enum. */
#define TYPES_SQL                                                                                                 \
        "SELECT i, CASE WHEN o.typoutput = 'array_out'::regproc AND o.typtype = 'b' THEN 'a'"                     \
        "  WHEN r.rngcanonical <> 0 OR o.typtype = 'p' THEN 'b' WHEN k.relkind <> 'c' THEN 't'"                   \
        "  ELSE o.typtype::text END, " SCHEMA("o.typnamespace") ", format_type(o.oid, NULL), extname,"            \
        " (SELECT format('subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass"         \
        "  WHERE oid = r.rngsubopc AND NOT opcdefault), NULL,"                                                    \
        " k.relnatts, CASE WHEN k.relkind <> 'c' THEN k.oid END,"                                                 \
        " (SELECT count(DISTINCT concat(xmin, ' ', cmin)) > 1 OR bool_or(attisdropped) FROM pg_attribute"         \
        "  WHERE attrelid = k.oid AND attnum > 0),"                                                               \
        " ARRAY[o.typelem::int8, p.type::int8, p.coll::int8 + " PG_COLLATION_IDS "], r.rngmultitypid,"            \
        " p.id, p.name, format_type(p.type, p.modifier), " PG_COLLATION_NAME("p.coll", "p.type") ", p.named_by,"  \
        " p.place" WANTED("0", "pg_type") EXTENSION("pg_type")                                                    \
        " LEFT JOIN pg_class k ON k.oid = o.typrelid LEFT JOIN pg_range r ON r.rngtypid = o.oid"                  \
        " LEFT JOIN LATERAL ("                                                                                    \
        "  SELECT oid::int8, enumlabel::text, NULL::oid, NULL::int, NULL::oid,"                                   \
        "   CASE WHEN age(xmin) BETWEEN 0 AND 1000000000 AND NOT EXISTS (SELECT FROM pg_depend d"                 \
        "    WHERE classid = 'pg_type'::regclass AND objid = o.typarray AND d.xmin = l.xmin) THEN xmin::text END,"\
        "   enumsortorder FROM pg_enum l WHERE enumtypid = o.oid"                                                 \
        "  UNION ALL SELECT attnum, attname::text, atttypid, atttypmod, attcollation, NULL, attnum"               \
        "   FROM pg_attribute WHERE attrelid = k.oid AND attnum > 0 AND NOT attisdropped"                         \
        "  UNION ALL SELECT 1, '', o.typbasetype, o.typtypmod, o.typcollation, NULL, 0 WHERE o.typtype = 'd'"     \
        "  UNION ALL SELECT 1, '', r.rngsubtype, NULL, r.rngcollation, NULL, 0 WHERE r.rngcanonical = 0"          \
        "  UNION ALL SELECT 1, '', rngtypid, NULL, 0, NULL, 0 FROM pg_range WHERE rngmultitypid = o.oid"          \
        " ) p (id, name, type, modifier, coll, named_by, place) ON true"

/* The column that has the locale has had three names, and rules exist from version 16 on. */
#define COLLATIONS_SQL                                                                                            \
        "SELECT i, 'l', " SCHEMA("o.collnamespace") ", o.oid::regcollation::text, extname,"                       \
        " concat_ws(', ', CASE o.collprovider WHEN 'c' THEN"                                                      \
        "   format('provider = libc, lc_collate = %L, lc_ctype = %L', o.collcollate, o.collctype)"                \
        "  ELSE format('provider = %s, locale = %L', CASE o.collprovider WHEN 'i' THEN 'icu' ELSE 'builtin' END," \
        "   coalesce(j->>'colllocale', j->>'colliculocale', j->>'collcollate')) END,"                             \
        "  CASE WHEN NOT o.collisdeterministic THEN 'deterministic = false' END,"                                 \
        "  'rules = ' || quote_literal(j->>'collicurules')),"                                                     \
        " NULL, 0, NULL, false, '{}', NULL, NULL, NULL, NULL, NULL, NULL, 0"                                      \
        WANTED(PG_COLLATION_IDS, "pg_collation") EXTENSION("pg_collation") ", to_jsonb(o) j"

/* Only a plain function that can neither write nor change its user has a head. The catalogue does not record what a
 * body in a string calls, so that is found by name: in the function's own schema, in public, or in one that the
 * function mentions. */
#define FUNCTIONS_SQL                                                                                             \
        "SELECT i, 'f', " SCHEMA("o.pronamespace") ", format('%s.%I', o.pronamespace::regnamespace, o.proname),"  \
        " extname, CASE WHEN extname IS NULL THEN coalesce(pg_get_function_sqlbody(o.oid), o.prosrc) END,"        \
        " (SELECT format('(%s) RETURNS %s LANGUAGE %s IMMUTABLE%s%s %s', pg_get_function_arguments(o.oid),"       \
        "   pg_get_function_result(o.oid), lanname, CASE WHEN o.proisstrict THEN ' STRICT' END,"                  \
        "   ' SET search_path = ' || (SELECT string_agg(quote_literal(btrim(s, '\"')), ', ')"                     \
        "    FROM unnest(string_to_array(substr(o.proconfig[1], length('search_path=') + 1), ', ')) s),"          \
        "   CASE WHEN o.prosqlbody IS NULL THEN 'AS' END) FROM pg_language"                                       \
        "  WHERE oid = o.prolang AND lanname IN ('sql', 'plpgsql') AND extname IS NULL AND o.prokind = 'f'"       \
        "  AND o.provolatile = 'i' AND NOT o.prosecdef AND (o.proconfig IS NULL"                                  \
        "   OR cardinality(o.proconfig) = 1 AND starts_with(o.proconfig[1], 'search_path='))),"                   \
        " 0, NULL, false, CASE WHEN extname IS NULL THEN ARRAY[p.type::int8, o.prorettype::int8]"                 \
        "  || " PG_TREE_NEEDS("o.prosqlbody") " || ARRAY(SELECT f.oid::int8 + " PG_FUNCTION_IDS                   \
        "   FROM regexp_matches(o.prosrc, '([[:alnum:]_]+)\"?\\s*\\(', 'g') m"                                    \
        "   JOIN pg_proc f ON f.proname IN (m[1]::name, lower(m[1])::name) AND f.prokind = 'f'"                   \
        "   JOIN pg_namespace n ON n.oid = f.pronamespace WHERE n.oid = o.pronamespace OR nspname = 'public'"     \
        "   OR strpos(concat(o.prosrc, o.proconfig), nspname) > 0 AND n.oid >= 16384 ORDER BY 1)"                 \
        "  ELSE '{}' END, NULL, p.id, '', format_type(p.type, NULL), NULL, NULL, p.id"                            \
        WANTED(PG_FUNCTION_IDS, "pg_proc") EXTENSION("pg_proc")                                                   \
        " LEFT JOIN LATERAL unnest(o.proargtypes::oid[]) WITH ORDINALITY p (type, id) ON true"
/* clang-format on */

/* A row for each part, or one if there is none. */
static const char user_types_sql[] =
        TYPES_SQL " UNION ALL " COLLATIONS_SQL " UNION ALL " FUNCTIONS_SQL " ORDER BY 1, 18";

void pg_user_types_done(PgUserTypes *types) {
        FOREACH_ARRAY(t, types->all, types->n) {
                user_type_done(&t->type);
                free(t->needs);
        }
        free(types->all);
        *types = (PgUserTypes){};
}

static PgUserType read_type(const PGresult *result, int row) {
        const char *form = strchr(forms, PQgetvalue(result, row, U_FORM)[0]);

        return (PgUserType){
                .type.id = pg_get_u64(result, row, U_ID),
                .type.kind = form && *form ? (UserTypeKind) (form - forms) : TYPE_OPAQUE,
                .type.schema = xstrdup(PQgetvalue(result, row, U_SCHEMA)),
                .type.name = xstrdup(PQgetvalue(result, row, U_NAME)),
                .type.extension = xstrdup(pg_get_text(result, row, U_EXTENSION)),
                .type.definition = xstrdup(pg_get_text(result, row, U_DEFINITION)),
                .type.head = xstrdup(pg_get_text(result, row, U_HEAD)),
                .type.last_id = (uint32_t) pg_get_u64(result, row, U_LAST_ID),
                .type.table_id = pg_get_u64(result, row, U_TABLE_ID),
                .type.was_altered = pg_get_bool(result, row, U_WAS_ALTERED),
                .is_array = !form,
                .needs = xstrdup(""),
                .multirange_id = pg_get_u64(result, row, U_MULTIRANGE_ID),
        };
}

int pg_user_types_read(PgConnection *c, const char *ids, PgUserTypes *types, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        PgUserType *t = NULL;
        int r;

        r = pg_query_prepared(c, user_types_sql, (const char *[]){ids, NULL}, "read the catalogue", &result, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(result); row++) {
                if (!t || t->type.id != pg_get_u64(result, row, U_ID)) {
                        t = ARRAY_ADD(types->all, types->n);
                        *t = read_type(result, row);
                }
                if (t->type.kind != TYPE_ENUM)
                        string_replace(&t->needs, xasprintf("%s%s", t->needs, PQgetvalue(result, row, U_NEEDS)));
                if (!PQgetisnull(result, row, U_PART_ID))
                        user_type_add_part(&t->type, &(TypePart){
                                                             pg_get_u64(result, row, U_PART_ID),
                                                             PQgetvalue(result, row, U_PART_NAME),
                                                             pg_get_text(result, row, U_PART_TYPE),
                                                             pg_get_text(result, row, U_PART_COLLATION),
                                                             pg_get_u64(result, row, U_PART_NAMED_BY),
                                                     });
        }
        return 0;
}

/* Many locales treat letters alike, so in UTF-8 that is judged by a sample from the scripts that have case. The order
 * goes by the locale's name, except that several names mean the order of the code points. */
static const char locale_sql[] =
        "SELECT CASE WHEN provider = 'c' AND datctype IN ('C', 'POSIX') OR provider = 'b' AND locale = 'C' THEN 'C'"
        " WHEN getdatabaseencoding() = 'UTF8' THEN (SELECT md5(concat(lower(s), upper(s), regexp_replace(s, '\\w', '', 'g')))"
        "  FROM (SELECT string_agg(chr(n), ' ' ORDER BY n) FROM (SELECT generate_series(65, 383)"
        "   UNION ALL SELECT generate_series(913, 1119, 7) UNION ALL VALUES (12354), (28450), (65313)) c (n)) u (s))"
        " ELSE concat(provider, ' ', coalesce(locale, datctype::text)) END,"
        " CASE WHEN provider = 'i' THEN concat_ws(' ', 'icu', locale, j->>'daticurules')"
        " WHEN provider = 'b' OR split_part(datcollate, '.', 1) IN ('C', 'POSIX') THEN 'C'"
        " ELSE split_part(datcollate, '.', 1) END"
        " FROM pg_database d, to_jsonb(d) j, coalesce(j->>'datlocprovider', 'c') provider,"
        " coalesce(j->>'datlocale', j->>'daticulocale') locale WHERE datname = current_database()";

void pg_locale_done(PgLocale *locale) {
        free(locale->letters);
        free(locale->order);
        *locale = (PgLocale){};
}

int pg_locale_read(PgConnection *c, PgLocale *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_prepared(c, locale_sql, (const char *[]){NULL}, "read the database's locale", &result, error);
        if (r >= 0)
                *ret = (PgLocale){xstrdup(PQgetvalue(result, 0, 0)), xstrdup(PQgetvalue(result, 0, 1))};
        return r;
}
