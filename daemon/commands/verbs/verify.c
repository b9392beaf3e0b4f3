#include "base/strv.h"
#include "commands/choice.h"
#include "commands/verify_report.h"
#include "flow/start_check.h"
#include "log/log.h"
#include "log/message.h"
#include "status/presence.h"

typedef struct Order {
        Command *command;
        Target target;
        char **names; /* of tables, as the operator has spelled them; NULL for all */
        bool repair;
        VerifyReport report;

        size_t n_compared; /* destinations */
        int exit_status;
} Order;

/* The work on one destination. */
typedef struct Job {
        Order *order;
        Pairing pairing;
        char **labels;
        const LeftOut **left_out;
        size_t n_left_out;
        char **known; /* the labels of both, unless tables were named */

        size_t n_found[N_FINDINGS];
        char **repairable;
        size_t n_repaired;
        bool repaired_unseen;
} Job;

static void job_done(Job *j) {
        pairing_done(&j->pairing);
        strv_free(j->labels);
        strv_free(j->known);
        strv_free(j->repairable);
        free(j->left_out);
}

static bool pool_runs(const ServerConfig *server) {
        return presence_send_master_lives(server) && !presence_pool_is_empty(server);
}

static bool covers(const Order *o, const ServerConfig *server, const DestinationConfig *destination) {
        return target_covers_server(&o->target, server) && target_covers_destination(&o->target, destination->name) &&
               config_sends(o->command->config, server, destination);
}

/* A name without a schema stands for the tables of that name in any. */
static bool names_table(const char *text, const char *label) {
        _cleanup_free_ char *schema = NULL, *name = NULL, *its_schema = NULL, *its_name = NULL;

        return table_name_parse(text, &schema, &name) >= 0 && table_name_parse(label, &its_schema, &its_name) >= 0 &&
               name && streq_ptr(name, its_name) && (!schema || streq_ptr(schema, its_schema));
}

static bool is_chosen(const Order *o, const char *label) {
        STRV_FOREACH(text, o->names)
                if (names_table(*text, label))
                        return true;
        return !o->names;
}

/* Adds the labels of SERVER's tables that TEXT stands for, and that the target gets or is denied. */
static void find_named(const Order *o, const ServerConfig *server, const PrepServer *tables, const char *text,
                       char ***labels) {
        const Config *config = o->command->config;

        FOREACH_ARRAY(t, tables->tables, tables->n_tables) {
                if (!names_table(text, t->table->label))
                        continue;
                FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                        if (rule_send_to(&t->rule, destination) && covers(o, server, destination) &&
                            !strv_contains(*labels, t->table->label))
                                strv_add(labels, t->table->label);
        }
        FOREACH_ARRAY(left, tables->left_out, tables->n_left_out)
                if (names_table(text, left->label) && !strv_contains(*labels, left->label))
                        strv_add(labels, left->label);
}

static int check_name(const Order *o, const char *text, Error *error) {
        const Config *config = o->command->config;
        _cleanup_(strv_freep) char **labels = NULL;
        _cleanup_(buffer_done) Buffer shown = {};

        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                _cleanup_(prep_freep) Prep *prep = NULL;
                int r = target_covers_server(&o->target, server) ? start_check_prep(config, server, &prep, error) : 0;

                if (r < 0)
                        return r;
                if (prep)
                        find_named(o, server, prep_server(prep, server->name), text, &labels);
        }
        if (strv_length(labels) == 1)
                return 0;

        text_put_printable(&shown, text, strlen(text));
        if (labels)
                error_fill(error, -EINVAL, MSG_USAGE, "%s may be %s or %s.", buffer_string(&shown), labels[0],
                           labels[1]);
        else
                error_fill(error, -ENOENT, MSG_USAGE, "%s is %sno table that is sent%s.", buffer_string(&shown),
                           text == o->command->arguments[0] ? "no node, no server and " : "",
                           o->target.node ? " there" : "");
        error_hint(error, "Give a table as schema.table, by its name at the source, and a destination as SERVER:DEST.");
        return -EINVAL;
}

static int parse_order(Order *o, Error *error) {
        Command *c = o->command;
        const char *first = c->arguments[0];
        bool has_target = first && ((strchr(first, ':') && !strchr(first, '"')) || config_server(c->config, first) ||
                                    config_node(c->config, first));
        int r;

        o->names = c->arguments[has_target] ? c->arguments + has_target : NULL;
        r = choose_here(c, has_target ? first : NULL, &o->target, error);
        STRV_FOREACH(text, o->names)
                if (r >= 0)
                        r = check_name(o, *text, error);
        return r;
}

static void choose_tables(Job *j) {
        const Pairing *p = &j->pairing;

        FOREACH_ARRAY(t, p->tables->tables, p->tables->n_tables)
                if (rule_send_to(&t->rule, p->destination) && is_chosen(j->order, t->table->label))
                        strv_add(&j->labels, t->table->label);
        FOREACH_ARRAY(left, p->tables->left_out, p->tables->n_left_out)
                if (is_chosen(j->order, left->label))
                        *ARRAY_ADD(j->left_out, j->n_left_out) = left;
        if (j->order->names)
                return;

        j->known = strv_copy(j->labels);
        FOREACH_ARRAY(left, j->left_out, j->n_left_out)
                strv_add(&j->known, (*left)->label);
}

static int take_outcome(void *userdata, const TableOutcome *outcome, Error *error) {
        Job *j = userdata;

        j->n_found[outcome->finding]++;
        if (outcome->repairable)
                strv_add(&j->repairable, outcome->label);
        return verify_report_table(&j->order->report, &j->pairing, outcome, error);
}

/* To name a table in a repair is to want it whole. */
static bool wants_whole(const Order *o) {
        return o->repair && o->names;
}

static int compare(Job *j, char *const *labels, Error *error) {
        const Verification v = {wants_whole(j->order), labels == j->labels ? j->known : NULL, take_outcome, j};

        j->pairing.obstacle = OBSTACLE_NONE;
        return verify_tables(&j->pairing, labels, &v, error);
}

/* A sender that cannot go on cannot be brought to a snapshot, so it is left to find the differences itself. Leaves
 * ERROR as it is, and fails, if no table may be repaired in that way. */
static int repair_unseen(Job *j, Error *error) {
        _cleanup_(strv_freep) char **labels = NULL;
        Pairing *p = &j->pairing;
        bool afresh = p->obstacle == OBSTACLE_DETACHED;

        STRV_FOREACH(label, j->labels)
                if (verify_may_repair_unseen(p, *label, wants_whole(j->order), afresh))
                        strv_add(&labels, *label);

        if (afresh && j->order->names)
                return -EBUSY;
        if (afresh && strv_length(labels) < strv_length(j->labels)) {
                error_hint(error,
                           "With copy = false or tables that other servers feed too, that takes: hdectl resync %s",
                           p->name);
                return -EBUSY;
        }
        if (!labels) {
                error_hint(error, "A table with copy = false is repaired only if it is named. One that is insertonly "
                                  "needs a key, and one that other servers feed too needs \"origin\".");
                return -EBUSY;
        }

        error_done(error);
        j->repaired_unseen = true;
        verify_report_repair(&j->order->report);
        return pairing_repair(p, afresh ? NULL : labels, error);
}

static bool is_stuck(const Job *j, int r) {
        return r < 0 && r != -ECANCELED && j->order->repair &&
               (j->pairing.obstacle == OBSTACLE_FAILED || j->pairing.obstacle == OBSTACLE_DETACHED);
}

static int compare_and_repair(Job *j, Error *error) {
        _cleanup_(strv_freep) char **labels = NULL;
        Pairing *p = &j->pairing;
        int r;

        r = compare(j, j->labels, error);
        if (is_stuck(j, r)) {
                bool was_detached = p->obstacle == OBSTACLE_DETACHED;

                r = repair_unseen(j, error);
                /* Only now may the sender have learnt how far the destination has gone back. */
                if (is_stuck(j, r) && p->obstacle == OBSTACLE_DETACHED && !was_detached)
                        r = repair_unseen(j, error);

                memset(j->n_found, 0, sizeof j->n_found);
                j->repairable = strv_free(j->repairable);
                if (r >= 0)
                        r = compare(j, j->labels, error);
        }
        if (r < 0 || !j->order->repair || !j->repairable)
                return r;

        labels = TAKE_PTR(j->repairable);
        verify_report_repair(&j->order->report);
        r = pairing_repair(p, labels, error);
        if (r < 0)
                return r;

        /* By the sender's next turn, it may be gone from the status. */
        _cleanup_free_ char *last = server_status_read_error(p->status, p->entry.index);
        if (last && !p->has_sent && startswith(last, message_get(MSG_MEND_REFUSED)->code))
                terminal_printf(stderr, COLOUR_WARNING, "%s\n", last);

        j->n_found[FINDING_DIFFERS] -= strv_length(labels);
        j->n_repaired = strv_length(labels);
        return compare(j, labels, error);
}

static void conclude(Job *j) {
        size_t n_equal = j->n_found[FINDING_EQUAL], n_differing = j->n_found[FINDING_DIFFERS];
        size_t n_unverified = j->n_found[FINDING_UNVERIFIED], n_explained = j->n_found[FINDING_EXPLAINED];
        size_t n_tables = n_equal + n_explained + n_differing + n_unverified;
        bool repaired = j->n_repaired > 0 || j->repaired_unseen;
        _cleanup_(buffer_done) Buffer text = {};
        const Pairing *p = &j->pairing;
        Order *o = j->order;

        buffer_printf(&text, "%s%zu of %zu table%s equal", repaired ? "after the repair, " : "", n_equal, n_tables,
                      plural(n_tables));
        if (n_explained > 0)
                buffer_printf(&text, ", %zu as the settings allow", n_explained);
        if (n_differing > 0)
                buffer_printf(&text, ", %zu different", n_differing);
        if (n_unverified > 0)
                buffer_printf(&text, ", %zu not verified", n_unverified);
        if (j->n_left_out > 0)
                buffer_printf(&text, "; %zu more left out", j->n_left_out);
        buffer_putc(&text, '.');

        /* The command must not repair tables that the operator has not looked at. */
        if (j->repairable && !o->repair) {
                _cleanup_free_ char *words = text_shell_words(o->names ? j->repairable : NULL);

                buffer_printf(&text, " To mend: hdectl verify --repair %s", p->name);
                text_put_printable(&text, words, strlen(words));
        } else if (j->repairable)
                buffer_puts(&text, " The sender's log says why, unless someone is still writing there.");
        if (p->has_sent)
                buffer_printf(&text, " Its sender is not running: hdectl start %s", p->name);

        bool good = n_differing + n_unverified == 0;
        const char *state = n_differing > 0    ? "differs"
                            : n_unverified > 0 ? "unverified"
                            : repaired         ? "repaired"
                                               : "equal";
        verify_report_verdict(&o->report, p, state, good ? COLOUR_GOOD : COLOUR_BAD, buffer_string(&text), NULL);
        o->n_compared++;
        o->exit_status = MAX(o->exit_status, good ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Fails only if it is interrupted. */
static int verify_destination(Order *o, const ServerConfig *server, const DestinationConfig *destination) {
        const Config *config = o->command->config;
        _cleanup_(job_done) Job j = {
                o,
                {config, server, destination, pool_runs, presence_node_is(config, server->node, "running"), o->repair}};
        _cleanup_(error_done) Error error = {};
        int r;

        r = pairing_open(&j.pairing, &error);
        if (r >= 0)
                choose_tables(&j);
        if (r >= 0 && !j.labels && j.n_left_out == 0)
                return 0;

        verify_report_destination(&o->report, &j.pairing, j.left_out, j.n_left_out);
        if (r >= 0 && j.labels)
                r = compare_and_repair(&j, &error);

        if (r >= 0 ? !j.labels : j.pairing.obstacle == OBSTACLE_NO_TABLES)
                verify_report_verdict(&o->report, &j.pairing, "skipped", COLOUR_WARNING,
                                      j.labels ? "not verified: it is a log of changes, and has no tables to compare."
                                               : "not verified: no table is left to compare.",
                                      NULL);
        else if (r < 0) {
                int exit_status = command_fail(r, &error);

                verify_report_verdict(&o->report, &j.pairing, "unverified", COLOUR_BAD, "not verified.",
                                      error.code != MSG_NONE ? &error : NULL);
                o->exit_status = MAX(o->exit_status, MAX(exit_status, EXIT_FAILURE));
        } else
                conclude(&j);
        return r == -ECANCELED ? r : 0;
}

static int run(Command *c) {
        Order o = {c, .repair = command_option(c, "repair"), .report.json = command_option(c, "json")};
        _cleanup_(error_done) Error error = {};
        int r;

        r = parse_order(&o, &error);
        if (r < 0)
                return command_fail(r, &error);

        o.report.lists_explained = o.names;
        verify_report_begin(&o.report);
        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                FOREACH_ARRAY(destination, c->config->destinations, c->config->n_destinations)
                        if (r >= 0 && covers(&o, server, destination))
                                r = verify_destination(&o, server, destination);

        if (o.n_compared == 0 && o.exit_status == EXIT_SUCCESS) {
                error_fill(&error, 0, MSG_VERIFY_NOT_NOW, "Nothing was compared.");
                error_hint(&error, "Only tables at a database destination can be.");
                o.exit_status = log_error(&error);
        }
        verify_report_end(&o.report, o.exit_status == EXIT_SUCCESS);
        return o.exit_status;
}

const Verb verb_verify = {
        .name = "verify",
        .arguments = "[TARGET] [TABLE...]",
        .max_arguments = SIZE_MAX,
        .summary = "Compare destinations with the source, and list or mend what differs",
        .example = "hdectl verify --repair shop:replica public.orders",
        .options = {{"repair", NULL, "Make the rows that differ equal to the source's"}, {"json", NULL, "Print JSON"}},
        .run = run,
};
