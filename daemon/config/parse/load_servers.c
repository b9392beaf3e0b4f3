/* The settings `nodes` and `servers`. An entry without a usable name is checked, but not kept. */

#include "base/strv.h"
#include "change/identifier.h"
#include "config/parse/reader.h"

#define SOURCE_NAME_BYTES_MAX 63

#define QUEUE_FILES_MIN 2
#define QUEUE_FILES_DEFAULT 4

static void parse_host(Reader *r, const Item *item, void *field) {
        const char *text = item->text, *at = strrchr(text, '@'), *host = at ? at + 1 : text;
        bool valid = *host && *host != '-' && *text != '-' && at != text;

        for (const char *p = text; *p; p++)
                valid = valid && (ascii_is_letter(*p) || ascii_is_digit(*p) || strchr("._-@:[]", *p));
        /* USER:PASSWORD@HOST is not a form that ssh takes. */
        if (!valid || (at && memchr(text, ':', (size_t) (at - text)))) {
                error_hint(reader_expected(r, item, "[USER@]HOST"), "Write it as for ssh: \"ops@west.example.org\".");
                return;
        }
        *(char **) field = xstrdup(text);
        reader_hash_text(r, text);
}

static const Setting node_settings[] = {
        {"name", parse_name, offsetof(NodeConfig, name), .required = "\"east\""},
        {"host", parse_host, offsetof(NodeConfig, host)},
        {},
};

static const NodeConfig *node_like(const Config *c, const char *name) {
        FOREACH_ARRAY(node, c->nodes, c->n_nodes)
                if (name_compare(node->name, name) == 0)
                        return node;
        return NULL;
}

static void parse_node(Reader *r, const Item *item, void *config) {
        Config *c = config;
        NodeConfig node = {};
        const NodeConfig *earlier;

        if (item->node)
                read_group(r, item, "a node", node_settings, &node);
        else
                node.name = xstrdup(item->text);
        if (!node.name) {
                free(node.host);
                return;
        }

        earlier = node_like(c, node.name);
        if (earlier)
                report_name_clash(r, item->line, "node", node.name, earlier->name);
        if (name_compare(node.name, "master") == 0 || name_compare(node.name, "receive") == 0)
                error_hint(reader_mistake(r, item->line, "A node cannot be named %s.", node.name),
                           "Choose another name: the error and trace files of hded %s have this one.", node.name);
        *ARRAY_ADD(c->nodes, c->n_nodes) = node;
}

void parse_nodes(Reader *r, const Item *item, void *config) {
        read_list(r, item, parse_node, config);
}

/* A server being parsed, with the settings that are only needed to build its list of queue files. */
typedef struct ServerDraft {
        ServerConfig server;
        unsigned n_files;
        char *files[QUEUE_FILES_MAX];
} ServerDraft;

/* A path that one of hde's files uses. Claims are collected to detect two files with the same path. */
typedef struct Claim {
        char *path;
        const char *server; /* the server whose queue file this is, or NULL for any other file of hde */
        unsigned line;
        size_t order;
} Claim;

typedef struct Claims {
        Claim *claims;
        size_t n_claims;
} Claims;

static void parse_server_node(Reader *r, const Item *item, void *field) {
        const NodeConfig *node = node_like(r->config, item->text);
        Nearest nearest = {.word = item->text};

        if (node) {
                *(const NodeConfig **) field = node;
                reader_hash_text(r, node->name);
                return;
        }
        FOREACH_ARRAY(known, r->config->nodes, r->config->n_nodes)
                nearest_offer(&nearest, known->name);
        reader_unknown(r, item, "node", &nearest, "List it in the nodes setting.");
}

static void parse_queue_file(Reader *r, const Item *item, void *field) {
        *(char **) field = read_path(r, item, r->config->state_folder);
}

/* Parses the name of an externally managed slot or publication. Letter case is kept. */
static void parse_source_name(Reader *r, const Item *item, void *field) {
        if (item->text[0] == 0 || strlen(item->text) > SOURCE_NAME_BYTES_MAX) {
                error_hint(reader_expected(r, item, "a name of 1 to 63 bytes"),
                           "Without the setting, hde makes its own.");
                return;
        }
        *(char **) field = xstrdup(item->text);
        reader_hash_text(r, item->text);
}

#define FIELD(name) offsetof(ServerDraft, name)
#define QUEUE_FILE(digits, number) \
        { "qufile" digits, parse_queue_file, FIELD(files[(number) -1]) }

static const Setting server_settings[] = {
        {"name", parse_name, FIELD(server.name), .required = "\"shop\""},
        {"url", parse_url, FIELD(server.endpoint), .required = "\"postgresql://hde@db1/shop\""},
        {"passwordfile", parse_path, FIELD(server.endpoint.password_file)},
        {"node", parse_server_node, FIELD(server.node)},
        {"slot", parse_source_name, FIELD(server.slot)},
        {"publication", parse_source_name, FIELD(server.publication)},
        {"keyless", parse_choice, FIELD(server.keyless_full), "leave-out", .choices = {"leave-out", "full"}},
        {"queuesize", parse_size, FIELD(server.queue_file_bytes), "256M", .min = MIB, .max = 1024 * GIB},
        {"overflowsize", parse_size, FIELD(server.overflow_bytes), "16G", .max = MIB * GIB},
        {"qufullwarn", parse_count, FIELD(server.warn_free_files), "1", .max = QUEUE_FILES_MAX - 1},
        {"qufiles", parse_count, FIELD(n_files), .min = QUEUE_FILES_MIN, .max = QUEUE_FILES_MAX},
        QUEUE_FILE("001", 1),
        QUEUE_FILE("002", 2),
        QUEUE_FILE("003", 3),
        QUEUE_FILE("004", 4),
        QUEUE_FILE("005", 5),
        QUEUE_FILE("006", 6),
        QUEUE_FILE("007", 7),
        QUEUE_FILE("008", 8),
        QUEUE_FILE("009", 9),
        QUEUE_FILE("010", 10),
        QUEUE_FILE("011", 11),
        QUEUE_FILE("012", 12),
        QUEUE_FILE("013", 13),
        QUEUE_FILE("014", 14),
        QUEUE_FILE("015", 15),
        QUEUE_FILE("016", 16),
        {},
};

static void claim_path(Claims *list, char *path, const char *server, unsigned line) {
        size_t order = list->n_claims;

        *ARRAY_ADD(list->claims, list->n_claims) = (Claim){path, server, line, order};
}

/* The line of qufileNNN, or 0. */
static unsigned queue_file_line(const Item *item, unsigned number) {
        char name[32];

        (void) snprintf(name, sizeof name, "qufile%03u", number);
        return item_member_line(item, name);
}

/* Checks the queue settings, and returns the number of queue files. */
static unsigned check_queue_settings(Reader *r, const Item *item, const ServerDraft *d) {
        unsigned n_named = 0, count_line = item_member_line(item, "qufiles"), n;

        for (unsigned i = 1; i <= QUEUE_FILES_MAX; i++) {
                unsigned line = queue_file_line(item, i);

                if (line > 0 && i > n_named + 1)
                        error_hint(reader_mistake(r, line, "Expected qufile%03u before qufile%03u.", n_named + 1, i),
                                   "Number the queue files from qufile001 on, with no gaps.");
                if (line > 0)
                        n_named = i;
        }

        if (n_named > 0 && count_line > 0)
                error_hint(reader_mistake(r, count_line, "Both qufiles and qufile%03u are given.", n_named),
                           "Keep qufiles for files in the state folder, or the qufile settings to name each path.");
        else if (n_named == 1)
                error_hint(reader_mistake(r, queue_file_line(item, 1), "Expected at least two queue files."),
                           "Add qufile002: one file is filled while another is sent.");

        n = n_named > 0 ? n_named : d->n_files > 0 ? d->n_files : QUEUE_FILES_DEFAULT;
        if (n >= QUEUE_FILES_MIN && d->server.warn_free_files >= n)
                error_hint(reader_mistake(r, item_member_line(item, "qufullwarn"),
                                          "Expected 0 to %u for qufullwarn, but found %u.", n - 1,
                                          d->server.warn_free_files),
                           "One of the %u queue files is always in use. Lower it, or add files.", n);
        return n;
}

static void check_server_name(Reader *r, const Item *item, const char *name) {
        const NodeConfig *node = node_like(r->config, name);

        FOREACH_ARRAY(earlier, r->config->servers, r->config->n_servers)
                if (name_compare(earlier->name, name) == 0) {
                        report_name_clash(r, item->line, "server", name, earlier->name);
                        break;
                }
        if (node)
                error_hint(reader_mistake(r, item->line, "Server %s is named like node %s.", name, node->name),
                           "Rename one of them: commands take either kind of name.");
        if (name_compare(name, "prep") == 0 || name_compare(name, "log") == 0)
                error_hint(reader_mistake(r, item->line, "A server cannot be named %s.", name),
                           "Choose another name: hde uses this one in the state folder.");
}

static void complete_server(Reader *r, const Item *item, ServerDraft *d, unsigned n_files, Claims *claims) {
        const Config *c = r->config;
        ServerConfig *s = &d->server;
        _cleanup_free_ char *slot = xasprintf("hde_%s_%s", c->hdeid, s->name);
        bool twin = config_server(c, s->name);

        endpoint_set_name(&s->endpoint, "server", s->name);
        s->folder = path_tidy(c->state_folder, s->name);
        s->own_name = name_mangle(slot);
        s->borrows_slot = s->slot;
        if (!s->borrows_slot)
                s->slot = xstrdup(s->own_name);

        for (unsigned i = 0; i < n_files; i++) {
                char *path = d->files[i] ? xstrdup(d->files[i]) : xasprintf("%s/queue.%03u", s->folder, i + 1);

                strv_add(&s->queue_files, path);
                if (twin)
                        free(path);
                else
                        claim_path(claims, path, s->name, d->files[i] ? queue_file_line(item, i + 1) : item->line);
        }
        claim_path(claims, xstrdup(s->folder), NULL, 0);
        claim_path(claims, path_tidy(s->folder, "status"), NULL, 0);
        claim_path(claims, path_tidy(s->folder, "linkage"), NULL, 0);
        claim_path(claims, path_tidy(s->folder, "layout"), NULL, 0);
        claim_path(claims, path_tidy(s->folder, "prep"), NULL, 0);
}

static void parse_server(Reader *r, const Item *item, void *claims) {
        Config *c = r->config;
        ServerDraft d = {};
        unsigned n_files;

        read_group(r, item, "a server", server_settings, &d);
        n_files = check_queue_settings(r, item, &d);

        if (item_member_line(item, "node") == 0 && c->n_nodes > 1)
                error_hint(reader_mistake(r, item->line, "Expected the setting node in a server."),
                           "There are several nodes, so say which runs it, as in: node = \"%s\";", c->nodes[0].name);
        if (!d.server.node)
                d.server.node = c->nodes;

        if (d.server.name) {
                check_server_name(r, item, d.server.name);
                complete_server(r, item, &d, n_files, claims);
                *ARRAY_ADD(c->servers, c->n_servers) = d.server;
        } else {
                endpoint_done(&d.server.endpoint);
                free(d.server.slot);
                free(d.server.publication);
        }
        FOREACH_ARRAY(file, d.files, QUEUE_FILES_MAX)
                free(*file);
}

/* Sorts by path. For one path, hde's other files come first, then the queue files in the order of the configuration. */
static int claim_compare(const void *x, const void *y) {
        const Claim *a = x, *b = y;
        int order = strcmp(a->path, b->path);

        if (order != 0)
                return order;
        if (!a->server != !b->server)
                return a->server ? 1 : -1;
        return a->order < b->order ? -1 : a->order > b->order;
}

/* Servers on different machines may use the same path. */
static bool on_one_machine(const Config *c, const char *a, const char *b) {
        const NodeConfig *x = config_server(c, a)->node, *y = config_server(c, b)->node;

        return !x || !y || streq_ptr(x->host, y->host);
}

static void check_claim(Reader *r, const Claim *first, const Claim *later) {
        for (const Claim *earlier = later; earlier-- > first && streq(earlier->path, later->path);) {
                Error *error;

                if (earlier->server && !on_one_machine(r->config, earlier->server, later->server))
                        continue;
                if (earlier->server)
                        error = reader_mistake(r, later->line, "%s is already a queue file of server %s, on line %u.",
                                               later->path, earlier->server, earlier->line);
                else
                        error = reader_mistake(r, later->line, "%s cannot be a queue file: hde has another use for it.",
                                               later->path);
                error_hint(error, "Give each queue file a path of its own. A relative one starts at statedir.");
                return;
        }
}

void parse_servers(Reader *r, const Item *item, void *config) {
        const Config *c = config;
        Claims list = {};

        claim_path(&list, xstrdup(c->path), NULL, 0);
        claim_path(&list, xstrdup(c->state_folder), NULL, 0);
        claim_path(&list, path_tidy(c->state_folder, "prep"), NULL, 0);
        claim_path(&list, path_tidy(c->state_folder, "master.status"), NULL, 0);
        read_list(r, item, parse_server, &list);

        qsort(list.claims, list.n_claims, sizeof(Claim), claim_compare);
        FOREACH_ARRAY(later, list.claims, list.n_claims)
                if (later->server)
                        check_claim(r, list.claims, later);

        FOREACH_ARRAY(each, list.claims, list.n_claims)
                free(each->path);
        free(list.claims);
}
