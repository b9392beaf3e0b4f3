#include "fixture.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/strv.h"
#include "state/linkage.h"
#include "state/liveness.h"
#include "state/stop_marker.h"
#include "status/rates.h"
#include "status/ring_diagram.h"
#include "status/table.h"

#define POSITION 5000
#define ADDRESS 900000

/* The server "shop" with the destinations "a" and "b". Locks taken through `status` stand for live workers. */
typedef struct Site {
        Config *config;
        const ServerConfig *server;
        ServerStatus *status;
        StatusReader *reader;
        ServerReport report;
        json_object *json;
        char *table;
} Site;

static void site_done(Site *s) {
        free(s->table);
        json_object_put(s->json);
        server_report_done(&s->report);
        status_reader_free(s->reader);
        server_status_free(s->status);
        config_free(s->config);
}

static void prepare(Site *s, bool with_table, const char *left_out) {
        _cleanup_(prep_freep) Prep *prep = xnew0(Prep, 1);
        PrepServer server = {.name = xstrdup("shop"), .database = xstrdup("shop")};

        if (with_table) {
                PrepTable *table = ARRAY_ADD(server.tables, server.n_tables);

                table->table = table_new(1, "postgresql", "public", "item");
                table_add_column(table->table, &(Column){.name = "id", .type = "integer", .kind = KIND_INTEGER});
                table_rule_copy(&s->config->rules[0], &table->rule);
        }
        if (left_out)
                *ARRAY_ADD(server.left_out, server.n_left_out) = (LeftOut){xstrdup(left_out), xstrdup("it has no key")};
        prep_put_server(prep, &server);
        assert_int_equal(prep_save(s->config, prep, NULL), 0);
}

static ExtractorRecord caught_up(void) {
        return (ExtractorRecord){
                .state = WORKER_RUNNING,
                .address = ADDRESS,
                .position = POSITION,
                .last_commit = POSITION - 100,
                .complete_usec = wall_usec() - 60 * USEC_PER_SEC,
                .current_file = 1,
        };
}

static void site_create(Site *s, const char *folder, const char *settings, Position head) {
        _cleanup_free_ char *path = path_resolve(folder, "hde.conf");
        _cleanup_free_ char *text = xasprintf(
                "statedir = \".\"; tables = ( \"public.*\" ); %s\n"
                "servers = ( { name = \"shop\"; url = \"postgresql:///shop\"; } );\n"
                "destinations = ( { name = \"a\"; url = \"sqlite:a\"; }, { name = \"b\"; url = \"sqlite:b\"; } );",
                settings);
        _cleanup_(error_list_done) ErrorList problems = {};
        const ExtractorRecord record = caught_up();
        const sd_id128_t id = {.qwords = {1, 2}};

        assert_int_equal(file_replace(path, text, strlen(text), 0644, NULL), 0);
        assert_int_equal(config_load(path, &s->config, &problems), 0);
        s->server = &s->config->servers[0];
        s->reader = status_reader_new(s->config);

        assert_int_equal(folder_create(s->server->folder, 0755, NULL), 1);
        assert_int_equal(server_status_create(s->server, id, &record, NULL), 0);
        assert_int_equal(server_status_open(s->server, true, &s->status, NULL), 0);
        assert_int_equal(server_status_add(s->status, (char *[]){"a", "b", NULL}, NULL), 0);
        prepare(s, true, NULL);

        /* Last, since a head counts only while it is fresh. */
        const Linkage linkage = {.head = head,
                                 .head_usec = wall_usec(),
                                 .unread_bytes = LESS_BY(head, record.position),
                                 .retained_bytes = LESS_BY(head, 1000)};
        assert_int_equal(linkage_create(s->server, id, &linkage, NULL), 0);
}

static void put_destination(Site *s, size_t index, WorkerState state, Position position, uint64_t address) {
        const DestinationRecord record = {
                .state = state,
                .holding = state != WORKER_NEEDS_RESYNC,
                .position = position,
                .address = address,
        };

        assert_int_equal(server_status_write_destination(s->status, index, &record, UNSYNCED, NULL), 0);
}

static void run_all(Site *s) {
        for (size_t index = 0; index <= 2; index++) {
                assert_int_equal(server_status_lock(s->status, index, NULL), 0);
                if (index != STATUS_EXTRACTOR)
                        put_destination(s, index, WORKER_RUNNING, POSITION, ADDRESS);
        }
}

/* Reads the report and both renderings. Returns whether all is well. */
static bool look(Site *s) {
        Buffer table = {};

        server_report_done(&s->report);
        status_read(s->reader, s->server, &s->report);

        json_object_put(s->json);
        s->json = status_json_new();
        status_json_add(s->json, status_json_node(s->reader, s->config, s->server->node, &(Target){}));

        s->table = mfree(s->table);
        status_table_put(&table, s->json, false);
        s->table = buffer_take_string(&table);
        return status_json_is_healthy(s->json);
}

static const char *state_of(const Site *s, size_t destination) {
        return destination_state_name(&s->report.destinations[destination]);
}

static void test_workers_that_have_caught_up_are_healthy_and_have_no_lag(void **state) {
        _cleanup_(site_done) Site s = {};

        site_create(&s, *state, "", POSITION);
        run_all(&s);
        assert_true(look(&s));
        assert_contains(
                status_json_text(s.json, false),
                "{\"name\":\"a\",\"state\":\"running\",\"position\":\"0/1388\",\"backlog_bytes\":0,"
                "\"lag_seconds\":0.000,\"changes\":0,\"conflicts\":0,\"skipped\":0,\"parked\":0,\"withdrawn_tables\":0,"
                "\"detached\":false,\"detachments\":0,\"copy\":null,\"failed_objects\":0,\"left_out_objects\":0,"
                "\"objects\":[],\"last_error\":null}");
        assert_int_equal(s.report.source_retained_bytes, POSITION - 1000);
        assert_contains(s.table, "the source retains 3.9 KiB of WAL");
}

static void test_dead_worker_never_shows_running_but_keeps_its_failure(void **state) {
        _cleanup_(site_done) Site s = {};

        site_create(&s, *state, "", POSITION);
        put_destination(&s, 1, WORKER_COPYING, POSITION, ADDRESS);
        put_destination(&s, 2, WORKER_FAILED, POSITION, ADDRESS);
        server_status_write_error(s.status, 2, &(Error){.code = MSG_CONFLICT, .message = "Row.", .detail = "secret"});

        assert_false(look(&s));
        assert_int_equal(s.report.worker.state, WORKER_STOPPED);
        assert_string_equal(state_of(&s, 0), "stopped");
        assert_string_equal(state_of(&s, 1), "failed");
        assert_contains(s.table, "shop:b: HDE03008-E Row.\n");
}

static void test_lag_grows_for_everyone_while_the_extractor_is_behind(void **state) {
        _cleanup_(site_done) Site s = {};

        site_create(&s, *state, "", POSITION + 700);
        run_all(&s);
        look(&s);
        assert_int_equal(s.report.source_lag_bytes, 700);
        assert_in_range(s.report.worker.lag_usec, 60 * USEC_PER_SEC, LAG_UNKNOWN - 1);
        assert_int_equal(s.report.destinations[0].worker.lag_usec, s.report.worker.lag_usec);
}

static void test_full_ring_names_those_who_hold_it(void **state) {
        _cleanup_(site_done) Site s = {};
        ExtractorRecord record = caught_up();

        site_create(&s, *state, "", POSITION);
        run_all(&s);
        record.state = WORKER_QUEUE_FULL;
        record.awaited = 3000;
        assert_int_equal(server_status_write_extractor(s.status, &record, UNSYNCED, NULL), 0);
        put_destination(&s, 1, WORKER_NEEDS_RESYNC, 1000, 1000);
        put_destination(&s, 2, WORKER_CONNECTING, 2000, ADDRESS - 2048);

        assert_false(look(&s));
        assert_int_equal(s.report.destinations[0].backlog_bytes, 0);
        assert_int_equal(s.report.destinations[1].backlog_bytes, 2048);
        assert_contains(s.table, "2 KiB of 1 GiB unsent, FULL, held by b;");
}

static void test_destination_gone_from_the_configuration_is_orphaned(void **state) {
        _cleanup_(site_done) Site s = {};

        site_create(&s, *state, "", POSITION);
        run_all(&s);
        assert_int_equal(server_status_add(s.status, (char *[]){"Old", NULL}, NULL), 0);
        assert_false(look(&s));
        assert_string_equal(state_of(&s, 2), "orphaned");
        assert_contains(s.table, "hdectl drop shop:Old");
}

static void test_destination_waits_for_its_turn_only_while_the_send_master_lives(void **state) {
        _cleanup_(site_done) Site s = {};
        _cleanup_free_ char *path = NULL;
        _cleanup_close_ int fd = -EBADF;

        site_create(&s, *state, "sendcontrol = \"sendmst\";", POSITION);
        put_destination(&s, 1, WORKER_WAITING, POSITION, ADDRESS);
        put_destination(&s, 2, WORKER_RUNNING, POSITION, ADDRESS);
        path = liveness_send_master_path(s.server);
        fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);

        assert_int_equal(file_lock(fd, 0), 0);
        look(&s);
        assert_string_equal(state_of(&s, 0), "waiting");
        assert_string_equal(state_of(&s, 1), "waiting");

        assert_int_equal(stop_marker_set(s.server, "b", true, NULL), 0);
        look(&s);
        assert_string_equal(state_of(&s, 1), "stopped");

        file_unlock(fd, 0);
        look(&s);
        assert_string_equal(state_of(&s, 0), "stopped");
}

static void test_server_without_tables_is_healthy_unless_one_is_left_out(void **state) {
        _cleanup_(site_done) Site s = {};

        site_create(&s, *state, "", POSITION);
        prepare(&s, false, NULL);
        assert_true(look(&s));

        prepare(&s, false, "public.\"a\nb\"");
        assert_false(look(&s));
        assert_contains(s.table, "table public.\"a\\nb\" is left out: it has no key");
}

static void test_damaged_status_file_shows_as_the_servers_error(void **state) {
        _cleanup_(site_done) Site s = {};
        _cleanup_free_ char *path = NULL;

        site_create(&s, *state, "", POSITION);
        path = server_status_path(s.server);
        assert_int_equal(file_replace(path, "junk", 4, 0644, NULL), 0);
        assert_false(look(&s));
        assert_int_equal(s.report.worker.state, WORKER_FAILED);
        assert_contains(s.report.worker.last_error, "HDE00006-E");
}

static void test_table_takes_json_of_any_shape(void **state) {
        _cleanup_json_ json_object *json = json_tokener_parse(
                "{\"nodes\":[null,7,{\"name\":\"n\\u001b\",\"servers\":[[],{\"position\":1,\"lag_seconds\":-1,"
                "\"left_out\":[null],\"queue\":{\"held_by\":[null]},\"destinations\":[\"x\"]}]}]}");
        _cleanup_(buffer_done) Buffer text = {};
        _cleanup_(rates_done) Rates rates = {};

        assert_non_null(json);
        rates_add(&rates, json);
        rates_add(&rates, json);
        ring_diagram_put(&text, json, 80);
        status_table_put(&text, json, true);
        assert_non_null(strstr(buffer_string(&text), "RATE"));
        assert_null(strchr(buffer_string(&text), '\033'));
        assert_false(status_json_is_healthy(json));
}

static void assert_picture(const char *queue, uint64_t backlog_bytes, const char *expected) {
        _cleanup_free_ char *status =
                xasprintf("{\"nodes\":[{\"servers\":[{\"name\":\"s\",\"queue\":{\"files\":2,\"size_bytes\":1000,%s},"
                          "\"destinations\":[{\"name\":\"d\",\"backlog_bytes\":%" PRIu64 "}]}]}]}",
                          queue, backlog_bytes);
        _cleanup_json_ json_object *json = json_tokener_parse(status);
        _cleanup_(buffer_done) Buffer text = {};

        ring_diagram_put(&text, json, 35);
        assert_string_equal(buffer_string(&text), expected);
}

static void test_picture_follows_the_ring_round_its_end(void **state) {
        assert_picture("\"current\":2,\"current_bytes\":250", 0, "s [.....|..>..] 0% unsent\n");
        assert_picture("\"current\":1,\"current_bytes\":150,\"used_bytes\":400", 400,
                       "s [#>...|..###] 40% unsent\n"
                       "           ^ d\n");
        assert_picture("\"current\":1,\"current_bytes\":500,\"used_bytes\":1500,\"overflow_bytes\":500,\"full\":true",
                       1500,
                       "s [####>|#####] 150% unsent, FULL\n"
                       "         ^ d\n");
        assert_picture("\"current\":3", 0, "");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                folder_test(test_workers_that_have_caught_up_are_healthy_and_have_no_lag),
                folder_test(test_dead_worker_never_shows_running_but_keeps_its_failure),
                folder_test(test_lag_grows_for_everyone_while_the_extractor_is_behind),
                folder_test(test_full_ring_names_those_who_hold_it),
                folder_test(test_destination_gone_from_the_configuration_is_orphaned),
                folder_test(test_destination_waits_for_its_turn_only_while_the_send_master_lives),
                folder_test(test_server_without_tables_is_healthy_unless_one_is_left_out),
                folder_test(test_damaged_status_file_shows_as_the_servers_error),
                cmocka_unit_test(test_table_takes_json_of_any_shape),
                cmocka_unit_test(test_picture_follows_the_ring_round_its_end),
        };

        /* The same text at a terminal as in a pipe. */
        if (setenv("NO_COLOR", "1", true) < 0)
                return EXIT_FAILURE;
        return cmocka_run_group_tests(tests, NULL, NULL);
}
