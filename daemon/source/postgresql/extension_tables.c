/* Tables that belong to an extension are treated as pg_dump treats them. CREATE EXTENSION makes and fills them, so they
 * are not replicated, unless the extension has marked one as a configuration table. It may then give a condition for
 * the rows that are the user's, as PostGIS does for spatial_ref_sys.
 *
 * That condition is any SQL, which only the source can evaluate. So a snapshot applies it, and the table's changes are
 * withheld, which has the table repaired. Such tables are small and seldom change. */

#include "db/postgresql/extension.h"
#include "source/postgresql/driver.h"

enum {
        E_TABLE,
        E_EXTENSION,
        E_IS_CONFIGURATION,
        E_CONDITION,
        E_ROW_TYPE_NAME,
        E_ROW_TYPE_ID,
};

/* pg_repack works in tables that it creates in its own schema, and does not make them its members. */
/* clang-format off */
static const char tables_sql[] =
        "SELECT c.oid, extname,"
        " c.oid = ANY (extconfig), hashtext(" PG_EXTENSION_CONDITION("c.oid") ")::oid,"
        " format_type(reltype, NULL), reltype"
        " FROM pg_extension e JOIN pg_depend ON refclassid = 'pg_extension'::regclass AND refobjid = e.oid,"
        " LATERAL (SELECT oid, reltype FROM pg_class WHERE classid = 'pg_class'::regclass AND oid = objid"
        "  UNION ALL SELECT oid, reltype FROM pg_class WHERE extname = 'pg_repack'"
        "  AND classid = 'pg_namespace'::regclass AND relnamespace = objid) c"
        " WHERE deptype = 'e' AND c.oid = ANY ($1::oid[])";
/* clang-format on */

int pg_read_extension_tables(PgConnection *c, const char *ids, Catalogue *catalogue, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_prepared(c, tables_sql, (const char *[]){ids, NULL}, "read the catalogue", &result, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(result); row++) {
                SourceTable *t = (SourceTable *) catalogue_find(catalogue, pg_get_u64(result, row, E_TABLE));

                if (!t)
                        continue;
                t->owner = pg_get_bool(result, row, E_IS_CONFIGURATION) ? OWNER_SHARED : OWNER_EXTENSION;
                if (t->owner == OWNER_EXTENSION)
                        continue;

                /* A destination that lacks the table's row type gets the extension, and the table with it. */
                *ARRAY_ADD(t->table->types, t->table->n_types) = (UserType){
                        .id = pg_get_u64(result, row, E_ROW_TYPE_ID),
                        .schema = xstrdup(t->table->schema),
                        .name = xstrdup(PQgetvalue(result, row, E_ROW_TYPE_NAME)),
                        .extension = xstrdup(PQgetvalue(result, row, E_EXTENSION)),
                        .table_id = t->table->id,
                };
                if (!PQgetisnull(result, row, E_CONDITION))
                        pg_fingerprint_add_condition(&t->fingerprint, pg_get_u64(result, row, E_CONDITION));
        }
        return 0;
}
