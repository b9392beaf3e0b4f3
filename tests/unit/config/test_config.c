#include "fixture.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "config/config.h"

#define SERVERS "servers = ( { name = \"shop\"; url = \"postgresql://hde@db1/shop\"; } );\n"
#define DESTINATIONS "destinations = ( { name = \"replica\"; url = \"postgresql://hde@db2/shop\"; } );\n"
#define TABLES "tables = ( \"public.*\" );\n"
#define LEAST SERVERS DESTINATIONS TABLES

/* Each puts its text on line 2. */
#define WITH_TOP(text) "\n" text "\n" LEAST
#define WITH_SERVER(text) \
        "servers = ( { name = \"shop\"; url = \"postgresql:///shop\";\n" text " } );\n" DESTINATIONS TABLES
#define WITH_SERVERS(text) "servers = (\n" text "\n);\n" DESTINATIONS TABLES
#define WITH_DESTINATIONS(text) "destinations = (\n" text "\n);\n" SERVERS TABLES
#define WITH_TABLES(text)                                                                                        \
        "tables = (\n" text "\n);\n" SERVERS "destinations = ( { name = \"replica\"; url = \"sqlite:r\"; },\n"   \
        "{ name = \"osaka\"; url = \"sqlite:o\"; group = [\"branches\", \"west\"]; vars = { branch = 6; }; },\n" \
        "{ name = \"kobe\"; url = \"sqlite:k\"; group = \"branches\"; } );\n"
#define WITH_SEND(text) WITH_TABLES("{ name = \"public.t\"; send = ( " text " ); }")

static Config *parse_bytes(const char *data, size_t size) {
        _cleanup_(error_list_done) ErrorList problems = {};
        Config *c = NULL;

        if (config_parse("/etc/hde/hde.conf", data, size, &c, &problems) < 0)
                fail_msg("%s\nin: %s", problems.errors[0].message, data);
        return c;
}

static Config *parse(const char *text) {
        return parse_bytes(text, strlen(text));
}

static uint64_t hash_of(const char *text) {
        _cleanup_(config_freep) Config *c = parse(text);

        return c->hash;
}

static ErrorList problems_of(const char *text) {
        ErrorList problems = {};
        Config *c = NULL;

        if (config_parse("/etc/hde/hde.conf", text, strlen(text), &c, &problems) >= 0)
                fail_msg("accepted: %s", text);
        assert_null(c);
        FOREACH_ARRAY(error, problems.errors, problems.n_errors) {
                assert_int_equal(error->code, MSG_CONFIG);
                assert_non_null(error->hint);
        }
        return problems;
}

typedef struct Mistake {
        const char *text, *message, *hint;
} Mistake;

static void check_mistakes_on_line_2(const Mistake *mistakes, size_t n) {
        FOREACH_ARRAY(m, mistakes, n) {
                _cleanup_(error_list_done) ErrorList problems = problems_of(m->text);

                assert_contains(problems.errors[0].message, m->message);
                assert_contains(problems.errors[0].message, "/etc/hde/hde.conf:2: ");
                assert_contains(problems.errors[0].hint, m->hint);
                if (problems.n_errors > 1)
                        fail_msg("also: %s\nin: %s", problems.errors[1].message, m->text);
        }
}

static void test_three_lines_give_the_defaults(void **state) {
        _cleanup_(config_freep) Config *c = parse(LEAST);
        const ServerConfig *s = config_server(c, "shop");
        const DestinationConfig *d = config_destination(c, "replica");

        assert_string_equal(c->hdeid, "00");
        assert_string_equal(c->state_folder, "/var/lib/hde");
        assert_string_equal(c->log_folder, "/var/log/hde");
        assert_int_equal(c->error_file_bytes, MIB);
        assert_int_equal(c->trace_file_bytes, 4 * MIB);
        assert_int_equal(c->trace_interval_usec, 10 * USEC_PER_SEC);
        assert_int_equal(c->retry_interval_usec, 30 * USEC_PER_SEC);
        assert_int_equal(c->extract_delay_limit_usec, 300 * USEC_PER_SEC);
        assert_int_equal(c->send_delay_limit_usec, 300 * USEC_PER_SEC);
        assert_false(c->send_master);
        assert_int_equal(c->n_pooled_senders, 4);

        assert_ptr_equal(s->node, config_node(c, "node"));
        assert_string_equal(s->slot, "hde_00_shop");
        assert_string_equal(s->folder, "/var/lib/hde/shop");
        assert_int_equal(strv_length(s->queue_files), 4);
        assert_string_equal(s->queue_files[3], "/var/lib/hde/shop/queue.004");
        assert_int_equal(s->queue_file_bytes, 256 * MIB);
        assert_int_equal(s->overflow_bytes, 16 * GIB);
        assert_int_equal(s->warn_free_files, 1);
        assert_string_equal(s->endpoint.credential, "hde.server.shop");

        assert_true(d->copy);
        assert_false(d->detach_when_full);
        assert_int_equal(d->send_interval_usec, 0);
        assert_string_equal(d->endpoint.location, "/etc/hde/hde.conf:2");
        assert_string_equal(d->endpoint.credential, "hde.destination.replica");
        assert_true(config_sends(c, s, d));
        assert_null(config_destination(c, "Replica"));
}

static void test_paths_and_slots_are_derived_as_documented(void **state) {
        _cleanup_(config_freep) Config *c =
                parse("statedir = \"./state/\"; hdeid = \"a\";\n"
                      "servers = ( { name = \"Shop-1\"; url = \"Postgres://db/Shop\"; passwordfile = \"shop.pw\";\n"
                      "  qufile002 = \"b.q\"; qufile001 = \"/mnt//a.q\"; } );\n" DESTINATIONS TABLES);

        assert_string_equal(c->hdeid, "0A");
        assert_string_equal(c->log_folder, "/etc/hde/state/log");
        assert_string_equal(c->servers[0].slot, "hde_0a_shop_1");
        assert_string_equal(c->servers[0].endpoint.url, "postgresql://db/Shop");
        assert_string_equal(c->servers[0].endpoint.password_file, "/etc/hde/shop.pw");
        assert_string_equal(c->servers[0].queue_files[0], "/mnt/a.q");
        assert_string_equal(c->servers[0].queue_files[1], "/etc/hde/state/b.q");
        assert_null(c->servers[0].queue_files[2]);
}

static void test_typed_forms_equal_the_clean_one(void **state) {
        static const char *const forms[] = {
                "\ufeff" LEAST,
                LEAST "# no newline",
                LEAST "// no newline",
                "# \x93\xfa\x96\x7b in Shift_JIS\n" LEAST,
                SERVERS DESTINATIONS "# a\r\ntables = (\r\n\"public.*\"\r\n);\r\n",
                SERVERS DESTINATIONS "# a\rtables = (\r\"public.*\"\r);\r",
                SERVERS DESTINATIONS "tables = ( \"public.*\", );",
                SERVERS DESTINATIONS "tables\u3000=\u00a0[ { name : \"public.*\", }, ]",
                SERVERS DESTINATIONS "tables \uff1d \uff08\u201cpublic.*\u201d\uff09\uff1b",
                SERVERS DESTINATIONS "TABLES = ' PUBLIC.* '",
                SERVERS DESTINATIONS "tables = ( /* all */ public.* )",
                TABLES DESTINATIONS "servers = { URL = \"POSTGRES://hde@db1\" \"/shop\"; name = shop }",
                LEAST "sendcontrol = \"NodeMst\"; hdeid = 00; sendprocnum = \"4\"; retry_interval = 30 s;",
                SERVERS TABLES
                "destinations = [ { name = \"replica\"; url = \"postgresql://hde@db2/shop\"; copy = TRUE; } ];",
        };

        FOREACH_ARRAY(form, forms, ELEMENTSOF(forms))
                if (hash_of(*form) != hash_of(LEAST))
                        fail_msg("differs: %s", *form);
}

static void test_utf16_is_read(void **state) {
        _cleanup_(buffer_done) Buffer b = {};
        _cleanup_(config_freep) Config *c = NULL;

        buffer_puts(&b, "\xff\xfe");
        for (const char *p = LEAST; *p; p++)
                buffer_put(&b, (char[]){*p, 0}, 2);
        c = parse_bytes(b.data, b.size);
        assert_int_equal(c->hash, hash_of(LEAST));
}

static void test_sizes_and_times_are_read_in_every_spelling(void **state) {
        static const struct {
                const char *size, *time;
                uint64_t bytes, usec;
        } cases[] = {
                {"256M", "90", 256 * MIB, 90 * USEC_PER_SEC},
                {"256MB", "1.5min", 256 * MIB, 90 * USEC_PER_SEC},
                {"\"256 MiB\"", "\"1m 30s\"", 256 * MIB, 90 * USEC_PER_SEC},
                {"256\u3000MiB\u3000", "90\u00a0s", 256 * MIB, 90 * USEC_PER_SEC},
                {"256 mb", "250 MS", 256 * MIB, 250 * USEC_PER_MSEC},
                {"268435456", "0", 256 * MIB, 0},
                {"0x10000000", "\"2 hours\"", 256 * MIB, 7200 * USEC_PER_SEC},
                {"\"1.5g\"", "0.5", 1536 * MIB, 500 * USEC_PER_MSEC},
                {"5000000000", "1d", 5000000000, 86400 * USEC_PER_SEC},
                {"5000000000L", "010", 5000000000, 10 * USEC_PER_SEC},
        };

        FOREACH_ARRAY(t, cases, ELEMENTSOF(cases)) {
                _cleanup_free_ char *text =
                        xasprintf(TABLES "servers = ( { name = \"s\"; url = \"postgresql://\"; queuesize = %s; } );\n"
                                         "destinations = ( { name = \"d\"; url = \"sqlite:d\"; sendintvl = %s } );",
                                  t->size, t->time);
                _cleanup_(config_freep) Config *c = parse(text);

                assert_int_equal(c->servers[0].queue_file_bytes, t->bytes);
                assert_int_equal(c->destinations[0].send_interval_usec, t->usec);
        }
}

static void test_variables_keep_every_digit_and_character(void **state) {
        _cleanup_(config_freep) Config *c = parse(WITH_DESTINATIONS(
                "{ name = \"d\"; url = \"sqlite:d\"; vars = { Big = 123456789012345678901234567890; price = -0.10;"
                " on = TRUE; text = \" \u3000[a], # \\\"b\\\" \\\\\"; raw = 'a\\n\"'; }; }"));
        static const char *const values[] = {"123456789012345678901234567890", "-0.10", "true",
                                             " \u3000[a], # \"b\" \\", "a\\n\""};

        assert_int_equal(c->destinations[0].n_variables, ELEMENTSOF(values));
        assert_string_equal(c->destinations[0].variables[0].name, "big");
        for (size_t i = 0; i < ELEMENTSOF(values); i++)
                assert_string_equal(c->destinations[0].variables[i].value, values[i]);
}

static void test_bad_syntax_gets_its_line_and_cause(void **state) {
        static const Mistake mistakes[] = {
                {"\nstatedir = \"/a;\n", "no closing quote", "double quotes"},
                {"\nstatedir = \"/a\"b\";\n", "after the closing quote", "\\\""},
                {"statedir = \"/a;\nlogdir = \"/b\";\n", "after the closing quote", "begins on line 1"},
                {WITH_TOP("statedir = /var/hde;"), "Expected a value", "double quotes"},
                {WITH_TOP("statedir = a#1;"), "needs them", "double quotes"},
                {WITH_TOP("statedir = \"\xe9\";"), "not valid UTF-8", "Save"},
                {WITH_TOP("statedir = \"a\\x00b\";"), "\\x00", "backslash"},
                {WITH_TOP("statedir \"a\";"), "Expected =", "name = value"},
                {WITH_TOP("errfilesz = 1,048,576;"), "comma", "1048576"},
                {WITH_TOP("/* open"), "never ends", "*/"},
                {WITH_TOP("@include \"more.conf\""), "@include", "this file"},
                {WITH_TOP(")"), "closes nothing", "pairs"},
                {WITH_TOP("a = ((((((((((((((((((("), "more than 16 deep", "pairs"},
                {WITH_TOP("hdeid = \"01\"; hdeid = \"02\";"), "twice", "Keep one"},
                {WITH_TOP("hdeid = \"01\"; HDEID = \"02\";"), "hdeid is given twice", "line 2"},
                {WITH_TOP("true = 1;"), "Expected name = value", "named true or false"},
                {"\ntables = ( \"a.b\"\n\n", "never closed", "pairs"},
                {"tables = (\n\"a.b\" };", "to close the ( of line 1", "pairs"},
                {WITH_TABLES("\"public.a\" \"public.b\""), "comma between two strings", "Add the comma"},
                {WITH_SERVERS("name = \"shop\";"), "found a setting", "{ }"},
        };

        check_mistakes_on_line_2(mistakes, ELEMENTSOF(mistakes));
}

static void test_bad_values_get_what_was_expected(void **state) {
        static const Mistake mistakes[] = {
                {WITH_TOP("statdir = \"a\";"), "Unknown setting statdir", "Did you mean statedir?"},
                {WITH_TOP("colour = \"green\";"), "Unknown setting", "nearest known"},
                {SERVERS "table = \"public.*\";" DESTINATIONS, "Unknown setting table", "tables?"},
                {WITH_TOP("hdeid = \"100\";"), "two hexadecimal digits", "\"FF\""},
                {WITH_TOP("hdeid = ( 1 );"), "found a list", "brackets"},
                {WITH_TOP("statedir = \"~/hde\";"), "a path", "~"},
                {WITH_TOP("sendcontrol = \"pool\";"), "\"nodemst\" or \"sendmst\"", "nodemst"},
                {WITH_TOP("sendprocnum = 4294967297;"), "from 1 to 64", "range"},
                {WITH_TOP("sendprocnum = -1;"), "from 1 to 64", "range"},
                {WITH_TOP("retry_interval = \"1h 30\";"), "a time", "30s"},
                {WITH_TOP("retry_interval = 0;"), "from 1 ms", "30s"},
                {WITH_TOP("nodes = ( { name = \"master\"; } );"), "cannot be named", "error and trace"},
                {WITH_TOP("nodes = ( { name = \"receive\"; } );"), "cannot be named", "error and trace"},
                {WITH_TOP("nodes = ( { name = \"a\"; host = \"-oProxyCommand\"; } );"), "[USER@]HOST", "ssh"},
                {WITH_SERVER("password = \"x\";"), "Unknown setting password", "passwordfile"},
                {WITH_SERVER("queuesize = 256;"), "from 1 MiB", "in bytes"},
                {WITH_SERVER("queuesize = \"1,5G\";"), "a size", "commas"},
                {WITH_SERVER("overflowsize = \"99999999999999999999T\";"), "a size", "256M"},
                {WITH_SERVER("qufiles = 17;"), "from 2 to 16", "range"},
                {WITH_SERVER("qufiles = 3; qufullwarn = 3;"), "0 to 2", "Lower"},
                {WITH_SERVER("qufile001 = \"a\";"), "at least two", "qufile002"},
                {WITH_SERVER("qufile001 = \"a\"; qufile003 = \"b\";"), "qufile002 before qufile003", "gaps"},
                {WITH_SERVER("qufiles = 2; qufile001 = \"a\"; qufile002 = \"b\";"), "Both", "Keep"},
                {WITH_SERVER("qufile001 = \"a\"; qufile002 = \"/var/lib/hde/./a\";"), "already a queue file", "own"},
                {WITH_SERVER("qufile001 = \"a\"; qufile002 = \"shop/status\";"), "another use", "own"},
                {WITH_SERVER("qufile001 = \"a\"; qufile002 = \"b\"; }, { name = \"b\"; url = \"postgresql://\";"),
                 "another use", "own"},
                {WITH_SERVER(
                         "}, { name = \"b\"; url = \"postgresql://\"; qufile001 = \"x\"; qufile002 = \"shop/queue.001\";"),
                 "of server shop", "own"},
                {WITH_SERVER("node = \"nod\";"), "name of a node", "\"node\"?"},
                {WITH_SERVER("}, { name = \"shop\"; url = \"postgresql://\";"), "already a server", "own"},
                {WITH_SERVER("}, { name = \"SHOP\"; url = \"postgresql://\";"), "collide", "Rename"},
                {WITH_SERVERS("{ name = \"node\"; url = \"postgresql://\"; }"), "named like node", "Rename"},
                {WITH_SERVERS("{ name = \"prep\"; url = \"postgresql://\"; }"), "cannot be named", "state folder"},
                {WITH_SERVERS("{ name = \"../a\"; url = \"postgresql://\"; }"), "a name", "32"},
                {WITH_SERVERS("{ name = \"a\"; }"), "the setting url", "postgresql://"},
                {WITH_SERVERS("{ url = \"postgresql://\"; slot = s; publication = p; }"), "the setting name", "name ="},
                {WITH_SERVERS("{ name = \"a\"; url = \"postgresql://\"; }") "nodes = ( east, west );",
                 "the setting node", "east"},
                {WITH_DESTINATIONS("{ name = \"a\"; url = \"a.db\"; }"), "a url", "sqlite:PATH"},
                {WITH_DESTINATIONS("{ name = \"a\"; url = \"sqlite:a\"; copy = \"maybe\"; }"), "true or false", "copy"},
                {WITH_DESTINATIONS("{ name = \"a\"; url = \"sqlite:a\"; vars = { a = [1]; }; }"), "for a", "one value"},
                {WITH_DESTINATIONS("{ name = \"a\"; url = \"sqlite:a\"; vars = { a = 1; A = 2; }; }"), "twice", "case"},
                {WITH_DESTINATIONS("{ name = \"a\"; url = \"sqlite:a\"; vars = 6; }"), "a group", "vars = {"},
                {WITH_DESTINATIONS("{ name = \"a-b\"; url = \"sqlite:a\"; }, { name = \"a_b\"; url = \"sqlite:b\"; }"),
                 "a-b and a_b collide", "bus"},
        };

        check_mistakes_on_line_2(mistakes, ELEMENTSOF(mistakes));
}

static void test_bad_table_entries_get_the_way_out(void **state) {
        static const Mistake mistakes[] = {
                {WITH_TABLES("\"orders\""), "SCHEMA.TABLE", "public.orders"},
                {WITH_TABLES("\"public.order_*\""), "SCHEMA.TABLE", "whole table part"},
                {WITH_TABLES("\"*.orders\""), "SCHEMA.TABLE", "both parts"},
                {WITH_TABLES("\"*.*\", \" * . * \""), "*.* already has an entry", "Merge the two entries"},
                {WITH_SEND("{ to = \"kobe\"; as = \"*.*\"; }"), "SCHEMA.*", "quotes"},
                {WITH_TABLES("\"public.Order Lines\""), "SCHEMA.TABLE", "quotes"},
                {WITH_TABLES("\"public.t\", \"PUBLIC.\\\"t\\\"\""), "already has an entry", "Merge the two entries"},
                {WITH_TABLES("{ name = \"public.t\"; server = \"shpo\"; }"), "name of a server", "\"shop\"?"},
                {WITH_TABLES("{ name = \"public.*\"; columns = [\"id\"]; }"), "pattern", "entry of its own"},
                {WITH_TABLES("{ name = \"public.t\"; columns = []; }"), "at least one", "leave"},
                {WITH_TABLES("{ name = \"public.t\"; columns = [\"id\", \"ID\"]; }"), "twice", "Remove"},
                {WITH_TABLES("{ name = \"public.t\"; columns = \"id, a\"; }"), "one column", "quotes"},
                {WITH_TABLES("{ name = \"public.t\"; columns = [\"id\"]; origin = \"id\"; }"), "origin",
                 "another name"},
                {WITH_TABLES("{ name = \"public.t\"; exclude = true; send = \"kobe\"; }"), "excluded",
                 "every destination"},
                {WITH_TABLES("{ name = \"public.*\"; send = { to = \"kobe\"; as = \"t\"; }; }"), "same name",
                 "SCHEMA.*"},
                {WITH_SEND(""), "at least one", "leave"},
                {WITH_SEND("\"replika\""), "name of a destination", "\"replica\"?"},
                {WITH_SEND("\"@branch\""), "name of a group", "\"@branches\"?"},
                {WITH_SEND("\"kobe\", \"kobe\""), "twice", "OR"},
                {WITH_SEND("{ to = \"kobe\"; where = \"a = = 1\"; }"), "at: = 1", "single quotes"},
                {WITH_SEND("{ to = \"@branches\"; where = \"a = :branch\"; }"), "destination kobe does not set",
                 "vars"},
                {WITH_SEND("\"@west\", { to = \"@branches\"; where = \"a = 1\"; }"), "osaka is in both", "\"osaka\""},
        };

        check_mistakes_on_line_2(mistakes, ELEMENTSOF(mistakes));
}

static void test_all_mistakes_come_at_once_in_the_order_of_their_lines(void **state) {
        _cleanup_(error_list_done) ErrorList problems =
                problems_of("tables = ( { name = \"a.b\"; send = { to = \"x\"; where = \"a = 1\n AND b = 2\"; }; },\n"
                            "  \"c\"\n\n);\nhdeid = \"zz\";\n" SERVERS DESTINATIONS "colour = 1;");
        static const char *const places[] = {":1: ", ":3: ", ":6: ", ":9: "};

        assert_int_equal(problems.n_errors, ELEMENTSOF(places));
        for (size_t i = 0; i < ELEMENTSOF(places); i++)
                assert_contains(problems.errors[i].message, places[i]);
}

static void test_no_mistake_shows_a_password(void **state) {
        static const char *const texts[] = {
                WITH_SERVERS("\"postgresql://u:s3cret@h/d\""),
                WITH_SERVERS("{ name = \"a\"; url = \"host=h password=s3cret\"; }"),
                WITH_SERVERS("{ name = \"a\"; url = postgresql://u:s3cret@h/d; }"),
                WITH_SERVERS("{ name = \"a\"; url = \"postgresql://u:a\"s3cret@h/d\"; }"),
                WITH_SERVERS("{ name = \"a; url = \"postgresql://u:s3cret@h/d\"; }"),
                WITH_SERVER("password = \"s3cret\";"),
                WITH_SERVER("node = \"postgresql://u:s3cret@h/d\";"),
                WITH_SERVER("passwordfile = \"$s3cret\";"),
                WITH_TOP("nodes = { name = \"a\"; host = \"u:s3cret@h\"; };"),
                WITH_SEND("{ to = \"kobe\"; where = \"a://u:s3cret@h\"; }"),
        };

        FOREACH_ARRAY(text, texts, ELEMENTSOF(texts)) {
                _cleanup_(error_list_done) ErrorList problems = problems_of(*text);

                FOREACH_ARRAY(error, problems.errors, problems.n_errors) {
                        assert_null(strstr(error->message, "s3cret"));
                        assert_null(strstr(error->hint, "s3cret"));
                }
        }
}

static void test_syslogout_is_a_notice(void **state) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *c = NULL;
        const char *text = WITH_TOP("syslogout = true;");

        assert_int_equal(config_parse("/a.conf", text, strlen(text), &c, &problems), 0);
        assert_int_equal(problems.n_errors, 1);
        assert_int_equal(problems.errors[0].code, MSG_CONFIG_NOTICE);
        assert_contains(problems.errors[0].message, "/a.conf:2: syslogout");
}

#define WITH_URL(url) WITH_SERVERS("{ name = \"a\"; url = \"postgresql://" url "\"; }")

static void test_hash_ignores_passwords_and_sees_the_rest(void **state) {
        assert_int_equal(hash_of(WITH_URL("u:one@h/d")), hash_of(WITH_URL("u@h/d")));
        assert_int_equal(hash_of(WITH_URL("u@h/d?password=a@b&port=1")), hash_of(WITH_URL("u@h/d?port=1")));
        assert_int_equal(hash_of(WITH_URL("h?password=a@b")), hash_of(WITH_URL("h")));
        assert_int_not_equal(hash_of(WITH_URL("u:one@h/d")), hash_of(WITH_URL("u:one@i/d")));
        assert_int_not_equal(hash_of(WITH_URL("h/d?port=1")), hash_of(WITH_URL("h/d?port=2")));
        assert_int_not_equal(hash_of(WITH_SERVER("qufiles = 2;")), hash_of(WITH_SERVER("qufiles = 3;")));
        assert_int_not_equal(hash_of(WITH_SEND("\"kobe\"")), hash_of(WITH_SEND("\"osaka\"")));
}

/* Destination N stands on line N. */
static char *with_many_destinations(size_t n, const char *control, const char *extra) {
        Buffer b = {};

        buffer_puts(&b, "destinations = (");
        for (size_t i = 1; i <= n; i++)
                buffer_printf(&b,
                              "{ name = \"b%zu\"; url = \"sqlite:%zu\"; group = \"all\"; vars = { n = %zu; }; %s },\n",
                              i, i, i, extra);
        buffer_printf(&b,
                      "); sendcontrol = \"%s\";" SERVERS
                      "tables = ( { name = \"a.b\"; send = { to = \"@all\"; where = \"n = :n\"; }; } );",
                      control);
        return buffer_take_string(&b);
}

static void test_destination_beyond_the_limit_is_refused_with_the_way_out(void **state) {
        static const struct {
                size_t limit;
                const char *control, *place, *hint;
        } cases[] = {{64, "nodemst", ":65: ", "\"sendmst\""}, {4096, "sendmst", ":4097: ", "second installation"}};

        FOREACH_ARRAY(t, cases, ELEMENTSOF(cases)) {
                _cleanup_free_ char *most = with_many_destinations(t->limit, t->control, "");
                _cleanup_free_ char *more = with_many_destinations(t->limit + 1, t->control, "");
                _cleanup_(error_list_done) ErrorList problems = problems_of(more);
                _cleanup_(config_freep) Config *c = parse(most);

                assert_int_equal(c->n_destinations, t->limit);
                FOREACH_ARRAY(d, c->destinations, c->n_destinations)
                        assert_ptr_equal(config_destination(c, d->name), d);
                assert_int_equal(problems.n_errors, 1);
                assert_contains(problems.errors[0].message, t->place);
                assert_contains(problems.errors[0].hint, t->hint);
        }
}

static void test_flood_of_mistakes_is_cut_and_counted(void **state) {
        _cleanup_free_ char *text = with_many_destinations(150, "sendmst", "cpy = true;");
        _cleanup_(error_list_done) ErrorList problems = problems_of(text);

        assert_int_equal(problems.n_errors, CONFIG_MISTAKES_MAX + 1);
        assert_contains(problems.errors[CONFIG_MISTAKES_MAX].message, "50 more mistakes");
}

static void test_most_specific_entry_decides(void **state) {
        _cleanup_(config_freep) Config *c = parse(
                "servers = ( { name = \"a\"; url = \"postgresql://\"; }, { name = \"b\"; url = \"postgresql://\"; } );" DESTINATIONS
                "tables = ( { name = \"s.*\"; server = \"B\"; exclude = true; }, \"s.*\","
                "{ name = \"s.t\"; server = \"a\"; }, { name = \"s.t\"; exclude = true; },"
                "{ name = \"*.*\"; server = \"a\"; } );");
        const ServerConfig *a = &c->servers[0], *b = &c->servers[1];

        assert_ptr_equal(config_rule(c, b, "s", "u"), &c->rules[0]);
        assert_ptr_equal(config_rule(c, a, "s", "u"), &c->rules[1]);
        assert_ptr_equal(config_rule(c, a, "s", "t"), &c->rules[2]);
        assert_ptr_equal(config_rule(c, b, "s", "t"), &c->rules[3]);
        assert_ptr_equal(config_rule(c, a, "other", "t"), &c->rules[4]);
        assert_null(config_rule(c, a, "hde", "position"));
        assert_null(config_rule(c, b, "other", "t"));
        assert_true(config_sends(c, a, c->destinations));
        assert_false(config_sends(c, b, c->destinations));
        assert_int_not_equal(config_rules_hash(c, a), config_rules_hash(c, b));
}

static void test_own_send_entry_beats_the_group(void **state) {
        _cleanup_(config_freep) Config *c = parse(WITH_SEND(
                "{ to = \"@Branches\"; where = \"a = :Branch\"; as = \"Old.*\"; }, { to = \"KOBE\"; as = \"\\\"K\\\"\"; }"));
        _cleanup_(table_rule_done) TableRule copy = {};
        const SendRule *osaka, *kobe;

        table_rule_copy(&c->rules[0], &copy);
        osaka = rule_send_to(&copy, config_destination(c, "osaka"));
        kobe = rule_send_to(&copy, config_destination(c, "kobe"));
        assert_string_equal(osaka->where, "a = :Branch");
        assert_string_equal(osaka->as_schema, "old");
        assert_null(osaka->as_name);
        assert_null(kobe->where);
        assert_string_equal(kobe->as_name, "K");
        assert_null(rule_send_to(&copy, config_destination(c, "replica")));
        assert_false(config_sends(c, c->servers, config_destination(c, "replica")));
}

static void test_targets_name_a_node_a_server_or_a_destination(void **state) {
        _cleanup_(config_freep) Config *c =
                parse("nodes = ( east, west ); servers = ( { name = a; node = east; url = \"postgresql://\"; },"
                      "{ name = b; node = west; url = \"postgresql://\"; } );" DESTINATIONS TABLES);
        _cleanup_(error_done) Error error = {};
        Target t;

        assert_int_equal(target_parse(c, NULL, &t, &error), 0);
        assert_true(target_covers_server(&t, &c->servers[1]) && target_covers_destination(&t, "any"));
        assert_int_equal(target_parse(c, "east", &t, &error), 0);
        assert_true(target_covers_server(&t, &c->servers[0]) && !target_covers_server(&t, &c->servers[1]));
        assert_int_equal(target_parse(c, "b:gone", &t, &error), 0);
        assert_ptr_equal(t.node, config_node(c, "west"));
        assert_true(target_covers_destination(&t, "gone") && !target_covers_destination(&t, "replica"));

        assert_int_equal(target_parse(c, "east:replica", &t, &error), -ENOENT);
        assert_contains(error.hint, "Servers: a, b");
        assert_int_equal(target_parse(c, "replica", &t, &error), -ENOENT);
        assert_contains(error.hint, "a:replica");
        assert_int_equal(target_parse(c, "a:", &t, &error), -EINVAL);
        assert_int_equal(error.code, MSG_USAGE);
}

static void test_nodes_without_host_are_local_unless_another_names_this_machine(void **state) {
        struct utsname system;

        assert_int_equal(uname(&system), 0);
        const char *const hosts[] = {"elsewhere.invalid", system.nodename, "localhost:22"};

        for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
                _cleanup_free_ char *text = xasprintf(
                        WITH_SERVER("node = east;") "nodes = ( east, { name = west; host = \"ops@%s\"; } );", hosts[i]);
                _cleanup_(config_freep) Config *c = parse(text);

                assert_int_equal(config_node_is_local(c, &c->nodes[0]), i == 0);
                assert_int_equal(config_node_is_local(c, &c->nodes[1]), i > 0);
        }
}

static void test_file_is_found_through_the_environment_and_bounded(void **state) {
        _cleanup_free_ char *path = path_resolve(*state, "a.conf"), *folder = path_resolve(*state, "state");
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *c = NULL;
        const char *text = WITH_TOP("statedir = \"state\";");

        assert_int_equal(setenv("HDE_CONFIG", path, 1), 0);
        assert_int_equal(config_load(NULL, &c, &problems), -ENOENT);
        assert_contains(problems.errors[0].hint, "--config");

        assert_int_equal(file_replace(path, text, strlen(text), 0600, NULL), 0);
        assert_int_equal(config_load(NULL, &c, &problems), 0);
        assert_string_equal(c->state_folder, folder);

        assert_int_equal(truncate(path, CONFIG_BYTES_MAX + 1), 0);
        assert_int_equal(config_load(path, &c, &problems), -EFBIG);
        assert_contains(problems.errors[1].message, "larger than 8 MiB");
}

static void test_sample_sets_nothing_and_its_examples_load(void **state) {
        _cleanup_free_ char *program = realpath("/proc/self/exe", NULL), *folder = path_parent(program);
        _cleanup_free_ char *path = path_resolve(folder, "../../config/hde.conf");
        _cleanup_(buffer_done) Buffer sample = {}, examples = {};
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *c = NULL;

        assert_int_equal(file_read_all(path, MIB, &sample), 0);
        problems = problems_of(buffer_string(&sample));
        assert_int_equal(problems.n_errors, 3);
        assert_contains(problems.errors[0].message, "Expected the setting servers");

        for (const char *p = sample.data; *p; p++)
                if (!(*p == '#' && p[1] != '#' && (p == sample.data || p[-1] == '\n')))
                        buffer_putc(&examples, *p);
        c = parse(buffer_string(&examples));
        assert_int_equal(c->n_destinations, 5);
        assert_int_equal(c->n_rules, 4);
        assert_true(c->follow_schema);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_three_lines_give_the_defaults),
                cmocka_unit_test(test_paths_and_slots_are_derived_as_documented),
                cmocka_unit_test(test_typed_forms_equal_the_clean_one),
                cmocka_unit_test(test_utf16_is_read),
                cmocka_unit_test(test_sizes_and_times_are_read_in_every_spelling),
                cmocka_unit_test(test_variables_keep_every_digit_and_character),
                cmocka_unit_test(test_bad_syntax_gets_its_line_and_cause),
                cmocka_unit_test(test_bad_values_get_what_was_expected),
                cmocka_unit_test(test_bad_table_entries_get_the_way_out),
                cmocka_unit_test(test_all_mistakes_come_at_once_in_the_order_of_their_lines),
                cmocka_unit_test(test_no_mistake_shows_a_password),
                cmocka_unit_test(test_syslogout_is_a_notice),
                cmocka_unit_test(test_hash_ignores_passwords_and_sees_the_rest),
                cmocka_unit_test(test_destination_beyond_the_limit_is_refused_with_the_way_out),
                cmocka_unit_test(test_flood_of_mistakes_is_cut_and_counted),
                cmocka_unit_test(test_most_specific_entry_decides),
                cmocka_unit_test(test_own_send_entry_beats_the_group),
                cmocka_unit_test(test_targets_name_a_node_a_server_or_a_destination),
                cmocka_unit_test(test_nodes_without_host_are_local_unless_another_names_this_machine),
                folder_test(test_file_is_found_through_the_environment_and_bounded),
                cmocka_unit_test(test_sample_sets_nothing_and_its_examples_load),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
