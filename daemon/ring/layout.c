/* The file holds the initialisation's id, the size of a queue file, and the queue files' paths, under a checksum. Paths
 * below the state folder are relative to it, so that a copy of that folder does not lead to the files of the
 * original. */

#include "ring/layout.h"

#include <fcntl.h>

#include "base/checked_record.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"

#define MAGIC "hdeLAYOU"

void layout_done(Layout *l) {
        l->server.queue_files = strv_free(l->server.queue_files);
}

int layout_save(const Ring *ring, Error *error) {
        _cleanup_free_ char *path = path_resolve(ring->server->folder, "layout");
        _cleanup_free_ char *base = path_parent(ring->server->folder);
        _cleanup_(strv_freep) char **files = NULL;
        _cleanup_(buffer_done) Buffer b = {};

        STRV_FOREACH(file, ring->server->queue_files) {
                const char *rest = startswith(*file, base);

                strv_add(&files, rest && rest[0] == '/' && rest[1] != '/' ? rest + 1 : *file);
        }

        buffer_put(&b, &ring->init_id, sizeof ring->init_id);
        buffer_put_u64(&b, ring->server->queue_file_bytes);
        buffer_put_strv(&b, files);
        return checked_file_write(path, MAGIC, &b, 0644, error);
}

int layout_load(const ServerConfig *server, Layout *ret, Error *error) {
        _cleanup_free_ char *path = path_resolve(server->folder, "layout"), *base = path_parent(server->folder);
        _cleanup_(buffer_done) Buffer storage = {};
        Ring ring = {.server = server};
        Cursor c;
        int r;

        ret->server = *server;
        ret->server.queue_files = strv_copy(server->queue_files);

        r = checked_file_read(path, MAGIC, &storage, &c, error);
        if (r < 0)
                return r;

        const char *id = cursor_take(&c, sizeof ring.init_id);
        uint64_t file_bytes = cursor_u64(&c);
        _cleanup_(strv_freep) char **files = cursor_strv(&c);

        if (!id || c.bad || !files || strv_length(files) > QUEUE_FILES_MAX)
                return checked_record_error(error, -EBADMSG, path);
        memcpy(&ring.init_id, id, sizeof ring.init_id);

        for (size_t i = 0; files[i]; i++) {
                const char *configured = i < strv_length(server->queue_files) ? server->queue_files[i] : NULL;

                string_replace(&files[i], path_resolve(base, files[i]));
                if (configured && !streq(files[i], configured) && ring_has_file(&ring, i + 1))
                        string_replace(&files[i], xstrdup(configured));
        }

        layout_done(ret);
        ret->server.queue_files = TAKE_PTR(files);
        ret->server.queue_file_bytes = file_bytes;
        return 0;
}

/* The headers of the queue files take precedence over the layout file, which may be outdated or belong to another
 * ring. */
bool layout_is_as_configured(const Ring *ring) {
        for (size_t file = 1; file <= strv_length(ring->server->queue_files); file++) {
                _cleanup_close_ int fd = segment_open(ring, &(Segment){.file = file}, O_RDONLY, NULL);

                if (fd < 0)
                        return false;
        }
        return true;
}

int layout_restore(const Ring *ring, Error *error) {
        _cleanup_(layout_done) Layout built = {};
        int r = layout_load(ring->server, &built, NULL);

        bool wrong = r >= 0 ? !layout_is_same(ring->server, &built.server) : r == -ENOENT || r == -EBADMSG;

        return wrong ? layout_save(ring, error) : 0;
}

bool layout_is_same(const ServerConfig *a, const ServerConfig *b) {
        size_t n = strv_length(a->queue_files);

        if (n != strv_length(b->queue_files) || a->queue_file_bytes != b->queue_file_bytes)
                return false;
        for (size_t i = 0; i < n; i++)
                if (!streq(a->queue_files[i], b->queue_files[i]))
                        return false;
        return true;
}

int layout_refuse(const ServerConfig *server, uint64_t n_files, uint64_t file_bytes, Error *error) {
        size_t n = strv_length(server->queue_files);

        if (n == n_files && server->queue_file_bytes == file_bytes)
                error_fill(error, -ESTALE, MSG_QUEUE_SETTINGS,
                           "The ring of %s was made with other queue files than the configuration now names.",
                           server->name);
        else
                error_fill(error, -ESTALE, MSG_QUEUE_SETTINGS,
                           "The ring of %s was made with %" PRIu64
                           " files of %s, but the configuration now says %zu of %s.",
                           server->name, n_files, FORMAT_BYTES(file_bytes), n, FORMAT_BYTES(server->queue_file_bytes));
        error_hint(error, "Set that back, or take it up with: hdectl resize %s", server->name);
        return -ESTALE;
}

int layout_check(const Ring *ring, Error *error) {
        const ServerConfig *server = ring->server;
        _cleanup_free_ char *ready = path_resolve(server->folder, RESIZE_READY);
        _cleanup_(layout_done) Layout built = {};

        if (file_stamp(ready) != 0) {
                error_fill(error, -ESTALE, MSG_QUEUE_SETTINGS, "The resize of the ring of %s is not finished.",
                           server->name);
                error_hint(error, "Nothing is lost. Run: hdectl resize %s", server->name);
                return -ESTALE;
        }

        /* Without a layout file, the headers of the queue files still show whether they are the right ones. */
        _cleanup_(error_done) Error unread = {};
        int r = layout_load(server, &built, &unread);
        if (r == -EPROTONOSUPPORT && error)
                error_move(error, &unread);
        if (r < 0 || layout_is_same(server, &built.server) || layout_is_as_configured(ring))
                return r == -EPROTONOSUPPORT ? r : 0;

        return layout_refuse(server, strv_length(built.server.queue_files), built.server.queue_file_bytes, error);
}
