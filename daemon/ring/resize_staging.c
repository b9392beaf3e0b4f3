#include "ring/resize_staging.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "state/server_status.h"

#define SUFFIX ".hde-resize"

static bool is_among(const char *path, char *const *paths) {
        struct stat a, b;

        /* Compare inodes and not names, since symbolic links and bind mounts give one file several names. */
        if (stat(path, &a) < 0)
                return false;
        STRV_FOREACH(other, paths)
                if (stat(*other, &b) >= 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino)
                        return true;
        return false;
}

static int refuse_taken(const ServerConfig *server, const char *path, Error *error) {
        error_fill(error, -EEXIST, MSG_RESIZE_REFUSED, "%s exists, and is not a queue file of %s.", path, server->name);
        error_hint(error, "Remove it, or name another.");
        return -EEXIST;
}

int resize_staging_plan(const ServerConfig *server, const ServerConfig *built, Layout *ret, Error *error) {
        struct stat st;

        ret->server = *server;
        ret->server.queue_files = NULL;

        STRV_FOREACH(path, server->queue_files) {
                _cleanup_free_ char *beside = xasprintf("%s" SUFFIX, *path);

                if (lstat(*path, &st) >= 0 && !is_among(*path, built->queue_files))
                        return refuse_taken(server, *path, error);
                if (lstat(beside, &st) >= 0)
                        return refuse_taken(server, beside, error);
                strv_add(&ret->server.queue_files, beside);
        }
        return 0;
}

static int move(const char *from, const char *to, Error *error) {
        if (rename(from, to) < 0)
                return file_error(error, -errno, "rename", from);
        return file_sync_parent(to, error);
}

static int move_folder(const ServerConfig *server, const char *from, const char *to, Error *error) {
        _cleanup_free_ char *old = path_resolve(server->folder, from), *new = path_resolve(server->folder, to);

        return move(old, new, error);
}

int resize_staging_commit(const ServerConfig *server, Error *error) {
        return move_folder(server, RESIZE_DRAFT, RESIZE_READY, error);
}

bool resize_staging_is_committed(const ServerConfig *server) {
        _cleanup_free_ char *folder = path_resolve(server->folder, RESIZE_READY);

        return file_stamp(folder) != 0;
}

/* Loads a draft from its layout file alone, without the configuration. RET borrows FOLDER, and has no queue files after
 * a failure. */
static int load(const ServerConfig *server, char *folder, Layout *ret, Error *error) {
        return layout_load(&(ServerConfig){.name = server->name, .folder = folder}, ret, error);
}

int resize_staging_discard(const ServerConfig *server, Error *error) {
        _cleanup_free_ char *path = path_resolve(server->folder, RESIZE_DRAFT);
        _cleanup_(layout_done) Layout draft = {};
        int r = 0;

        /* The layout is written before the files that it names, and removed after them. */
        (void) load(server, path, &draft, NULL);
        STRV_FOREACH(file, draft.server.queue_files)
                if (r >= 0 && file_stamp(*file) != 0)
                        r = file_remove(*file, error);
        if (r >= 0)
                r = folder_clear(path, "", error);
        return r < 0 ? r : file_remove(path, error);
}

static char **final_paths(const ServerConfig *draft) {
        char **paths = strv_copy(draft->queue_files);

        STRV_FOREACH(path, paths)
                (*path)[LESS_BY(strlen(*path), strlen(SUFFIX))] = 0;
        return paths;
}

static int install_queue_files(const ServerConfig *draft, const ServerConfig *old, const ServerConfig *new,
                               Error *error) {
        int r = 0;

        for (size_t i = 0; r >= 0 && new->queue_files[i]; i++)
                if (file_stamp(draft->queue_files[i]) != 0)
                        r = move(draft->queue_files[i], new->queue_files[i], error);

        /* A new file may be missing, as when a disk is not mounted. The old files stay until all the new ones are
         * there. */
        for (size_t i = 0; r >= 0 && new->queue_files[i]; i++)
                r = file_stamp(new->queue_files[i]) != 0 ? file_sync_parent(new->queue_files[i], error)
                                                         : file_error(error, -ENOENT, "find", draft->queue_files[i]);

        STRV_FOREACH(path, old->queue_files)
                if (r >= 0 && !is_among(*path, new->queue_files))
                        r = ring_remove_file(old, *path, error);
        return r;
}

/* The new ring's addresses begin at FIRST, after all of the old one's. */
static int install_overflow(const ServerConfig *draft, const ServerConfig *server, uint64_t first, Error *error) {
        _cleanup_free_ Segment *old = NULL, *new = NULL;
        size_t n_old = 0, n_new = 0;
        int r;

        r = segments_list_overflow(server, &old, &n_old, error);
        if (r >= 0)
                r = segments_list_overflow(draft, &new, &n_new, error);

        FOREACH_ARRAY(s, old, n_old)
                if (r >= 0 && s->base < first)
                        r = segment_discard(&(Ring){.server = server}, s, error);
        FOREACH_ARRAY(s, new, n_new) {
                _cleanup_free_ char *from = segment_path(&(Ring){.server = draft}, s),
                                    *to = segment_path(&(Ring){.server = server}, s);

                if (r >= 0)
                        r = move(from, to, error);
        }
        return r;
}

/* Updates the status file in place, since other processes keep it open. In a destination's record, only the address
 * changes. */
static int install_records(ServerStatus *from, ServerStatus *to, Error *error) {
        _cleanup_free_ DestinationEntry *entries = NULL;
        ExtractorRecord record;
        size_t n = 0;
        int r;

        r = server_status_list(to, &entries, &n, error);
        if (r >= 0)
                r = server_status_read_extractor(from, NULL, &record, error);

        FOREACH_ARRAY(entry, entries, n) {
                DestinationEntry moved;

                if (r >= 0)
                        r = server_status_find_at(from, entry->index, entry->name, &moved, error);
                if (r < 0)
                        return r;
                entry->record.address = r > 0 ? moved.record.address : record.address;
                r = server_status_write_destination(to, entry->index, &entry->record, UNSYNCED, error);
        }
        if (r < 0)
                return r;

        server_status_write_error(to, STATUS_EXTRACTOR, NULL);
        return server_status_write_extractor(to, &record, DURABLE, error);
}

int resize_staging_install(const ServerConfig *server, Error *error) {
        _cleanup_free_ char *folder = path_resolve(server->folder, RESIZE_READY);
        _cleanup_(server_status_freep) ServerStatus *from = NULL, *to = NULL;
        _cleanup_(layout_done) Layout draft = {}, old = {}, new = {*server};
        Segment first = {.file = 1};
        int r;

        new.server.queue_files = NULL;
        r = load(server, folder, &draft, error);
        if (r >= 0)
                r = load(server, server->folder, &old, error);
        if (r >= 0)
                r = server_status_open(&draft.server, false, &from, error);
        if (r >= 0)
                r = server_status_open(server, true, &to, error);
        /* The process that renamed the folder may have failed to sync the rename. */
        if (r >= 0)
                r = file_sync_parent(folder, error);
        if (r < 0)
                return r;

        const Ring ring = {&new.server, server_status_init_id(to)};
        new.server.queue_files = final_paths(&draft.server);
        new.server.queue_file_bytes = draft.server.queue_file_bytes;

        r = install_queue_files(&draft.server, &old.server, &new.server, error);
        if (r < 0)
                return r;

        _cleanup_close_ int fd = segment_open(&ring, &first, O_RDONLY, error);
        r = fd < 0 ? fd : install_overflow(&draft.server, server, first.base, error);
        if (r >= 0)
                r = install_records(from, to, error);
        if (r >= 0)
                r = layout_save(&ring, error);
        if (r >= 0)
                r = move_folder(server, RESIZE_READY, RESIZE_DRAFT, error);
        return r < 0 ? r : resize_staging_discard(server, error);
}

int resize_staging_abandon(const ServerConfig *server, Error *error) {
        _cleanup_free_ char *folder = path_resolve(server->folder, RESIZE_READY);
        _cleanup_(layout_done) Layout draft = {};
        int r = 0;

        if (resize_staging_is_committed(server)) {
                (void) load(server, folder, &draft, NULL);
                _cleanup_(strv_freep) char **installed = final_paths(&draft.server);

                STRV_FOREACH(path, installed)
                        if (r >= 0)
                                r = ring_remove_file(server, *path, error);
                if (r >= 0)
                        r = move_folder(server, RESIZE_READY, RESIZE_DRAFT, error);
        }
        return r < 0 ? r : resize_staging_discard(server, error);
}
