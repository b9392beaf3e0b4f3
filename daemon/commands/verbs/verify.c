#include "base/strv.h"
#include "commands/target_args.h"
#include "commands/ui/verify_report.h"
#include "log/log.h"
#include "schema/startup_check.h"
#include "verify/objects.h"
#include "verify/run.h"

typedef struct Order {
        Command *command;
        Target target;
        char **names; /* of tables, as the operator has spelled them; NULL for all */
        bool repair;
        VerifyReport report;

        size_t n_compared; /* destinations */
        int exit_status;
} Order;

static bool order_covers(const Order *o, const ServerConfig *server, const DestinationConfig *destination) {
        return target_covers_server(&o->target, server) && target_covers_destination(&o->target, destination->name) &&
               config_sends(o->command->config, server, destination);
}

/* Adds the labels of SERVER's tables that TEXT stands for, whether they are replicated to the target or left out. */
static void find_named(const Order *o, const ServerConfig *server, const PrepServer *tables, const char *text,
                       char ***labels) {
        const Config *config = o->command->config;

        FOREACH_ARRAY(t, tables->tables, tables->n_tables) {
                if (!verify_run_name_matches(text, t->table->label))
                        continue;
                FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                        if (rule_send_to(&t->rule, destination) && order_covers(o, server, destination) &&
                            !strv_contains(*labels, t->table->label))
                                strv_add(labels, t->table->label);
        }
        FOREACH_ARRAY(left, tables->left_out, tables->n_left_out)
                if (verify_run_name_matches(text, left->label) && !strv_contains(*labels, left->label))
                        strv_add(labels, left->label);
}

static int check_name(const Order *o, const char *text, Error *error) {
        const Config *config = o->command->config;
        _cleanup_(strv_freep) char **labels = NULL;
        _cleanup_(buffer_done) Buffer shown = {};

        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                _cleanup_(prep_freep) Prep *prep = NULL;
                int r = target_covers_server(&o->target, server) ? startup_check_prep(config, server, &prep, error) : 0;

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

static int show_table(const VerifyRun *a, const TableOutcome *outcome, Error *error) {
        return verify_report_table(a->userdata, &a->catch_up, outcome, error);
}

static void show_repair(const VerifyRun *a) {
        verify_report_repair(a->userdata);
}

static void show_refusal(const VerifyRun *a, const char *line) {
        terminal_printf(stderr, COLOUR_WARNING, "%s\n", line);
}

static void report_verdict(Order *o, const VerifyRun *a, const MirrorReport *objects) {
        size_t n_equal = a->n_found[VERIFY_EQUAL], n_differing = a->n_found[VERIFY_DIFFERS];
        size_t n_unverified = a->n_found[VERIFY_UNVERIFIED], n_explained = a->n_found[VERIFY_EXPLAINED];
        size_t n_tables = n_equal + n_explained + n_differing + n_unverified;
        bool repaired = a->n_repaired > 0 || a->repaired_without_comparing;
        _cleanup_(buffer_done) Buffer text = {};
        const CatchUp *p = &a->catch_up;

        buffer_printf(&text, "%s%zu of %zu table%s equal", repaired ? "after the repair, " : "", n_equal, n_tables,
                      plural(n_tables));
        if (n_explained > 0)
                buffer_printf(&text, ", %zu partly verified", n_explained);
        if (n_differing > 0)
                buffer_printf(&text, ", %zu different", n_differing);
        if (n_unverified > 0)
                buffer_printf(&text, ", %zu not verified", n_unverified);
        if (a->n_left_out > 0)
                buffer_printf(&text, "; %zu more left out", a->n_left_out);
        if (a->n_inconclusive > 0)
                buffer_printf(&text, "; %" PRIu64 " inconclusive row%s", a->n_inconclusive, plural(a->n_inconclusive));
        if (objects->n_findings > 0)
                buffer_printf(&text, "; %zu other object%s different", objects->n_findings,
                              plural(objects->n_findings));
        buffer_putc(&text, '.');
        if (objects->n_findings > 0 && !a->repairable && !o->repair)
                buffer_printf(&text, " To repair: hdectl verify --repair %s", p->name);
        if (p->waiter.lag.entry.record.n_parked > 0)
                buffer_printf(&text, " Parked rows: %" PRIu64 "; see hdectl retry %s.",
                              p->waiter.lag.entry.record.n_parked, p->name);

        /* The command must not repair tables that the operator has not reviewed. */
        if (a->repairable && !o->repair) {
                _cleanup_free_ char *words = text_shell_words(o->names ? a->repairable : NULL);

                buffer_printf(&text, " To repair: hdectl verify --repair %s", p->name);
                text_put_printable(&text, words, strlen(words));
        } else if (a->repairable && p->waiter.lag.entry.record.n_parked == 0)
                buffer_puts(&text, " The sender's log says why, unless someone is still writing there.");
        if (p->has_sent)
                buffer_printf(&text, " Its sender is not running: hdectl start %s", p->name);

        n_differing += objects->n_findings;
        bool good = n_differing + n_unverified == 0;
        const char *state = n_differing > 0    ? "differs"
                            : n_unverified > 0 ? "unverified"
                            : repaired         ? "repaired"
                            : n_explained > 0  ? "explained"
                                               : "equal";
        verify_report_verdict(&o->report, p, state,
                              !good             ? COLOUR_BAD
                              : n_explained > 0 ? COLOUR_WARNING
                                                : COLOUR_GOOD,
                              buffer_string(&text), objects, NULL);
        o->n_compared++;
        o->exit_status = MAX(o->exit_status, good ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Fails only if it is interrupted. */
static int verify_destination(Order *o, const ServerConfig *server, const DestinationConfig *destination) {
        _cleanup_(verify_run_done) VerifyRun a = {
                .catch_up = catch_up_of(o->command->config, server, destination, o->repair ? "repair" : NULL),
                .names = o->names,
                .repair = o->repair,
                .on_table = show_table,
                .on_repair = show_repair,
                .on_refusal = show_refusal,
                .userdata = &o->report,
        };
        _cleanup_(mirror_report_done) MirrorReport objects = {};
        _cleanup_(error_done) Error error = {};
        int r;

        r = verify_run_open(&a, &error);
        if (r >= 0 && !a.labels && a.n_left_out == 0)
                return 0;

        verify_report_destination(&o->report, &a.catch_up, a.left_out, a.n_left_out);
        if (r >= 0 && a.labels)
                r = verify_run_execute(&a, &error);
        if (r >= 0 && a.labels && destination->mirror && !o->names)
                r = verify_objects(&a.catch_up, o->repair, &objects, &error);

        if (r >= 0 ? !a.labels : a.catch_up.obstacle == OBSTACLE_NO_TABLES)
                verify_report_verdict(&o->report, &a.catch_up, "skipped", COLOUR_WARNING,
                                      a.labels ? "not verified: it is a log of changes, and has no tables to compare."
                                               : "not verified: no table is left to compare.",
                                      NULL, NULL);
        else if (r < 0) {
                int exit_status = command_fail(r, &error);

                verify_report_verdict(&o->report, &a.catch_up, "unverified", COLOUR_BAD, "not verified.", NULL,
                                      error.code != MSG_NONE ? &error : NULL);
                o->exit_status = MAX(o->exit_status, MAX(exit_status, EXIT_FAILURE));
        } else
                report_verdict(o, &a, &objects);
        return r == -ECANCELED ? r : 0;
}

static int run_verify(Command *c) {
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
                        if (r >= 0 && order_covers(&o, server, destination))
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
        .summary = "Compare destinations with the source, and list or repair what differs",
        .example = "hdectl verify --repair shop:replica public.orders",
        .options = {{"repair", NULL, "Make the rows that differ equal to the source's"}, {"json", NULL, "Print JSON"}},
        .run = run_verify,
};
