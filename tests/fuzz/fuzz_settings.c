/* What people type: the configuration, password files, urls, targets and the names of tables. */

#include "base/strv.h"
#include "base/text.h"
#include "config/url.h"
#include "fuzz.h"
#include "server/drivers.h"

#define LEAST                                                                        \
        "servers = ( { name = \"shop\"; url = \"postgresql://hde@db1/shop\"; } );\n" \
        "destinations = ( { name = \"replica\"; url = \"sqlite:{server}.db\"; } );\ntables = ( \"public.*\" );\n"

/* As Windows would save it, it says the same. */
static void must_survive_windows(const Config *config, const Field *file) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *again = NULL;
        _cleanup_(buffer_done) Buffer saved = {};

        if (!utf8_is_valid(file->data, file->size) || strchr(file->text, '\r'))
                return;

        buffer_puts(&saved, "\ufeff");
        FOREACH_ARRAY(c, file->data, file->size)
                buffer_put(&saved, *c == '\n' ? "\r\n" : c, *c == '\n' ? 2 : 1);
        must(config_parse(config->path, saved.data, saved.size, &again, &problems) == 0 && again->hash == config->hash);
}

static bool run_config(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *path = fuzz_write("hde.conf", fields);
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *config = NULL;
        int r = drivers_load_config(path, &config, &problems);

        must(r == 0 || problems.n_errors > 0);
        FOREACH_ARRAY(problem, problems.errors, problems.n_errors) {
                must_explain(problem);
                must(strstr(problem->message, path) && !isempty(problem->hint));
        }
        if (r < 0)
                return false;

        strv_free(drivers_outside_folders(config));
        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                (void) config_rules_hash(config, server);
                (void) config_rule(config, server, "public", "item");
        }
        must_survive_windows(config, fields);
        return true;
}

static void seed_config(Seeds *seeds) {
        SEED(seeds, LEAST);
        SEED(seeds,
             "\ufeff" LEAST "hdeid\u3000\uff1d 0x1F // a\r\nlogdir : \u201clog\u201d, /* b */ errfilesz = 1.5 MiB\n"
             "int_trc_filesz = 5000000000L; retry_interval = '1m ' \"30s\"; syslogout = TRUE # c");
        SEED(seeds,
             "sendcontrol = sendmst; sendprocnum = 8; schemachange = follow; statedir = \"a/../b\";\n"
             "nodes = ( east, { name = west; host = \"ops@west\"; } );\n"
             "servers = ( { name = shop; node = east; url = \"postgres://u:p%40@a:1,[::1]/d?sslmode=require\"; qufiles = 3;"
             " queuesize = 1M; qufullwarn = 0; overflowsize = 1G; slot = s; publication = p; },\n"
             "  { name = depot; node = west; url = \"postgresql://\"; passwordfile = \"pw\"; qufile001 = a; qufile002 = b; } );\n"
             "destinations = [ { name = a; url = \"postgresql:///a\"; conflict = source-wins; copy = false; },\n"
             "  { name = b; url = \"jsonl:{server}\"; group = [g, h]; vars = { n = 6; }; whenfull = detach; sendintvl = 1s; } ];\n"
             "tables = ( public.*, { name = 'public.\"A b\"'; exclude = true; }, { name = s.e; insertonly = true; origin = o; },\n"
             "  { name = s.c; server = shop; columns = [id, n];"
             " send = ( a, { to = @g; where = \"n = :n\"; as = \"t.u\"; } ); } );");

#if HAVE_RECEIVER
#define TLS "tls = { ca = a; cert = b; key = c; };"
        SEED(seeds, "receive = { listen = \"[::1]:7450\"; maxrow = 1G; " TLS " };\n"
                    "destinations = { name = shop; url = \"sqlite:shop\"; allow = [\"head-office\"]; };");
        SEED(seeds, "servers = { name = s; url = \"postgresql://\" }; tables = a.b;\n"
                    "destinations = { name = far; url = \"hde://far:7450/shop\"; " TLS " };");
#endif

        if (sink_find(&(Endpoint){.scheme = "kafka"}, NULL)->open)
                SEED(seeds,
                     "servers = { name = s; url = \"postgresql://\" }; tables = a.b;\n"
                     "destinations = { name = k; url = \"kafka://a:1,[::1]:2\"; topic = \"{server}.{schema}.{table}\";"
                     " options = { sasl.password = x; acks = all; ssl_ca_location = \"ca\"; }; };");
}

static bool run_password_file(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *path = fuzz_write("password", fields), *password = NULL;
        int r = endpoint_password(&(Endpoint){"shop", .password_file = path}, &password, NULL);

        must(r < 0 || (!isempty(password) && !strpbrk(password, "\r\n") && strstr(fields->text, password)));
        return r >= 0;
}

static void seed_password_file(Seeds *seeds) {
        SEED(seeds, "\ufeffa b\r\n");
}

static bool run_arguments(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *password = NULL, *url = url_take_password(fields[0].text, &password);
        _cleanup_(error_done) Error error = {};
        Target target;

        must(!password || url_may_hold_secret(fields[0].text));
        if (target_parse(fuzz_state()->config, fields[1].text, &target, &error) == 0)
                return true;
        must_explain(&error);
        return false;
}

static void seed_arguments(Seeds *seeds) {
        SEED(seeds, "postgresql://u:p%2F@h/d?a=b&password=c", "shop:audit");
}

/* A table's name as messages give it can be typed back. */
static bool run_table_name(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *schema = NULL, *name = NULL, *label = NULL, *schema_again = NULL, *name_again = NULL;

        if (table_name_parse(fields->text, &schema, &name) < 0 || !schema || !name)
                return false;

        label = table_label(schema, name);
        must(table_name_parse(label, &schema_again, &name_again) == 0);
        must(streq_ptr(schema, schema_again) && streq_ptr(name, name_again));
        return true;
}

static void seed_table_name(Seeds *seeds) {
        SEED(seeds, "Public\u3000. \"a\"\"b\"");
        SEED(seeds, "\"\u5e97\u00a0\".\u8868");
}

const FuzzPart fuzz_parts[] = {
        {run_config, seed_config},
        {run_password_file, seed_password_file},
        {run_arguments, seed_arguments},
        {run_table_name, seed_table_name},
        {},
};
