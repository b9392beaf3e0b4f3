#pragma once

/* Resume tokens as a MySQL source gives them: another one with each transaction, and some of them large. */

#include "fixture.h"

#include "state/resume_token.h"

#define TOKEN_BYTES_MAX (16 * KIB)

/* Every third token has the largest size, and differs from the others of that size only in its last bytes. */
static inline ResumeToken token_at(Position position) {
        size_t size = position % 3 == 0 ? TOKEN_BYTES_MAX : 8 + position * 7919 % (TOKEN_BYTES_MAX - 8);
        ResumeToken token = {};

        memset(buffer_reserve(&token, size - 8), 'g', size - 8);
        token.size = size - 8;
        buffer_put_u64(&token, position);
        return token;
}

static inline void assert_token_is_at(const ResumeToken *token, Position position) {
        _cleanup_(buffer_done) ResumeToken expected = token_at(position);

        assert_true(token->size >= 8);
        assert_int_equal(load_u64(token->data + token->size - 8), position);
        assert_int_equal(token->size, expected.size);
        assert_memory_equal(token->data, expected.data, expected.size);
}

/* Loads the stored token, checks that it is the one for the ring's synced end, and returns that position. */
static inline Position check_stored_token(const ServerConfig *server, ServerStatus *status) {
        _cleanup_(buffer_done) ResumeToken token = {};
        _cleanup_(error_done) Error error = {};
        ExtractorRecord synced;

        if (resume_token_load(server, status, &token, &error) < 0)
                fail_msg("%s", error.message);
        assert_int_equal(server_status_read_extractor(status, NULL, &synced, &error), 0);
        assert_token_is_at(&token, synced.position);
        return synced.position;
}
