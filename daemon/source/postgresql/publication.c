/* hde's two publications. They are made before the slot and from then on only gain and lose tables: decoding sees the
 * catalogue as it was, and fails for ever on a change from a time when one of them did not exist. */

#include "base/map.h"
#include "source/postgresql/driver.h"

static void put_statement(Buffer *sql, const char *verb, const char *publication) {
        buffer_printf(sql, "%s ", verb);
        pg_put_name(sql, publication);
}

static int plan(PgSource *p, Publication publication, const PublishedTable *tables, size_t n_tables, Buffer *sql,
                Error *error) {
        const char *name = publication == PUBLISH_ALL ? p->source.server->slot : p->insert_publication;
        _cleanup_(map_done) Map wanted = {}, present = {};
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(p->control,
                          "SELECT prrelid, prrelid::regclass FROM pg_publication b"
                          " LEFT JOIN pg_publication_rel ON prpubid = b.oid WHERE pubname = $1",
                          (const char *[]){name, NULL}, "read the publications", &result, error);
        if (r < 0)
                return r;

        if (PQntuples(result) == 0) {
                put_statement(sql, "CREATE PUBLICATION", name);
                buffer_puts(sql, publication == PUBLISH_ALL ? ";\n" : " WITH (publish = 'insert, truncate');\n");
        }

        FOREACH_ARRAY(t, tables, n_tables)
                if (t->publication == publication)
                        map_put(&wanted, t->table->id, p);

        for (int row = 0; row < PQntuples(result); row++) {
                map_put(&present, pg_get_u64(result, row, 0), p);
                if (PQgetisnull(result, row, 0) || map_get(&wanted, pg_get_u64(result, row, 0)))
                        continue;
                put_statement(sql, "ALTER PUBLICATION", name);
                buffer_printf(sql, " DROP TABLE ONLY %s;\n", PQgetvalue(result, row, 1));
        }

        FOREACH_ARRAY(t, tables, n_tables) {
                if (t->publication != publication || map_get(&present, t->table->id))
                        continue;
                put_statement(sql, "ALTER PUBLICATION", name);
                buffer_puts(sql, " ADD TABLE ONLY ");
                pg_put_table(sql, t->table->schema, t->table->name);
                buffer_puts(sql, ";\n");
        }
        return 0;
}

int pg_publish(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};
        PgSource *p = pg_source(s);
        int r;

        r = plan(p, PUBLISH_ALL, tables, n_tables, &sql, error);
        if (r >= 0)
                r = plan(p, PUBLISH_INSERTS, tables, n_tables, &sql, error);
        if (r < 0 || sql.size == 0)
                return r;

        if (script) {
                buffer_printf(script, "BEGIN;\n%sCOMMIT;\n", buffer_string(&sql));
                return 0;
        }

        /* Statements that are sent together are one transaction. */
        r = pg_query(p->control, buffer_string(&sql), "publish the tables", NULL, error);
        if (r == -EACCES)
                error_hint(error, "Have the owner run what hdeprep --sql prints, then run this again.");
        return r;
}

int pg_drop_publications(PgSource *p, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        /* Those that a DBA made for hde stay the DBA's. */
        r = pg_query_with(p->control,
                          "SELECT 'DROP PUBLICATION ' || string_agg(quote_ident(pubname), ', ') FROM pg_publication"
                          " WHERE pubname IN ($1, $2) AND pg_has_role(pubowner, 'USAGE')",
                          (const char *[]){p->source.server->slot, p->insert_publication, NULL},
                          "read the publications", &result, error);
        if (r < 0 || PQgetisnull(result, 0, 0))
                return r;
        return pg_query(p->control, PQgetvalue(result, 0, 0), "drop the publications", NULL, error);
}

void pg_put_publication_names(const PgSource *p, Buffer *b) {
        pg_put_name(b, p->source.server->slot);
        buffer_putc(b, ',');
        pg_put_name(b, p->insert_publication);
}
