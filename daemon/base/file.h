#pragma once

#include "base/buffer.h"
#include "base/error.h"

void closep(int *fd);
#define _cleanup_close_ _cleanup_(closep)

/* Fills ERROR for a system call that failed with R, as in "Cannot VERB PATH: reason", with a hint that fits. */
void file_error_fill(Error *error, int r, const char *verb, const char *path);
static inline int file_error(Error *error, int r, const char *verb, const char *path) {
        file_error_fill(error, r, verb, path);
        return r < 0 ? r : -EIO;
}

/* Both functions continue after a partial transfer. Reading returns -ENODATA if the file ends before SIZE bytes. */
int file_read_at(int fd, void *data, size_t size, uint64_t offset);
int file_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* Call fdatasync() and ftruncate(), and keep the systemd watchdog fed however long the disk takes. On failure they also
 * leave errno set. */
int file_sync_data(int fd);
int file_truncate(int fd, uint64_t length);

/* Adds a whole file to INTO. -EFBIG if it has more than MAX_BYTES. */
int file_read_all(const char *path, size_t max_bytes, Buffer *into);

/* Replaces the contents of PATH atomically and durably. After a crash the file has either the old or the new
 * contents. */
int file_replace(const char *path, const void *data, size_t size, unsigned mode, Error *error);
/* Checks a PATH that a user has named. Fails for a device, a pipe or a symbolic link, which file_replace() would
 * destroy. */
int file_check_replaceable(const char *path, Error *error);
/* Removes PATH durably. A missing file is not an error. */
int file_remove(const char *path, Error *error);
/* Makes the creation, renaming or removal of PATH durable. */
int file_sync_parent(const char *path, Error *error);
/* Creates the folder and its parents durably. Returns 1 if PATH was created and 0 if it already existed. */
int folder_create(const char *path, unsigned mode, Error *error);
/* Lists the names in the folder that begin with PREFIX, except "." and "..". A missing folder gives an empty list. */
int folder_list(const char *path, const char *prefix, char ***ret, Error *error);
/* Removes the files in the folder whose names begin with PREFIX. Ignores files that cannot be removed, and does not
 * sync. */
int folder_clear(const char *path, const char *prefix, Error *error);

/* Locks one byte until FD is closed or the process ends. Does not wait: returns -EBUSY if the byte is already
 * locked. */
int file_lock(int fd, uint64_t offset);
void file_unlock(int fd, uint64_t offset);
/* Returns whether the byte is locked through a different open file description than FD's. */
bool file_is_locked(int fd, uint64_t offset);

/* Waits for the lock on a folder, and returns the descriptor that holds it. */
int folder_lock(const char *path, Error *error);

/* Returns a value that changes whenever the file is replaced or written, or 0 if the file does not exist. */
uint64_t file_stamp(const char *path);

/* PATH if it is absolute, else PATH below BASE. */
char *path_resolve(const char *base, const char *path);
char *path_parent(const char *path);
/* Returns the canonical form of an absolute path, without symbolic links, ".", ".." or "//". The file need not
 * exist. */
char *path_canonical(const char *path);
