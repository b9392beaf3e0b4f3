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

/* Both go on after a short transfer. Reading gives -ENODATA if the file ends first. */
int file_read_at(int fd, void *data, size_t size, uint64_t offset);
int file_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* fdatasync() and ftruncate(), with the watchdog fed for as long as the disk takes. They also leave errno set. */
int file_sync_data(int fd);
int file_truncate(int fd, uint64_t length);

/* Adds a whole file to INTO. -EFBIG if it has more than MAX_BYTES. */
int file_read_all(const char *path, size_t max_bytes, Buffer *into);

/* On return the file has the new contents durably. After a crash it has the old or the new, whole. */
int file_replace(const char *path, const void *data, size_t size, unsigned mode, Error *error);
/* For a PATH that a user has named: refuses a device, a pipe or a link, which file_replace() would do away with. */
int file_check_replaceable(const char *path, Error *error);
/* Durably; a file that is not there is no error. */
int file_remove(const char *path, Error *error);
/* Makes the creation, renaming or removal of PATH durable. */
int file_sync_parent(const char *path, Error *error);
/* With its parents, durably. Returns 1 if it made PATH and 0 if it was there. */
int folder_create(const char *path, unsigned mode, Error *error);
/* The names in it that begin with PREFIX, other than . and .. A folder that is not there has none. */
int folder_list(const char *path, const char *prefix, char ***ret, Error *error);
/* Removes those files, as far as it can, and not durably. */
int folder_clear(const char *path, const char *prefix, Error *error);

/* Locks one byte until FD is closed or the process ends. -EBUSY if another holds it. Does not wait. */
int file_lock(int fd, uint64_t offset);
void file_unlock(int fd, uint64_t offset);
/* Whether it is held through another open() than FD's. */
bool file_is_locked(int fd, uint64_t offset);

/* Waits for the lock on a folder, and returns the descriptor that holds it. */
int folder_lock(const char *path, Error *error);

/* Changes whenever the file is replaced or written; zero if there is none. */
uint64_t file_stamp(const char *path);

/* PATH if it is absolute, else PATH below BASE. */
char *path_resolve(const char *base, const char *path);
char *path_parent(const char *path);
/* One spelling for all absolute paths of a file, which need not exist: without symbolic links, ".", ".." or "//". */
char *path_canonical(const char *path);
