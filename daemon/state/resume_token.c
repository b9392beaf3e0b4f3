/* The file is a checked record of the initialisation's id and one or two tokens, each after its size as a varint. */

#include "state/resume_token.h"

#include "base/checked_record.h"
#include "base/checksum.h"
#include "base/file.h"
#include "state/corruption_errors.h"
#include "state/linkage.h"

#define MAGIC "hdeTOKEN"
#define LOAD_TRIES 5

/* Never 0. */
static uint64_t token_checksum(const void *data, size_t size) {
        return checksum(data, size, 0) | 1;
}

/* Returns -ESTALE if the file is intact, but has no token with this checksum. */
static int find_token(const char *path, sd_id128_t init_id, uint64_t sum, ResumeToken *ret, Error *error) {
        _cleanup_(buffer_done) Buffer storage = {};
        Cursor c;
        int r;

        r = checked_file_read(path, MAGIC, &storage, &c, error);
        if (r < 0)
                return r;

        const char *id = cursor_take(&c, sizeof init_id);
        while (id && memcmp(id, &init_id, sizeof init_id) == 0 && cursor_left(&c) > 0) {
                uint64_t size = cursor_varint(&c);
                const char *data = cursor_take(&c, size);

                if (data && token_checksum(data, size) == sum) {
                        resume_token_set(ret, data, size);
                        return 0;
                }
        }
        return -ESTALE;
}

/* Format 1 had no tokens, and only PostgreSQL as a source. That driver's token is the identity that the linkage file
 * has. The extractor saves it with its first sync. */
static int convert_format_1(const ServerConfig *server, sd_id128_t init_id, ResumeToken *ret, Error *error) {
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        Linkage linkage;
        int r;

        r = linkage_open(server, init_id, /* writable= */ false, &file, error);
        if (r >= 0)
                r = linkage_read(file, &linkage, error);
        if (r < 0)
                return r;

        ret->size = 0;
        buffer_put_u64(ret, linkage.source_id);
        buffer_put_u64(ret, linkage.database_id);
        buffer_put_u64(ret, linkage.timeline);
        return 0;
}

int resume_token_load(const ServerConfig *server, ServerStatus *status, ResumeToken *ret, Error *error) {
        _cleanup_free_ char *path = path_resolve(server->folder, "resume");
        sd_id128_t init_id = server_status_init_id(status);
        int r = -ESTALE;

        /* A running extractor may save two more tokens between the two reads. */
        for (unsigned try = 0; try < LOAD_TRIES && r == -ESTALE; try++) {
                ExtractorRecord synced;

                r = server_status_read_extractor(status, NULL, &synced, error);
                if (r < 0)
                        return r;
                if (synced.token_sum == 0)
                        return convert_format_1(server, init_id, ret, error);
                r = find_token(path, init_id, synced.token_sum, ret, error);
        }

        if (r == -ENOENT || r == -EBADMSG || r == -ESTALE)
                return server_file_damaged(server->name, path,
                                           r == -ENOENT    ? "is missing"
                                           : r == -EBADMSG ? "is damaged"
                                                           : "does not match the status file",
                                           error);
        return r;
}

static void put_token(Buffer *out, const ResumeToken *token) {
        buffer_put_varint(out, token->size);
        buffer_put(out, token->data, token->size);
}

int resume_token_save(const ServerConfig *server, sd_id128_t init_id, const ResumeToken *token, uint64_t *sum,
                      Error *error) {
        uint64_t new_sum = token_checksum(token->data, token->size);
        _cleanup_(buffer_done) Buffer earlier = {}, payload = {};
        int r;

        if (new_sum == *sum)
                return 0;

        _cleanup_free_ char *path = path_resolve(server->folder, "resume");
        buffer_put(&payload, &init_id, sizeof init_id);
        put_token(&payload, token);
        if (*sum != 0 && find_token(path, init_id, *sum, &earlier, NULL) >= 0)
                put_token(&payload, &earlier);

        r = checked_file_write(path, MAGIC, &payload, 0644, error);
        if (r >= 0)
                *sum = new_sum;
        return r;
}
