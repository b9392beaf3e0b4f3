/* Each kind of file, spoilt in each way. hde must learn from it just what it would have, or refuse it by name. */

#include "fixture.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/checked_record.h"
#include "base/checksum.h"
#include "base/file.h"
#include "base/strv.h"
#include "ring/segment.h"
#include "sample_state.h"
#include "state/request.h"

typedef struct Victim {
        const SampleState *state;
        const SampleFile *file;
        char *path;
        Buffer contents;
        Buffer learnt; /* from the intact file */
} Victim;

/* hde gives way to whoever may be writing a slot that it cannot read. Nobody is here, and on a busy machine that would
 * take nearly all the time. */
int sched_yield(void) {
        return 0;
}

static Victim victim_of(const SampleState *state, size_t index) {
        Victim v = {state, &sample_files[index], sample_path(state, &sample_files[index])};

        assert_int_equal(file_read_all(v.path, MIB, &v.contents), 0);
        assert_true(v.file->read(state, &v.learnt, NULL) >= 0);
        return v;
}

static void victim_done(Victim *v) {
        sample_write(v->path, v->contents.data, v->contents.size);
        buffer_done(&v->contents);
        buffer_done(&v->learnt);
        free(v->path);
}

/* Returns the code with which the file is refused as it is now, or MSG_NONE. */
static MessageCode judge(const Victim *v, const char *harm, size_t offset) {
        _cleanup_(buffer_done) Buffer learnt = {};
        _cleanup_(error_done) Error error = {};
        int r = v->file->read(v->state, &learnt, &error);

        if (learnt.size > v->learnt.size || (r >= 0 && learnt.size < v->learnt.size) ||
            memcmp(buffer_string(&learnt), v->learnt.data ?: "", learnt.size) != 0)
                fail_msg("%s, %s at %zu, was misread", v->path, harm, offset);
        if (r >= 0)
                return MSG_NONE;

        if (!error.message || !strstr(error.message, v->path) || !error.hint ||
            !(strstr(error.hint, "hdectl ") || strstr(error.hint, "hdeprep") || error.code == MSG_FILE_VERSION))
                fail_msg("%s, %s at %zu, gave: %s %s", v->path, harm, offset, error.message, error.hint);
        return error.code;
}

static MessageCode judge_with(const Victim *v, const Buffer *contents, const char *harm) {
        sample_write(v->path, contents->data, contents->size);
        return judge(v, harm, 0);
}

/* Long runs of zeros are padding. Of the frames every fifth byte is tried. */
static bool is_worth_trying(const Victim *v, size_t offset) {
        const Buffer *contents = &v->contents;
        size_t start = LESS_BY(offset, 16), end = MIN(offset + 16, contents->size);

        if (v->file >= &sample_files[SAMPLE_QUEUE_1] && v->file <= &sample_files[SAMPLE_OVERFLOW] &&
            offset >= SEGMENT_HEADER_BYTES && offset % 5 != 0)
                return false;
        for (size_t i = start; i < end; i++)
                if (contents->data[i] != 0)
                        return true;
        return offset % 256 == 0;
}

static void test_flipped_byte_is_made_up_for_or_refused(void **state) {
        _cleanup_(sample_state_freep) SampleState *s = sample_state_new(*state, 1);

        for (size_t i = 0; i < N_SAMPLE_FILES; i++) {
                _cleanup_(victim_done) Victim v = victim_of(s, i);
                size_t n_refused = 0;

                for (size_t offset = 0; offset < v.contents.size; offset++) {
                        if (!is_worth_trying(&v, offset))
                                continue;
                        v.contents.data[offset] ^= 1 << offset % 7;
                        sample_write(v.path, v.contents.data, v.contents.size);
                        v.contents.data[offset] ^= 1 << offset % 7;
                        n_refused += judge(&v, "flipped", offset) != MSG_NONE;
                }

                /* All that is in these two stands elsewhere too. */
                assert_int_equal(n_refused == 0, i == SAMPLE_LAYOUT || i == SAMPLE_SIDE_FILE);
        }
}

static void test_cut_file_is_made_up_for_or_refused(void **state) {
        _cleanup_(sample_state_freep) SampleState *s = sample_state_new(*state, 1);

        for (size_t i = 0; i < N_SAMPLE_FILES; i++) {
                _cleanup_(victim_done) Victim v = victim_of(s, i);

                for (size_t size = v.contents.size; size-- > 0;) {
                        if (size % 64 != 0 && size + 64 < v.contents.size)
                                continue;
                        assert_int_equal(truncate(v.path, (off_t) size), 0);
                        assert_true(judge(&v, "cut", size) != MSG_NONE || i == SAMPLE_LAYOUT || i == SAMPLE_SIDE_FILE);
                }
        }
}

static void test_missing_file_is_named(void **state) {
        _cleanup_(sample_state_freep) SampleState *s = sample_state_new(*state, 1);

        for (size_t i = 0; i <= SAMPLE_OVERFLOW; i++) {
                _cleanup_(victim_done) Victim v = victim_of(s, i);

                assert_int_equal(unlink(v.path), 0);
                assert_int_not_equal(judge(&v, "missing", 0), MSG_NONE);
        }
}

static void test_file_in_the_place_of_any_other_is_refused(void **state) {
        _cleanup_(sample_state_freep) SampleState *s = sample_state_new(*state, 1);

        for (size_t i = 0; i < N_SAMPLE_FILES; i++)
                for (size_t j = 0; j < N_SAMPLE_FILES; j++) {
                        _cleanup_(victim_done) Victim v = victim_of(s, i), other = victim_of(s, j);

                        assert_int_equal(judge_with(&v, &other.contents, other.path) == MSG_NONE,
                                         i == j || i == SAMPLE_LAYOUT);
                }
}

static void test_file_of_another_installation_is_refused(void **state) {
        _cleanup_free_ char *folder = path_resolve(*state, "other");
        _cleanup_(sample_state_freep) SampleState *first = sample_state_new(*state, 1),
                                                  *second = sample_state_new(folder, 2);

        for (size_t i = 0; i <= SAMPLE_OVERFLOW; i++)
                for (int later = false; later <= true; later++) {
                        _cleanup_(victim_done) Victim v = victim_of(later ? first : second, i),
                                                      other = victim_of(later ? second : first, i);

                        assert_int_not_equal(judge_with(&v, &other.contents, "foreign"), MSG_NONE);
                }
}

static void test_request_for_another_destination_or_hdeid_is_refused(void **state) {
        _cleanup_(sample_state_freep) SampleState *s = sample_state_new(*state, 1);

        for (size_t i = SAMPLE_REQUEST; i <= SAMPLE_REFUSAL; i++) {
                _cleanup_(victim_done) Victim v = victim_of(s, i);

                s->server->own_name[strlen("hde_0")] = '1';
                assert_int_equal(judge(&v, "foreign", 0), MSG_FILE_DAMAGED);
                s->server->own_name[strlen("hde_0")] = '0';
        }

        _cleanup_(victim_done) Victim v = victim_of(s, SAMPLE_REQUEST);
        _cleanup_free_ char *other = path_resolve(s->server->folder, "requests/other.resync");

        assert_int_equal(request_put(s->server, "other", REQUEST_RESYNC, NULL, NULL), 0);
        assert_int_equal(rename(other, v.path), 0);
        assert_int_equal(judge(&v, "swapped", 0), MSG_FILE_DAMAGED);
}

static void test_file_of_an_earlier_lap_is_refused(void **state) {
        _cleanup_(sample_state_freep) SampleState *s = sample_state_new(*state, 1);
        Buffer earlier[SAMPLE_OVERFLOW + 1];

        /* Each lap ends in another file. */
        for (int lap = 0; lap < 3; lap++) {
                for (size_t i = 0; i <= SAMPLE_OVERFLOW; i++) {
                        _cleanup_free_ char *path = sample_path(s, &sample_files[i]);

                        earlier[i] = (Buffer){};
                        assert_int_equal(file_read_all(path, MIB, &earlier[i]), 0);
                }
                sample_state_advance(s);

                for (size_t i = 0; i <= SAMPLE_OVERFLOW; i++) {
                        _cleanup_(victim_done) Victim v = victim_of(s, i);
                        bool same = earlier[i].size == v.contents.size &&
                                    memcmp(earlier[i].data, v.contents.data, v.contents.size) == 0;

                        /* The linkage file's positions are only for show. */
                        assert_int_equal(judge_with(&v, &earlier[i], "earlier") == MSG_NONE,
                                         same || i == SAMPLE_LINKAGE);
                        buffer_done(&earlier[i]);
                }
        }
}

static void test_file_of_a_newer_version_is_refused_by_name(void **state) {
        _cleanup_(sample_state_freep) SampleState *s = sample_state_new(*state, 1);

        for (size_t i = 0; i < N_SAMPLE_FILES; i++) {
                _cleanup_(victim_done) Victim v = victim_of(s, i);
                _cleanup_(buffer_done) Buffer newer = {};
                Cursor payload;

                buffer_put(&newer, v.contents.data, v.contents.size);
                for (size_t offset = 0; offset < newer.size; offset++) {
                        char *piece = newer.data + offset;

                        if (!sample_piece_at(&newer, offset, &payload))
                                continue;
                        store_u64(piece + 8, FORMAT_VERSION + 1);
                        store_u64((char *) payload.end, checksum(piece, (size_t) (payload.end - piece), 0));
                }
                assert_int_equal(judge_with(&v, &newer, "newer"), MSG_FILE_VERSION);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                folder_test(test_flipped_byte_is_made_up_for_or_refused),
                folder_test(test_cut_file_is_made_up_for_or_refused),
                folder_test(test_missing_file_is_named),
                folder_test(test_file_in_the_place_of_any_other_is_refused),
                folder_test(test_file_of_another_installation_is_refused),
                folder_test(test_request_for_another_destination_or_hdeid_is_refused),
                folder_test(test_file_of_an_earlier_lap_is_refused),
                folder_test(test_file_of_a_newer_version_is_refused_by_name),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
