#include "config/endpoint.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"

#define PASSWORD_BYTES_MAX (64 * KIB)

void endpoint_done(Endpoint *e) {
        free(e->name);
        free(e->location);
        free(e->scheme);
        free(e->url);
        free(e->password_file);
        free(e->credential);
        free(e->password);
        *e = (Endpoint){};
}

/* Returns the single line in CONTENTS, without a byte-order mark or line ending. Returns NULL unless there is exactly
 * one line. */
static char *password_of(Buffer *contents) {
        const char *text, *marked;

        while (contents->size > 0 && memchr("\r\n", contents->data[contents->size - 1], 2))
                contents->size--;
        text = buffer_string(contents);
        if (strcspn(text, "\r\n") != contents->size)
                return NULL;

        marked = startswith(text, "\ufeff");
        if (marked)
                text = marked;
        return *text ? xstrdup(text) : NULL;
}

static int password_read(const Endpoint *e, const char *path, char **ret, Error *error) {
        _cleanup_(buffer_done) Buffer contents = {};
        char *password;
        int r;

        r = file_read_all(path, PASSWORD_BYTES_MAX, &contents);
        if (r < 0) {
                error_fill(error, r, MSG_PASSWORD, "Cannot read the password for %s from %s: %m.", e->name, path);
                error_hint(error, r == -EACCES ? "Give hde's operating system user permission to read the file: chown "
                                                 "root:hde, chmod 640."
                                               : "Check passwordfile. A relative path starts at the configuration "
                                                 "file's folder.");
                return r;
        }

        password = password_of(&contents);
        if (!password) {
                r = error_set(error, -EINVAL, MSG_PASSWORD, "The password file for %s, %s, is %s.", e->name, path,
                              contents.size == 0 ? "empty" : "not one line of text");
                error_hint(error, "Put the password in it and nothing else, and save it as UTF-8.");
                return r;
        }

        *ret = password;
        return 0;
}

static const char *credential_name(const Endpoint *e) {
        return e->password_file ? basename(e->password_file) : e->credential;
}

int endpoint_password(const Endpoint *e, char **ret, Error *error) {
        const char *folder = getenv("CREDENTIALS_DIRECTORY");

        if (!isempty(folder) && credential_name(e)) {
                _cleanup_free_ char *path = path_resolve(folder, credential_name(e));
                _cleanup_(buffer_done) Buffer contents = {};
                int r = file_read_all(path, PASSWORD_BYTES_MAX, &contents);

                /* A unit may pass an empty credential in place of one that is not in the stores, so treat an empty one
                 * as missing. */
                if (r != -ENOENT && (r < 0 || contents.size > 1 || (contents.size == 1 && contents.data[0] != '\n')))
                        return password_read(e, path, ret, error);
        }

        if (e->password_file && !e->password)
                return password_read(e, e->password_file, ret, error);

        *ret = xstrdup(e->password);
        return 0;
}

/* Returns NULL on failure. systemd-creds then has written the reason to standard error. */
static char *password_decrypt(const char *path) {
        char *const argv[] = {"systemd-creds", "decrypt", (char *) path, "-", NULL};
        _cleanup_close_ int fd = memfd_create("credential", MFD_CLOEXEC);
        _cleanup_(buffer_done) Buffer contents = {};
        posix_spawn_file_actions_t actions;
        int r, status;
        ssize_t size;
        pid_t pid;

        if (fd < 0 || posix_spawn_file_actions_init(&actions) != 0)
                return NULL;
        r = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
        if (r == 0)
                r = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
        (void) posix_spawn_file_actions_destroy(&actions);
        if (r != 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
                return NULL;

        size = pread(fd, buffer_reserve(&contents, PASSWORD_BYTES_MAX), PASSWORD_BYTES_MAX, 0);
        contents.size = size > 0 ? (size_t) size : 0;
        return password_of(&contents);
}

void endpoint_keep_credential_below(Endpoint *e, const char *root) {
        static const char *const stores[] = {
                "etc/credstore",
                "run/credstore",
                "usr/local/lib/credstore",
                "usr/lib/credstore",
                "etc/credstore.encrypted",
                "run/credstore.encrypted",
                "usr/local/lib/credstore.encrypted",
                "usr/lib/credstore.encrypted",
        };

        for (size_t i = 0; i < ELEMENTSOF(stores) && credential_name(e) && !e->password; i++) {
                _cleanup_free_ char *path = xasprintf("%s/%s/%s", root, stores[i], credential_name(e));

                if (access(path, R_OK) < 0)
                        continue;
                if (strstr(stores[i], ".encrypted"))
                        e->password = password_decrypt(path);
                else
                        (void) password_read(e, path, &e->password, NULL);
        }
}

void endpoint_keep_credential(Endpoint *e) {
        endpoint_keep_credential_below(e, "");
}

char *endpoint_path(const Endpoint *e, const char *state_folder, const char *server) {
        _cleanup_(buffer_done) Buffer path = {};
        const char *p = e->url + strcspn(e->url, ":"), *rest;

        if ((rest = startswith(p, "://")) || (rest = startswith(p, ":")))
                p = rest;
        while (*p)
                if (server && (rest = startswith(p, "{server}"))) {
                        buffer_puts(&path, server);
                        p = rest;
                } else
                        buffer_putc(&path, *p++);
        return path_resolve(state_folder, buffer_string(&path));
}
