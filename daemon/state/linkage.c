/* The first sector of the linkage file is a checked record of the initialisation's id and the replication slot's name.
 * An atomic record (state/atomic_record.h) of the Linkage follows. */

#include "state/linkage.h"

#include <fcntl.h>

#include "base/checked_record.h"
#include "base/file.h"
#include "state/corruption_errors.h"

struct LinkageFile {
        char *server;
        char *path;
        char *slot;
        AtomicRecord record;
};

static AtomicRecord atomic_record_of(int fd) {
        return (AtomicRecord){fd, SECTOR_BYTES, "hdeLINKR", sizeof(Linkage)};
}

char *linkage_path(const ServerConfig *server) {
        return xasprintf("%s/linkage", server->folder);
}

int linkage_create(const ServerConfig *server, sd_id128_t init_id, const Linkage *linkage, Error *error) {
        _cleanup_(buffer_done) Buffer header = {}, b = {};
        _cleanup_free_ char *path = linkage_path(server);
        AtomicRecord record = atomic_record_of(-EBADF);

        buffer_put(&header, &init_id, sizeof init_id);
        buffer_put_string(&header, server->slot);
        checked_record_encode(&b, "hdeLINKA", header.data, header.size);
        pad_to(&b, SECTOR_BYTES);
        atomic_record_format(&record, linkage, &b);
        return file_replace(path, b.data, b.size, 0644, error);
}

int linkage_open(const ServerConfig *server, sd_id128_t init_id, bool writable, LinkageFile **ret, Error *error) {
        _cleanup_(linkage_freep) LinkageFile *f = xnew0(LinkageFile, 1);
        char header[SECTOR_BYTES];
        const char *id;
        Cursor c;
        int r;

        f->server = xstrdup(server->name);
        f->path = linkage_path(server);
        f->record = atomic_record_of(open(f->path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC));
        if (f->record.fd < 0)
                return errno == ENOENT ? server_file_damaged(f->server, f->path, "is missing", error)
                                       : file_error(error, -errno, "open", f->path);

        r = file_read_at(f->record.fd, header, sizeof header, 0);
        if (r >= 0)
                r = checked_record_decode(header, sizeof header, "hdeLINKA", &c);
        if (r < 0)
                return server_file_error(f->server, f->path, r, error);

        id = cursor_take(&c, sizeof init_id);
        f->slot = cursor_required_string(&c);
        if (!id || c.bad)
                return server_file_error(f->server, f->path, -EBADMSG, error);
        if (memcmp(id, &init_id, sizeof init_id) != 0) {
                _cleanup_free_ char *what = xasprintf("belongs to another ring than %s/status", server->folder);

                return server_file_damaged(f->server, f->path, what, error);
        }

        *ret = TAKE_PTR(f);
        return 0;
}

LinkageFile *linkage_free(LinkageFile *f) {
        if (!f)
                return NULL;
        closep(&f->record.fd);
        free(f->slot);
        free(f->path);
        free(f->server);
        return mfree(f);
}

const char *linkage_slot(const LinkageFile *f) {
        return f->slot;
}

int linkage_read(LinkageFile *f, Linkage *ret, Error *error) {
        int r = atomic_record_read(&f->record, ret, NULL);

        return r < 0 ? server_file_error(f->server, f->path, r, error) : 0;
}

int linkage_write(LinkageFile *f, const Linkage *linkage, Durability durability, Error *error) {
        int r = atomic_record_write(&f->record, linkage, durability);

        return r < 0 ? server_file_write_error(f->server, f->path, r, error) : 0;
}

uint64_t linkage_prep_usec(const ServerConfig *server) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(linkage_freep) LinkageFile *f = NULL;
        Linkage linkage = {};

        if (server_status_open(server, false, &status, NULL) >= 0)
                (void) linkage_open(server, server_status_init_id(status), false, &f, NULL);
        if (f)
                (void) linkage_read(f, &linkage, NULL);
        return linkage.prep_usec;
}
