#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/strv.h"
#include "base/wait.h"
#include "base/watchdog.h"

void closep(int *fd) {
        int saved = errno;

        if (*fd >= 0)
                (void) close(*fd);
        *fd = -EBADF;
        errno = saved;
}

void file_error_fill(Error *error, int r, const char *verb, const char *path) {
        error_fill(error, r, MSG_FILE_IO, "Cannot %s %s: %m.", verb, path);
        if (r == -ENOSPC || r == -EDQUOT)
                error_hint(error, "Free some space on that disk.");
        else if (r == -EACCES || r == -EPERM)
                error_hint(error, "Run this as root or as the owner of the state folder, and check the file's owner.");
        else if (r == -EROFS)
                error_hint(error, "Check the mount. Under systemd, hdectl reload lets the units write to new paths.");
}

int file_read_at(int fd, void *data, size_t size, uint64_t offset) {
        for (size_t done = 0; done < size;) {
                ssize_t n = pread(fd, (char *) data + done, size - done, (off_t) (offset + done));

                if (n < 0 && errno != EINTR)
                        return -errno;
                if (n == 0)
                        return -ENODATA;
                done += n > 0 ? (size_t) n : 0;
        }
        return 0;
}

int file_write_at(int fd, const void *data, size_t size, uint64_t offset) {
        for (size_t done = 0; done < size;) {
                ssize_t n = pwrite(fd, (const char *) data + done, size - done, (off_t) (offset + done));

                if (n < 0 && errno != EINTR)
                        return -errno;
                done += n > 0 ? (size_t) n : 0;
        }
        return 0;
}

int file_read_all(const char *path, size_t max_bytes, Buffer *into) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        size_t start = into->size;

        if (fd < 0)
                return -errno;

        for (;;) {
                ssize_t n = read(fd, buffer_reserve(into, 16 * KIB), 16 * KIB);

                if (n < 0 && errno != EINTR)
                        return -errno;
                if (n == 0)
                        return 0;
                into->size += n > 0 ? (size_t) n : 0;
                if (into->size - start > max_bytes)
                        return -EFBIG;
        }
}

int file_sync_data(int fd) {
        LONG_CALL();

        return fdatasync(fd) < 0 ? -errno : 0;
}

int file_truncate(int fd, uint64_t length) {
        LONG_CALL();

        return ftruncate(fd, (off_t) length) < 0 ? -errno : 0;
}

int file_sync_parent(const char *path, Error *error) {
        _cleanup_free_ char *parent = path_parent(path);
        _cleanup_close_ int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        LONG_CALL();

        if (fd < 0 || fsync(fd) < 0)
                return file_error(error, -errno, "sync", parent);
        return 0;
}

int file_replace(const char *path, const void *data, size_t size, unsigned mode, Error *error) {
        _cleanup_free_ char *temporary = xasprintf("%s.XXXXXX", path);
        _cleanup_close_ int fd = mkostemp(temporary, O_CLOEXEC);
        LONG_CALL();
        int r;

        if (fd < 0)
                return file_error(error, -errno, "write", path);

        r = file_write_at(fd, data, size, 0);
        if (r >= 0 && (fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(temporary, path) < 0))
                r = -errno;
        if (r < 0) {
                (void) unlink(temporary);
                return file_error(error, r, "write", path);
        }
        return file_sync_parent(path, error);
}

int file_check_replaceable(const char *path, Error *error) {
        struct stat st;

        if (lstat(path, &st) < 0 || S_ISREG(st.st_mode))
                return 0;
        error_fill(error, -EINVAL, MSG_FILE_IO, "Cannot replace %s: it is %s.", path,
                   S_ISLNK(st.st_mode) ? "a symbolic link" : "not a regular file");
        error_hint(error, "Name a regular file, or one that does not exist yet.");
        return -EINVAL;
}

int file_remove(const char *path, Error *error) {
        LONG_CALL();

        if (remove(path) < 0)
                return errno == ENOENT ? 0 : file_error(error, -errno, "remove", path);
        return file_sync_parent(path, error);
}

int folder_create(const char *path, unsigned mode, Error *error) {
        _cleanup_free_ char *parent = path_parent(path);
        int r;

        if (access(path, F_OK) >= 0)
                return 0;
        if (errno != ENOENT)
                return file_error(error, -errno, "create", path);

        r = folder_create(parent, 0755, error);
        if (r < 0)
                return r;
        if (mkdir(path, mode) < 0)
                return errno == EEXIST ? 0 : file_error(error, -errno, "create", path);
        r = file_sync_parent(path, error);
        return r < 0 ? r : 1;
}

static struct flock byte_lock(short type, uint64_t offset) {
        return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t) offset, .l_len = 1};
}

int folder_list(const char *path, const char *prefix, char ***ret, Error *error) {
        DIR *folder = opendir(path);

        *ret = NULL;
        if (!folder)
                return errno == ENOENT ? 0 : file_error(error, -errno, "list", path);
        for (const struct dirent *entry; (entry = readdir(folder));)
                if (startswith(entry->d_name, prefix) && !streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
                        strv_add(ret, entry->d_name);
        (void) closedir(folder);
        return 0;
}

int folder_clear(const char *path, const char *prefix, Error *error) {
        _cleanup_(strv_freep) char **names = NULL;
        int r = folder_list(path, prefix, &names, error);

        STRV_FOREACH(name, names) {
                _cleanup_free_ char *file = path_resolve(path, *name);

                (void) unlink(file);
        }
        return r;
}

int file_lock(int fd, uint64_t offset) {
        struct flock lock = byte_lock(F_WRLCK, offset);

        if (fcntl(fd, F_OFD_SETLK, &lock) < 0)
                return errno == EAGAIN || errno == EACCES ? -EBUSY : -errno;
        return 0;
}

void file_unlock(int fd, uint64_t offset) {
        struct flock lock = byte_lock(F_UNLCK, offset);

        (void) fcntl(fd, F_OFD_SETLK, &lock);
}

bool file_is_locked(int fd, uint64_t offset) {
        /* Testing for a read lock reports only write locks. A user with only read access cannot take one, and so cannot
         * fake a live worker. */
        struct flock lock = byte_lock(F_RDLCK, offset);

        return fcntl(fd, F_OFD_GETLK, &lock) >= 0 && lock.l_type != F_UNLCK;
}

int folder_lock(const char *path, Error *error) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (fd < 0)
                return file_error(error, -errno, "open", path);

        while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
                int r = errno == EWOULDBLOCK ? wait_until(now_usec() + 5 * USEC_PER_MSEC)
                                             : file_error(error, -errno, "lock", path);

                if (r < 0)
                        return r;
        }
        return TAKE_FD(fd);
}

uint64_t file_stamp(const char *path) {
        struct stat st;

        if (stat(path, &st) < 0)
                return 0;

        uint64_t fields[] = {st.st_ino, st.st_size, st.st_mtim.tv_sec, st.st_mtim.tv_nsec};
        return checksum(fields, sizeof fields, 0) | 1;
}

char *path_resolve(const char *base, const char *path) {
        return path[0] == '/' ? xstrdup(path) : xasprintf("%s/%s", base, path);
}

char *path_parent(const char *path) {
        _cleanup_free_ char *copy = xstrdup(path);

        return xstrdup(dirname(copy));
}

char *path_canonical(const char *path) {
        _cleanup_free_ char *copy = xstrdup(path);
        char *result = xstrdup("/"), *rest = NULL, *real;

        for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
                if (streq(name, ".."))
                        string_replace(&result, path_parent(result));
                else if (!streq(name, "."))
                        string_replace(&result, xasprintf("%s/%s", streq(result, "/") ? "" : result, name));
                if ((real = realpath(result, NULL)))
                        string_replace(&result, real);
        }
        return result;
}
