/* Loads the configuration file, and parses its top-level settings. */

#include <malloc.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"
#include "config/parse/reader.h"
#include "config/parse/scanner.h"

static void parse_hdeid(Reader *r, const Item *item, void *field) {
        const char *digits = startswith(item->text, "0x") ? item->text + 2 : item->text;
        size_t size = strlen(digits);

        if (size < 1 || size > 2 || strspn(digits, "0123456789abcdefABCDEF") != size) {
                error_hint(reader_expected(r, item, "two hexadecimal digits"), "Give one of \"00\" to \"FF\".");
                return;
        }
        (void) snprintf(field, sizeof r->config->hdeid, "%02X", (uint8_t) strtoul(digits, NULL, 16));
        reader_hash_text(r, field);
}

static void parse_statedir(Reader *r, const Item *item, void *config) {
        Config *c = config;

        parse_path(r, item, &c->state_folder);
        /* After a mistake the rest of the file is still checked. */
        if (!c->state_folder)
                c->state_folder = xstrdup(HDE_STATE_FOLDER);
        c->log_folder = item->node ? path_tidy(c->state_folder, "log") : xstrdup(HDE_LOG_FOLDER);
}

static void parse_logdir(Reader *r, const Item *item, void *field) {
        string_replace(field, read_path(r, item, r->folder));
}

static void parse_syslogout(Reader *r, const Item *item, void *config) {
        error_hint(reader_notice(r, item->line, "syslogout has no effect: the journal takes its place."),
                   "Remove it. journalctl SYSLOG_IDENTIFIER=hde shows the messages.");
}

#define FIELD(name) offsetof(Config, name)
#define FILE_BYTES .min = KIB, .max = 16 * GIB
#define INTERVAL .min = USEC_PER_MSEC, .max = DURATION_USEC_MAX

static const Setting top_settings[] = {
        {"hdeid", parse_hdeid, FIELD(hdeid), "00"},
        {"statedir", parse_statedir, 0, HDE_STATE_FOLDER},
        {"logdir", parse_logdir, FIELD(log_folder)},
        {"errfilesz", parse_size, FIELD(error_file_bytes), "1M", FILE_BYTES},
        {"int_trc_filesz", parse_size, FIELD(trace_file_bytes), "4M", FILE_BYTES},
        {"int_trc_rintvl", parse_duration, FIELD(trace_interval_usec), "10s", INTERVAL},
        {"retry_interval", parse_duration, FIELD(retry_interval_usec), "30s", INTERVAL},
        {"extract_delay_limit_time", parse_duration, FIELD(extract_delay_limit_usec), "5min", INTERVAL},
        {"send_delay_limit_time", parse_duration, FIELD(send_delay_limit_usec), "5min", INTERVAL},
        {"sendcontrol", parse_choice, FIELD(send_master), "nodemst", .choices = {"nodemst", "sendmst"}},
        {"schemachange", parse_choice, FIELD(follow_schema), "stop", .choices = {"stop", "follow"}},
        {"sendprocnum", parse_count, FIELD(n_pooled_senders), "4", .min = 1, .max = POOLED_SENDERS_MAX},
        {"syslogout", parse_syslogout},
        {"receive", parse_receive, .aggregate = true},
        {"nodes", parse_nodes, 0, "node", .min = 1, .max = NODES_MAX, .aggregate = true},
        {"servers", parse_servers, .required = "( { name = \"shop\"; url = \"postgresql://hde@db1/shop\"; } )",
         .min = 1, .max = SERVERS_MAX, .aggregate = true, .for_sending = true},
        {"destinations", parse_destinations,
         .required = "( { name = \"replica\"; url = \"postgresql://hde@db2/shop\"; } )",
         .max = SENDMST_DESTINATIONS_MAX, .aggregate = true},
        {"tables", parse_tables, .required = "( \"public.*\" )", .max = TABLE_RULES_MAX, .aggregate = true,
         .for_sending = true},
        {},
};

static void report_libconfig_error(Reader *r, const config_t *tree) {
        unsigned line = (unsigned) config_error_line(tree);

        if (strstr(config_error_text(tree), "duplicate"))
                error_hint(reader_mistake(r, line, "The setting on this line is given twice in its group."),
                           "Keep one. A list takes all its entries at once: ( { ... }, { ... } ).");
        else
                error_hint(reader_mistake(r, line, "Expected name = value; but libconfig reports: %s.",
                                          config_error_text(tree)),
                           "A setting cannot be named true or false.");
}

static void read_top(Reader *r, const Item *top) {
        r->only_receives = item_member_line(top, "receive") > 0 && item_member_line(top, "servers") == 0 &&
                           item_member_line(top, "tables") == 0;
        read_group(r, top, "the top level", top_settings, r->config);
}

static void read_contents(Reader *r, const char *data, size_t size) {
        _cleanup_(error_done) Error error = {};
        _cleanup_(config_destroy) config_t tree;
        _cleanup_free_ char *text = NULL;
        unsigned line;

        config_init(&tree);
        if (config_scan(data, size, &text, &line, &error) < 0)
                reader_adopt(r, line, &error);
        else if (!config_read_string(&tree, text))
                report_libconfig_error(r, &tree);
        else
                read_top(r, &(Item){.node = config_root_setting(&tree)});
}

int config_parse(const char *path, const char *data, size_t size, Config **ret, ErrorList *problems) {
        _cleanup_(reader_done) Reader r = {
                .config = xnew0(Config, 1),
                .folder = path_parent(path),
                .problems = problems,
                .first_problem = problems->n_errors,
        };

        r.config->path = xstrdup(path);
        read_contents(&r, data, size);

        if (r.n_mistakes > CONFIG_MISTAKES_MAX) {
                Error *error = error_list_add(problems);

                error_fill(error, -EINVAL, MSG_CONFIG, "%s: %zu more mistake%s not listed.", path,
                           r.n_mistakes - CONFIG_MISTAKES_MAX,
                           r.n_mistakes == CONFIG_MISTAKES_MAX + 1 ? " is" : "s are");
                error_hint(error, "Fix the mistakes above, then run hdectl check again.");
        }
        if (r.n_mistakes > 0)
                return -EINVAL;

        *ret = TAKE_PTR(r.config);
        return 0;
}

static int report_unreadable(const char *path, int r, Error *error) {
        if (r == -EFBIG) {
                error_fill(error, r, MSG_CONFIG, "The configuration %s is larger than %s.", path,
                           FORMAT_BYTES(CONFIG_BYTES_MAX));
                error_hint(error, "Check that it is the right file. Patterns, groups and vars keep it short.");
                return r;
        }

        error_fill(error, r, MSG_CONFIG, "Cannot read the configuration %s: %m.", path);
        if (r == -ENOENT)
                error_hint(
                        error,
                        "Name the file with --config or $HDE_CONFIG, or write the first one with: hdectl init --from URL --to URL");
        else
                error_hint(error, r == -EACCES
                                          ? "Run this as root or as a member of the file's group."
                                          : "Name the file with --config or $HDE_CONFIG. hde.conf(5) describes it.");
        return r;
}

int config_locate(const char *path, char **ret, Error *error) {
        _cleanup_free_ char *here = NULL;

        if (!path)
                path = isempty(getenv("HDE_CONFIG")) ? HDE_CONFIG_PATH : getenv("HDE_CONFIG");
        if (path[0] != '/' && !(here = getcwd(NULL, 0)))
                return report_unreadable(path, -errno, error);

        *ret = path_tidy(here, path);
        return 0;
}

int config_load(const char *path, Config **ret, ErrorList *problems) {
        _cleanup_(buffer_done) Buffer contents = {};
        _cleanup_(error_done) Error error = {};
        _cleanup_free_ char *absolute = NULL;
        int r;

        r = config_locate(path, &absolute, &error);
        if (r < 0) {
                error_move(error_list_add(problems), &error);
                return r;
        }

        r = file_read_all(absolute, CONFIG_BYTES_MAX, &contents);
        if (r < 0)
                return report_unreadable(absolute, r, error_list_add(problems));

        r = config_parse(absolute, contents.data, contents.size, ret, problems);

        /* Return the freed memory to the system: libconfig's tree is several times the size of the result, and every
         * process loads the configuration. */
        buffer_done(&contents);
        (void) malloc_trim(0);
        return r;
}
