#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "fixture.h"
#include "sink/jsonl/jsonl.h"

#define INIT_ID SD_ID128_MAKE(01, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00)
#define OTHER_INIT_ID SD_ID128_MAKE(02, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00)
#define MANY_ROWS 5000 /* more than the sink buffers */

typedef struct Fixture {
        void *folder;
        char *path;
        char *side_path;
        char *spool_path;
        char *moved_path;
        Config config;
        ServerConfig server;
        DestinationConfig destination;
        SinkSpec spec;
        Table *table;
        Sink *sink;
        Progress progress; /* from the last claim */
        Error error;
} Fixture;

static ShortText format_position(Position position) {
        ShortText t;

        (void) snprintf(t.s, sizeof t.s, "%" PRIu64, position);
        return t;
}

static int setup(void **state) {
        Fixture *t = *state = xnew0(Fixture, 1);

        if (folder_setup(&t->folder) < 0)
                return -1;
        t->path = path_resolve(t->folder, "out/shop.jsonl");
        t->side_path = xasprintf("%s.position", t->path);
        t->spool_path = xasprintf("%s.pending", t->path);
        t->moved_path = xasprintf("%s.1", t->path);
        t->config = (Config){.hdeid = "00", .state_folder = t->folder};
        t->server.name = "shop";
        t->destination = (DestinationConfig){
                .name = "audit",
                .endpoint = {.name = "audit",
                             .location = "hde.conf:3",
                             .scheme = "jsonl",
                             .url = "jsonl:out/{server}.jsonl"},
        };
        t->spec = (SinkSpec){&t->config, &t->server, &t->destination, "db", format_position};
        t->table = table_new(1, "postgresql", "public", "items");
        table_add_column(t->table, &(Column){.name = "id", .type = "integer", .kind = KIND_INTEGER, .key = 1});
        return jsonl_sink.open(&t->spec, &t->sink, NULL);
}

static int teardown(void **state) {
        _cleanup_free_ Fixture *t = *state;

        sink_free(t->sink);
        table_free(t->table);
        progress_done(&t->progress);
        error_done(&t->error);
        free(t->path);
        free(t->side_path);
        free(t->spool_path);
        free(t->moved_path);
        return folder_teardown(&t->folder);
}

static void reopen(Fixture *t) {
        t->sink = sink_free(t->sink);
        assert_int_equal(jsonl_sink.open(&t->spec, &t->sink, NULL), 0);
}

static int check_config(Fixture *t) {
        _cleanup_(error_list_done) ErrorList problems = {};

        jsonl_sink.check_config(&t->destination, &problems);
        if (problems.n_errors == 0)
                return 0;
        error_move(&t->error, problems.errors);
        return -EINVAL;
}

static int claim(Fixture *t, bool afresh) {
        reopen(t);
        progress_done(&t->progress);
        return jsonl_sink.progress(t->sink, afresh ? PROGRESS_CLAIM_AFRESH : PROGRESS_CLAIM, &t->progress, &t->error);
}

static int inspect(Fixture *t, sd_id128_t init_id) {
        return jsonl_sink.inspect(t->sink, &(SinkTableSpec){t->table}, init_id, &t->error);
}

/* Inserts the rows FIRST to LAST. */
static int insert(Fixture *t, long first, long last) {
        SinkTable *table;
        int r;

        r = jsonl_sink.open_table(t->sink, &(SinkTableSpec){t->table}, OPEN_OR_CREATE, &table, &t->error);
        for (long id = first; r >= 0 && id <= last; id++) {
                const ShortText text = format_position((Position) id);
                const Value value = value_of(text.s, strlen(text.s));

                r = sink_write_change(t->sink, table, &(Change){OP_INSERT, t->table, NULL, &value, &(Transaction){}},
                                      &t->error);
        }
        jsonl_sink.close_table(t->sink, table);
        return r;
}

static int commit(Fixture *t, Position position, char *checkpoint) {
        Progress progress = {
                INIT_ID, position, {NULL, &(StoredCheckpoint){7, position, checkpoint}, checkpoint ? 1 : 0}};

        return jsonl_sink.commit(t->sink, &progress, &t->error);
}

/* The rows FIRST to LAST, at position LAST. */
static int deliver(Fixture *t, long first, long last) {
        int r = insert(t, first, last);

        return r < 0 ? r : commit(t, (Position) last, NULL);
}

static void begin_with_rows(Fixture *t, long last) {
        assert_int_equal(claim(t, false), 0);
        assert_int_equal(deliver(t, 1, last), 0);
}

static char *contents(const char *path) {
        Buffer b = {};

        assert_int_equal(file_read_all(path, 64 * MIB, &b), 0);
        return buffer_take_string(&b);
}

static uint64_t size_of(const char *path) {
        struct stat st;

        assert_int_equal(stat(path, &st), 0);
        return (uint64_t) st.st_size;
}

static void append(const char *path, const char *data, size_t size) {
        _cleanup_free_ char *folder = path_parent(path);
        _cleanup_close_ int fd = -EBADF;

        assert_true(folder_create(folder, 0700, NULL) >= 0);
        fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        assert_int_equal(write(fd, data, size), size);
}
#define APPEND(path, literal) append(path, literal, sizeof(literal) - 1)

/* The file is FOREIGN and then exactly the rows 1 to LAST. */
static void assert_rows(const char *path, const char *foreign, long last) {
        _cleanup_free_ char *text = contents(path);
        const char *at = startswith(text, foreign);

        assert_int_equal(strlen(text), size_of(path));
        for (long id = 1; id <= last; id++) {
                _cleanup_free_ char *head = xasprintf("{\"before\":null,\"after\":{\"id\":%ld},", id);

                assert_true(at && startswith(at, head));
                at = (const char *) rawmemchr(at, '\n') + 1;
        }
        assert_non_null(at);
        assert_string_equal(at, "");
}

static void assert_needs_resync(const Fixture *t, int r, const char *why) {
        assert_int_equal(r, -ESTALE);
        assert_int_equal(t->error.code, MSG_NEEDS_RESYNC);
        assert_contains(t->error.message, why);
        assert_contains(t->error.hint, "hdectl resync shop:audit");
}

/* A sender that is killed with rows from FIRST on written but not committed. */
static void crash_while_writing(Fixture *t, long first) {
        int status;

        reopen(t);
        if (fork() == 0) {
                if (claim(t, false) >= 0 && insert(t, first, first + MANY_ROWS) >= 0)
                        (void) raise(SIGKILL);
                _exit(EXIT_FAILURE);
        }
        assert_true(wait(&status) > 0 && WIFSIGNALED(status));
        assert_true(size_of(t->spool_path) > 100 * KIB);
}

/* A sender that commits the hundred rows after MANY_ROWS, and is killed when the file has got N_BYTES of them. */
static void crash_while_appending(Fixture *t, uint64_t n_bytes) {
        uint64_t limit;
        int status;

        begin_with_rows(t, MANY_ROWS);
        limit = size_of(t->path) + n_bytes;
        reopen(t);
        if (fork() == 0) {
                (void) signal(SIGXFSZ, SIG_DFL);
                if (setrlimit(RLIMIT_CORE, &(struct rlimit){}) >= 0 &&
                    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}) >= 0 && claim(t, false) >= 0)
                        (void) deliver(t, MANY_ROWS + 1, MANY_ROWS + 100);
                _exit(EXIT_FAILURE);
        }
        assert_true(wait(&status) > 0 && WIFSIGNALED(status));
        assert_int_equal(size_of(t->path), limit);
}

/* Takes the file away, and gives its whole lines. */
static char *archive(const Fixture *t) {
        char *text = contents(t->path);

        strrchr(text, '\n')[1] = 0;
        assert_int_equal(unlink(t->path), 0);
        return text;
}

/* EARLIER and the file together are exactly the rows 1 to LAST. */
static void assert_continues(const Fixture *t, const char *earlier, long last) {
        _cleanup_free_ char *later = contents(t->path), *joined = xasprintf("%s.joined", t->path);

        append(joined, earlier, strlen(earlier));
        append(joined, later, strlen(later));
        assert_true(startswith(later, "{\"before\""));
        assert_rows(joined, "", last);
        assert_int_equal(unlink(joined), 0);
}

static void remove_files(const Fixture *t) {
        (void) unlink(t->path);
        (void) unlink(t->side_path);
}

/* The spool's count of what was copied is of another boot, after the 8 bytes that name its batch. */
static void lose_power(const Fixture *t) {
        _cleanup_close_ int fd = open(t->spool_path, O_WRONLY | O_CLOEXEC);

        assert_int_equal(file_write_at(fd, "another boot", 12, 8), 0);
}

static void test_rows_and_progress_are_there_for_the_next_sender(void **state) {
        Fixture *t = *state;

        assert_int_equal(claim(t, false), 0);
        assert_true(sd_id128_is_null(t->progress.init_id));
        assert_int_equal(commit(t, 1, "tables"), 0);
        assert_int_equal(deliver(t, 1, MANY_ROWS), 0);

        assert_int_equal(claim(t, false), 0);
        assert_true(sd_id128_equal(t->progress.init_id, INIT_ID));
        assert_int_equal(t->progress.position, MANY_ROWS);
        assert_string_equal(t->progress.tables.entries[0].text, "tables");
        assert_rows(t->path, "", MANY_ROWS);
}

static void test_rollback_and_free_take_back_what_was_not_committed(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(insert(t, 100, 100 + MANY_ROWS), 0);
        jsonl_sink.rollback(t->sink);
        assert_int_equal(deliver(t, 3, 4), 0);
        assert_int_equal(insert(t, 100, 100 + MANY_ROWS), 0);
        reopen(t);
        assert_rows(t->path, "", 4);
}

static void test_leftovers_of_a_crash_are_cut(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        crash_while_writing(t, 3);
        APPEND(t->path, "\0\0\0\0\"ts_ms\":1}\n{\"bef");

        assert_int_equal(claim(t, false), 0);
        assert_int_equal(t->progress.position, 2);
        assert_int_equal(deliver(t, 3, 4), 0);
        assert_rows(t->path, "", 4);
}

static void test_crash_before_the_first_commit_leaves_no_rows(void **state) {
        Fixture *t = *state;

        crash_while_writing(t, 1);
        assert_int_equal(inspect(t, INIT_ID), 0);
        assert_int_equal(claim(t, false), 0);
        assert_rows(t->path, "", 0);
}

static void test_torn_record_gives_the_commit_before(void **state) {
        Fixture *t = *state;
        _cleanup_close_ int fd = -EBADF;

        begin_with_rows(t, 2);
        assert_int_equal(deliver(t, 3, 4), 0);
        assert_int_equal(commit(t, 5, NULL), 0);

        /* The claim wrote one record, each commit with lines two, and the last commit the sixth, in slot 0. */
        fd = open(t->side_path, O_WRONLY | O_CLOEXEC);
        assert_int_equal(file_write_at(fd, "torn", 4, 40), 0);
        assert_int_equal(claim(t, false), 0);
        assert_int_equal(t->progress.position, 4);
        assert_rows(t->path, "", 4);
}

static void test_ruined_side_file_is_refused_with_the_way_out(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(truncate(t->side_path, 10), 0);
        assert_int_equal(claim(t, true), -EBADMSG);
        assert_int_equal(t->error.code, MSG_FILE_DAMAGED);
        assert_contains(t->error.hint, "Remove it");
        assert_rows(t->path, "", 2);
}

static void test_commit_changes_only_the_checkpoints_that_it_names(void **state) {
        StoredCheckpoint first[] = {{1, 0, "a"}, {3, 0, "b"}, {5, 0, "c"}}, second[] = {{2, 0, "d"}, {3}, {5, 0, "e"}};
        _cleanup_(buffer_done) Buffer found = {};
        Fixture *t = *state;

        assert_int_equal(claim(t, false), 0);
        assert_int_equal(jsonl_sink.commit(t->sink, &(Progress){INIT_ID, 1, {"format", first, 3}}, &t->error), 0);
        assert_int_equal(jsonl_sink.commit(t->sink, &(Progress){INIT_ID, 2, {NULL, second, 3}}, &t->error), 0);

        assert_int_equal(claim(t, false), 0);
        FOREACH_ARRAY(entry, t->progress.tables.entries, t->progress.tables.n_entries)
                buffer_printf(&found, "%" PRIu64 "%s", entry->id, entry->text);
        assert_string_equal(buffer_string(&found), "1a2d5e");
        assert_string_equal(t->progress.tables.format, "format");
}

static void test_progress_may_outgrow_its_slot(void **state) {
        _cleanup_free_ char *tables = memset(xcalloc(1, 100001), 'x', 100000);
        Fixture *t = *state;

        begin_with_rows(t, 1);
        assert_int_equal(commit(t, 1, tables), 0);
        assert_int_equal(deliver(t, 2, 3), 0);
        assert_int_equal(claim(t, false), 0);
        assert_int_equal(t->progress.position, 3);
        assert_string_equal(t->progress.tables.entries[0].text, tables);
}

static void test_file_of_someone_else_holds_rows_and_is_only_added_to(void **state) {
        Fixture *t = *state;

        APPEND(t->path, "{\"mine\":1}");
        assert_int_equal(inspect(t, INIT_ID), 1);
        crash_while_writing(t, 1);

        assert_int_equal(claim(t, false), 0);
        assert_rows(t->path, "{\"mine\":1}", 0);
        assert_int_equal(commit(t, 1, NULL), 0);
        assert_int_equal(inspect(t, INIT_ID), 1);
        assert_int_equal(deliver(t, 1, 2), 0);
        assert_int_equal(deliver(t, 3, 4), 0);
        assert_rows(t->path, "{\"mine\":1}\n", 4);
}

static void test_lines_count_as_rows_only_for_another_initialisation(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(inspect(t, INIT_ID), 0);
        assert_int_equal(inspect(t, OTHER_INIT_ID), 1);
}

static void test_lines_added_by_someone_else_are_never_cut(void **state) {
        _cleanup_free_ char *before = NULL;
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(insert(t, 3, MANY_ROWS), 0);
        APPEND(t->path, "{\"mine\":1}\n");
        before = contents(t->path);

        assert_needs_resync(t, commit(t, 3, NULL), "did not write");
        assert_needs_resync(t, claim(t, false), "did not write");
        assert_int_equal(claim(t, true), 0);
        assert_int_equal(deliver(t, 1, 2), 0);
        assert_rows(t->path, before, 2);
}

static void test_rotated_file_is_continued_and_has_no_uncommitted_lines(void **state) {
        _cleanup_free_ char *earlier = NULL;
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(insert(t, 3, MANY_ROWS), 0);
        assert_int_equal(rename(t->path, t->moved_path), 0);
        assert_rows(t->moved_path, "", 2);

        assert_int_equal(commit(t, MANY_ROWS, NULL), 0);
        earlier = contents(t->moved_path);
        assert_continues(t, earlier, MANY_ROWS);
}

static void test_commit_that_a_kill_has_cut_short_is_completed_wherever_the_file_has_gone(void **state) {
        static const uint64_t cuts[] = {0, 1, 1000, 9000};
        Fixture *t = *state;

        FOREACH_ARRAY(n_bytes, cuts, ELEMENTSOF(cuts)) {
                _cleanup_free_ char *moved = NULL, *archived = NULL;

                crash_while_appending(t, *n_bytes);
                assert_int_equal(claim(t, false), 0);
                assert_int_equal(t->progress.position, MANY_ROWS + 100);
                assert_rows(t->path, "", MANY_ROWS + 100);
                remove_files(t);

                crash_while_appending(t, *n_bytes);
                assert_int_equal(rename(t->path, t->moved_path), 0);
                assert_int_equal(claim(t, false), 0);
                moved = contents(t->moved_path);
                assert_continues(t, moved, MANY_ROWS + 100);
                remove_files(t);

                /* The new file is likely to get the inode of the old one. */
                crash_while_appending(t, *n_bytes);
                archived = archive(t);
                APPEND(t->path, "");
                assert_int_equal(claim(t, false), 0);
                assert_continues(t, archived, MANY_ROWS + 100);
                remove_files(t);
        }
}

static void test_after_a_power_cut_the_file_itself_tells_which_lines_it_has(void **state) {
        Fixture *t = *state;

        for (int rotated = 0; rotated < 2; rotated++) {
                _cleanup_free_ char *moved = NULL;

                crash_while_appending(t, 9000);
                lose_power(t);
                assert_int_equal(truncate(t->path, (off_t) size_of(t->path) - 5000), 0);
                APPEND(t->path, "\0\0\0\0\"ts_ms\":1}\n{\"bef");
                assert_int_equal(rotated ? rename(t->path, t->moved_path) : 0, 0);

                assert_int_equal(claim(t, false), 0);
                moved = rotated ? contents(t->moved_path) : xstrdup("");
                assert_continues(t, moved, MANY_ROWS + 100);
                remove_files(t);
        }
}

static void test_after_a_power_cut_lines_that_may_be_in_an_archive_are_written_again(void **state) {
        _cleanup_free_ char *archived = NULL;
        Fixture *t = *state;

        crash_while_appending(t, 9000);
        lose_power(t);
        archived = archive(t);
        assert_int_equal(claim(t, false), 0);

        *strstr(archived, "{\"before\":null,\"after\":{\"id\":5001}") = 0;
        assert_continues(t, archived, MANY_ROWS + 100);
}

static void test_lost_spool_is_refused_only_if_it_had_lines(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(unlink(t->spool_path), 0);
        assert_int_equal(deliver(t, 3, 4), -ENOTCONN);
        assert_int_equal(claim(t, false), 0);
        assert_rows(t->path, "", 2);
        remove_files(t);

        crash_while_appending(t, 1000);
        assert_int_equal(unlink(t->spool_path), 0);
        assert_needs_resync(t, claim(t, false), ".pending");
        assert_int_equal(claim(t, true), 0);
        assert_true(sd_id128_is_null(t->progress.init_id));
}

static void test_rotated_file_that_is_moved_back_is_not_cut(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(rename(t->path, t->moved_path), 0);
        assert_int_equal(claim(t, false), 0);
        assert_int_equal(rename(t->moved_path, t->path), 0);
        assert_needs_resync(t, claim(t, false), "replaced");
        assert_rows(t->path, "", 2);
}

static void test_large_commit_leaves_the_spool_empty(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 100000);
        assert_true(size_of(t->path) > 17 * MIB);
        assert_int_equal(size_of(t->spool_path), SPOOL_START);
        assert_int_equal(claim(t, false), 0);
        assert_int_equal(t->progress.position, 100000);
}

static void test_shortened_file_needs_a_resync(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(truncate(t->path, 0), 0);
        assert_needs_resync(t, deliver(t, 3, 4), "copytruncate");
        assert_needs_resync(t, claim(t, false), "copytruncate");
        assert_int_equal(size_of(t->path), 0);
}

static void test_file_is_known_by_its_contents(void **state) {
        _cleanup_free_ char *text = NULL;
        Fixture *t = *state;

        begin_with_rows(t, 2);
        text = contents(t->path);
        assert_int_equal(file_replace(t->path, text, strlen(text), 0600, NULL), 0);
        assert_int_equal(claim(t, false), 0);

        text[strlen(text) - 3] = 'x';
        assert_int_equal(file_replace(t->path, text, strlen(text), 0600, NULL), 0);
        assert_needs_resync(t, claim(t, false), "replaced");
}

static void test_second_writer_is_fenced(void **state) {
        _cleanup_(sink_freep) Sink *first = NULL;
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(insert(t, 3, MANY_ROWS), 0);
        first = TAKE_PTR(t->sink);
        assert_int_equal(claim(t, false), -EBUSY);
        assert_int_equal(t->error.code, MSG_DESTINATION_FENCED);

        assert_int_equal(jsonl_sink.commit(first, &(Progress){INIT_ID, 3}, NULL), 0);
        assert_rows(t->path, "", MANY_ROWS);
}

static void test_commit_without_the_side_file_applies_nothing(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        assert_int_equal(unlink(t->side_path), 0);
        assert_int_equal(deliver(t, 3, 4), -ESTALE);
        assert_int_equal(t->error.code, MSG_DESTINATION_FENCED);
        jsonl_sink.rollback(t->sink);
        assert_rows(t->path, "", 2);
}

static void test_lines_after_a_reload_take_nothing_from_the_old_configuration(void **state) {
        _cleanup_free_ char *lines = NULL;
        Fixture *t = *state;
        ServerConfig reloaded = t->server;
        char old_name[] = "shop";

        t->server.name = old_name;
        begin_with_rows(t, 2);
        t->sink->spec.server = &reloaded;
        memset(old_name, '?', strlen(old_name));
        assert_int_equal(deliver(t, 3, 4), 0);
        t->sink = sink_free(t->sink);
        t->server = reloaded;

        assert_rows(t->path, "", 4);
        lines = contents(t->path);
        assert_null(strchr(lines, '?'));
}

static void test_side_file_of_another_owner_is_refused(void **state) {
        Fixture *t = *state;

        begin_with_rows(t, 2);
        t->config.hdeid[1] = '1';
        assert_int_equal(claim(t, true), -EPERM);
        assert_int_equal(jsonl_sink.check(t->sink, &t->error), -EPERM);
        assert_int_equal(t->error.code, MSG_CONFIG);
        assert_contains(t->error.message, "shop:audit of hdeid 00, not for shop:audit of hdeid 01");
        assert_contains(t->error.hint, "its own file");
}

static void test_write_that_fails_at_any_point_leaves_whole_lines_and_loses_none(void **state) {
        struct rlimit unlimited;
        Fixture *t = *state;
        int r = -EFBIG;

        assert_int_equal(getrlimit(RLIMIT_FSIZE, &unlimited), 0);
        (void) signal(SIGXFSZ, SIG_IGN);

        /* The limit hits the side file first, then the spool, and in the end only the file. */
        for (rlim_t limit = 0; r < 0; limit += 397) {
                _cleanup_free_ char *text = NULL;

                remove_files(t);
                begin_with_rows(t, 30);

                assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, unlimited.rlim_max}), 0);
                r = deliver(t, 31, 36);
                reopen(t);
                assert_int_equal(setrlimit(RLIMIT_FSIZE, &unlimited), 0);
                assert_true(r == 0 || (r == -EFBIG && t->error.code == MSG_DESTINATION_LIMIT));

                text = contents(t->path);
                assert_int_equal(text[strlen(text) - 1], '\n');
                assert_int_equal(claim(t, false), 0);
                assert_true(t->progress.position == 36 || (t->progress.position == 30 && r < 0));
                assert_rows(t->path, "", (long) t->progress.position);
        }
}

static void test_path_that_cannot_be_a_file_is_a_mistake_in_the_configuration(void **state) {
        Fixture *t = *state;

        assert_int_equal(folder_create(t->path, 0700, NULL), 1);
        assert_int_equal(jsonl_sink.check(t->sink, &t->error), -EINVAL);
        assert_int_equal(claim(t, false), -EINVAL);
        assert_int_equal(t->error.code, MSG_CONFIG);
        assert_contains(t->error.message, "not a regular file");
}

static void test_looking_creates_nothing(void **state) {
        Fixture *t = *state;
        _cleanup_free_ char *folder = path_parent(t->path);

        t->spec.read_only = true;
        reopen(t);
        assert_int_equal(jsonl_sink.check(t->sink, &t->error), 0);
        assert_int_equal(jsonl_sink.progress(t->sink, PROGRESS_READ, &t->progress, &t->error), 0);
        assert_true(sd_id128_is_null(t->progress.init_id));
        assert_int_equal(inspect(t, INIT_ID), 0);
        assert_int_equal(access(folder, F_OK), -1);
}

static void test_url_must_name_a_file(void **state) {
        Fixture *t = *state;

        assert_int_equal(check_config(t), 0);
        t->destination.endpoint.url = "jsonl:";
        assert_int_equal(check_config(t), -EINVAL);
        t->destination.endpoint.url = "jsonl:out/";
        assert_int_equal(check_config(t), -EINVAL);
        assert_contains(t->error.message, "hde.conf:3");
        assert_contains(t->error.hint, "jsonl:PATH");
}

#define sink_test(f) cmocka_unit_test_setup_teardown(f, setup, teardown)

int main(void) {
        const struct CMUnitTest tests[] = {
                sink_test(test_rows_and_progress_are_there_for_the_next_sender),
                sink_test(test_rollback_and_free_take_back_what_was_not_committed),
                sink_test(test_leftovers_of_a_crash_are_cut),
                sink_test(test_crash_before_the_first_commit_leaves_no_rows),
                sink_test(test_torn_record_gives_the_commit_before),
                sink_test(test_ruined_side_file_is_refused_with_the_way_out),
                sink_test(test_commit_changes_only_the_checkpoints_that_it_names),
                sink_test(test_progress_may_outgrow_its_slot),
                sink_test(test_file_of_someone_else_holds_rows_and_is_only_added_to),
                sink_test(test_lines_count_as_rows_only_for_another_initialisation),
                sink_test(test_lines_added_by_someone_else_are_never_cut),
                sink_test(test_rotated_file_is_continued_and_has_no_uncommitted_lines),
                sink_test(test_commit_that_a_kill_has_cut_short_is_completed_wherever_the_file_has_gone),
                sink_test(test_after_a_power_cut_the_file_itself_tells_which_lines_it_has),
                sink_test(test_after_a_power_cut_lines_that_may_be_in_an_archive_are_written_again),
                sink_test(test_lost_spool_is_refused_only_if_it_had_lines),
                sink_test(test_rotated_file_that_is_moved_back_is_not_cut),
                sink_test(test_large_commit_leaves_the_spool_empty),
                sink_test(test_shortened_file_needs_a_resync),
                sink_test(test_file_is_known_by_its_contents),
                sink_test(test_second_writer_is_fenced),
                sink_test(test_commit_without_the_side_file_applies_nothing),
                sink_test(test_lines_after_a_reload_take_nothing_from_the_old_configuration),
                sink_test(test_side_file_of_another_owner_is_refused),
                sink_test(test_write_that_fails_at_any_point_leaves_whole_lines_and_loses_none),
                sink_test(test_path_that_cannot_be_a_file_is_a_mistake_in_the_configuration),
                sink_test(test_looking_creates_nothing),
                sink_test(test_url_must_name_a_file),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
