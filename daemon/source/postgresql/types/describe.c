/* Gives tables their user types and their columns' collations, and finds out which generated columns depend on the
 * database's locale. */

#include "db/postgresql/user_types.h"

#include "base/strv.h"
#include "change/table_types.h"
#include "source/postgresql/driver.h"

#define FIRST_USER_OID 16384

enum {
        N_TABLE,
        N_COLUMN,
        N_COLLATION,
        N_NEEDS,
        N_USES_LETTERS,
        N_USES_ORDER,
        N_CALLS_FUNCTION,
};

/* A row for each column that has more than a built-in type. `f` has the functions that a generated column calls with
 * the default collation, whose OID is 100, or with none. Text search always goes by the database's locale. */
/* clang-format off */
static const char needs_sql[] =
        "SELECT attrelid, attnum, " PG_COLLATION_NAME("attcollation", "atttypid") ","
        " ARRAY[atttypid::int8, attcollation::int8 + " PG_COLLATION_IDS "] || " PG_TREE_NEEDS("adbin") ","
        " f.letters, f.compares OR adbin::text ~ 'minmaxcollid 100 ', f.calls"
        " FROM pg_attribute LEFT JOIN pg_attrdef ON attgenerated <> '' AND adrelid = attrelid AND adnum = attnum,"
        " LATERAL (SELECT bool_or(proname ~ 'to_ts(vector|query)$' OR m[2] = '100' AND proname ~"
        "   " PG_LETTER_FUNCTIONS "),"
        "  bool_or(m[2] = '100' AND proname ~ " PG_ORDER_FUNCTIONS "),"
        "  bool_or(p.oid >= 16384 AND m[2] IN ('0', '100'))"
        "  FROM regexp_matches(adbin::text, ':(?:op)?funcid ([0-9]+) [^{}]*:inputcollid ([0-9]+)', 'g') m"
        "  JOIN pg_proc p ON p.oid = m[1]::oid) f (letters, compares, calls)"
        " WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped"
        " AND (atttypid >= 16384 OR attcollation NOT IN (0, 100) OR attgenerated <> '') ORDER BY 1, 2";
/* clang-format on */

typedef struct TypeSearch {
        PgUserTypes types;
        Map by_id;
        PgLocale locale;
} TypeSearch;

static void type_search_done(TypeSearch *s) {
        pg_user_types_done(&s->types);
        map_done(&s->by_id);
        pg_locale_done(&s->locale);
}

/* Takes the next id of a user type out of the text of one or more arrays. Returns 0 at the end. */
static uint64_t next_id(const char **list) {
        while (*(*list += strcspn(*list, "0123456789"))) {
                uint64_t id = strtoull(*list, (char **) list, 10);

                if ((uint32_t) id >= FIRST_USER_OID)
                        return id;
        }
        return 0;
}

static void ask_for(uint64_t id, Map *asked, Buffer *ids) {
        if (id == 0 || map_get(asked, id))
                return;
        map_put(asked, id, asked);
        buffer_printf(ids, "%c%" PRIu64, ids->size > 0 ? ',' : '{', id);
}

static void ask_for_all(const char *list, Map *asked, Buffer *ids) {
        for (uint64_t id; (id = next_id(&list));)
                ask_for(id, asked, ids);
}

/* Reads what the COLUMNS need, then what that needs, and so on. */
static int read_needed_types(PgConnection *c, const PGresult *columns, TypeSearch *s, Error *error) {
        _cleanup_(buffer_done) Buffer ids = {};
        _cleanup_(map_done) Map asked = {};

        for (int row = 0; row < PQntuples(columns); row++)
                ask_for_all(PQgetvalue(columns, row, N_NEEDS), &asked, &ids);

        while (ids.size > 0) {
                size_t first = s->types.n;
                int r;

                buffer_putc(&ids, '}');
                r = pg_user_types_read(c, buffer_string(&ids), &s->types, error);
                if (r < 0)
                        return r;

                ids.size = 0;
                for (size_t i = first; i < s->types.n; i++) {
                        ask_for_all(s->types.all[i].needs, &asked, &ids);
                        ask_for(s->types.all[i].multirange_id, &asked, &ids);
                }
        }

        FOREACH_ARRAY(t, s->types.all, s->types.n)
                map_put(&s->by_id, t->type.id, t);
        return 0;
}

/* Adds a type after those that it needs. SEEN ends the recursion, also for functions that call each other.
 * NOLINTNEXTLINE(misc-no-recursion) */
static void add_type(const TypeSearch *s, uint64_t id, bool for_derived, Map *seen, Table *table) {
        const PgUserType *t = map_get(&s->by_id, id);

        if (!t || map_get(seen, id))
                return;
        map_put(seen, id, seen);

        const char *needs = t->needs;
        for (uint64_t other; (other = next_id(&needs));)
                add_type(s, other, for_derived, seen, table);
        if (t->is_array)
                return;

        UserType *added = table_type_by_id(table, id);
        if (!added) {
                added = ARRAY_ADD(table->types, table->n_types);
                *added = user_type_copy(&t->type);
        }
        added->for_derived = added->for_derived || for_derived;
        add_type(s, t->multirange_id, for_derived, seen, table);
}

/* Whether a function of the table has one of the WORDS in its body, or belongs to an extension of that name. */
static bool functions_mention(const Table *table, const char *const *words) {
        FOREACH_ARRAY(type, table->types, table->n_types)
                STRV_FOREACH(word, words)
                        if (type->kind == TYPE_FUNCTION && strcasestr(type->extension ?: type->definition ?: "", *word))
                                return true;
        return false;
}

static int note_locale(PgConnection *c, TypeSearch *s, const PGresult *columns, int row, const Table *table,
                       DerivedColumn *column, Error *error) {
        static const char *const letter_words[] = {"lower(", "upper(", "initcap(", "casefold(", "ilike", "regexp_",
                                                   "~",      "to_ts",  "citext",   "pg_trgm",   NULL};
        static const char *const order_words[] = {"order by", "greatest(", "least(", NULL};
        bool calls = pg_get_bool(columns, row, N_CALLS_FUNCTION);
        bool letters = pg_get_bool(columns, row, N_USES_LETTERS) || (calls && functions_mention(table, letter_words));
        bool order = pg_get_bool(columns, row, N_USES_ORDER) || (calls && functions_mention(table, order_words));
        int r;

        r = (letters || order) && !s->locale.order ? pg_locale_read(c, &s->locale, error) : 0;
        column->locale_letters = xstrdup(letters ? s->locale.letters : NULL);
        column->locale_order = xstrdup(order ? s->locale.order : NULL);
        return r;
}

static int complete_column(PgConnection *c, TypeSearch *s, const PGresult *columns, int row, Table *table,
                           Error *error) {
        uint32_t column_id = (uint32_t) pg_get_u64(columns, row, N_COLUMN);
        DerivedColumn *derived = (DerivedColumn *) table_derived_by_id(table, column_id);
        Column *column = (Column *) table_column_by_id(table, column_id);
        const char *needs = PQgetvalue(columns, row, N_NEEDS);
        _cleanup_(map_done) Map seen = {};

        for (uint64_t id; (id = next_id(&needs));)
                add_type(s, id, derived, &seen, table);

        if (column || derived)
                *(column ? &column->collation : &derived->collation) = xstrdup(pg_get_text(columns, row, N_COLLATION));
        return derived ? note_locale(c, s, columns, row, table, derived, error) : 0;
}

int pg_add_user_types(PgConnection *c, const char *ids, Catalogue *catalogue, Error *error) {
        _cleanup_(PQclearp) PGresult *columns = NULL;
        _cleanup_(type_search_done) TypeSearch s = {};
        int r;

        r = pg_query_prepared(c, needs_sql, (const char *[]){ids, NULL}, "read the catalogue", &columns, error);
        if (r >= 0)
                r = read_needed_types(c, columns, &s, error);

        for (int row = 0; r >= 0 && row < PQntuples(columns); row++) {
                const SourceTable *t = catalogue_find(catalogue, pg_get_u64(columns, row, N_TABLE));

                r = t ? complete_column(c, &s, columns, row, t->table, error) : 0;
        }
        return r;
}
