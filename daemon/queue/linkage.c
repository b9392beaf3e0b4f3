/* The first sector is sealed around the initialisation's id and the slot's name. The record follows: queue/slots.h. */

#include "queue/linkage.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/sealed.h"

struct LinkageFile {
        char *path;
        char *slot;
        Slots slots;
};

static Slots slots_of(int fd) {
        return (Slots){fd, SLOT_BYTES, "hdeLINKR", sizeof(Linkage)};
}

char *linkage_path(const ServerConfig *server) {
        return xasprintf("%s/linkage", server->folder);
}

int linkage_create(const ServerConfig *server, sd_id128_t init_id, const Linkage *linkage, Error *error) {
        _cleanup_(buffer_done) Buffer header = {}, b = {};
        _cleanup_free_ char *path = linkage_path(server);
        Slots slots = slots_of(-EBADF);

        buffer_put(&header, &init_id, sizeof init_id);
        buffer_put_string(&header, server->slot);
        seal(&b, "hdeLINKA", header.data, header.size);
        pad_to(&b, SLOT_BYTES);
        slots_format(&slots, linkage, &b);
        return file_replace(path, b.data, b.size, 0644, error);
}

int linkage_open(const ServerConfig *server, sd_id128_t init_id, bool writable, LinkageFile **ret, Error *error) {
        _cleanup_(linkage_freep) LinkageFile *f = xnew0(LinkageFile, 1);
        char header[SLOT_BYTES];
        const char *id;
        Cursor c;
        int r;

        f->path = linkage_path(server);
        f->slots = slots_of(open(f->path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC));
        if (f->slots.fd < 0)
                return errno == ENOENT ? sealed_error(error, -ENODATA, f->path)
                                       : file_error(error, -errno, "open", f->path);

        r = file_read_at(f->slots.fd, header, sizeof header, 0);
        if (r >= 0)
                r = unseal(header, sizeof header, "hdeLINKA", &c);
        if (r < 0)
                return sealed_error(error, r, f->path);

        id = cursor_take(&c, sizeof init_id);
        f->slot = cursor_required_string(&c);
        if (!id || c.bad || memcmp(id, &init_id, sizeof init_id) != 0)
                return sealed_error(error, -EBADMSG, f->path);

        *ret = TAKE_PTR(f);
        return 0;
}

LinkageFile *linkage_free(LinkageFile *f) {
        if (!f)
                return NULL;
        closep(&f->slots.fd);
        free(f->slot);
        free(f->path);
        return mfree(f);
}

const char *linkage_slot(const LinkageFile *f) {
        return f->slot;
}

int linkage_read(LinkageFile *f, Linkage *ret, Error *error) {
        int r = slots_read(&f->slots, ret, NULL, NULL);

        return r < 0 ? sealed_error(error, r, f->path) : 0;
}

int linkage_write(LinkageFile *f, const Linkage *linkage, Durability durability, Error *error) {
        int r = slots_write(&f->slots, linkage, durability);

        return r < 0 ? file_error(error, r, "write", f->path) : 0;
}
