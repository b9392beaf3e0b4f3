/* The group gets entries in access control lists:
 *
 *   the file              read
 *   its folder            search, and list unless that is the state folder
 *   hde's folders above   search
 *
 * A folder that was closed to other users may hold files whose own mode would let anyone read them. Before the group
 * is let in, those lose their permissions for other users, which could not be used anyway. The folder also gets a
 * default entry that gives the group nothing, which holds for new files whatever their mode is.
 *
 * An extended attribute of the file records which group hde has let in. Only that entry is taken out when the setting
 * changes, so those that an operator has made are left alone. */

#include "sink/group_access.h"

#include <grp.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/watchdog.h"
#include "sink/io_error.h"

#define NO_GROUP ((gid_t) -1)
#define GRANTED_ATTRIBUTE "user.hde.group_access"
#define GROUP_BYTES_MAX (64 * MIB)

typedef struct Access {
        const SinkSpec *spec;
        const DriverOption *setting;
        gid_t gid; /* NO_GROUP without the setting */
} Access;

static int access_init(Access *a, const SinkSpec *spec, Error *error) {
        const DriverOption *setting = &spec->destination->group_access;
        struct group group, *found = NULL;
        int r = ERANGE;

        *a = (Access){spec, setting, NO_GROUP};
        if (!setting->value)
                return 0;

        for (size_t size = 4 * KIB; r == ERANGE && size <= GROUP_BYTES_MAX; size *= 4) {
                _cleanup_free_ char *members = xcalloc(1, size);
                LONG_CALL(); /* it may ask a directory server */

                r = getgrnam_r(setting->value, &group, members, size, &found);
        }
        if (found) {
                a->gid = group.gr_gid;
                return 0;
        }

        if (r != 0 && r != ENOENT && r != ESRCH) {
                error_fill(error, -r, MSG_DESTINATION_UNREACHABLE, "Cannot look up the group %s: %m.", setting->value);
                error_hint(error, "Check the services that /etc/nsswitch.conf names for groups.");
                return -ENOTCONN;
        }
        error_fill(error, -EINVAL, MSG_CONFIG, "%s: group_access names the group %s, which does not exist.",
                   setting->location, setting->value);
        error_hint(error, "Correct the name, or create the group with groupadd.");
        return -EINVAL;
}

/* For a system call on PATH that failed with R. */
static int access_error(const Access *a, int r, const char *path, Error *error) {
        if (r != -EOPNOTSUPP && r != -EPERM)
                return sink_io_error(error, r, "set the permissions of", path);

        error_fill(error, r, MSG_DESTINATION_PRIVILEGE, "Cannot apply group_access of destination %s to %s: %s.",
                   a->spec->destination->name, path,
                   r == -EPERM ? "it belongs to another user" : "its file system has no access control lists");
        error_hint(error, "%s, and start the sender again.",
                   r == -EPERM ? "Make the user that hde runs as its owner"
                               : "Mount that with the option acl or put the file on another");
        return -EACCES;
}

static bool group_may(const Access *a, const struct stat *st, const Acl *acl, uint16_t wanted) {
        const AclEntry *named = acl_find(acl, ACL_GROUP, a->gid), *mask = acl_find(acl, ACL_MASK, ACL_UNDEFINED_ID);
        const AclEntry *own = st->st_gid == a->gid ? acl_find(acl, ACL_GROUP_OBJ, ACL_UNDEFINED_ID) : NULL;
        unsigned permissions = st->st_mode & S_IRWXO;

        if (named || own)
                permissions = ((named ? named->permissions : 0) | (own ? own->permissions : 0)) &
                              (mask ? mask->permissions : S_IRWXO);
        return (permissions & wanted) == wanted;
}

static int load_acl(const char *path, struct stat *ret_st, Acl *ret) {
        return stat(path, ret_st) < 0 ? -errno : acl_load(path, ACL_OF_FILE, ret_st->st_mode, ret);
}

/* Returns whether the group may search FOLDER. */
static int may_enter(const Access *a, const char *folder) {
        _cleanup_(acl_done) Acl acl = {};
        struct stat st;
        int r = load_acl(folder, &st, &acl);

        return r < 0 ? r : group_may(a, &st, &acl, ACL_EXECUTE);
}

static int shield_contents(const Access *a, const char *folder, mode_t mode, Error *error) {
        _cleanup_(strv_freep) char **names = NULL;
        _cleanup_(acl_done) Acl defaults = {};
        int r;

        r = acl_load(folder, ACL_OF_CONTENTS, mode & (S_IRWXU | S_IRWXG), &defaults);
        if (r >= 0) {
                acl_allow(&defaults, ACL_GROUP, a->gid, 0);
                r = acl_store(folder, ACL_OF_CONTENTS, &defaults);
        }
        if (r < 0)
                return access_error(a, r, folder, error);

        r = folder_list(folder, "", &names, error);
        if (r < 0)
                return r;

        STRV_FOREACH(name, names) {
                _cleanup_free_ char *path = path_resolve(folder, *name);
                struct stat st;

                if (lstat(path, &st) < 0 || S_ISLNK(st.st_mode) || !(st.st_mode & S_IRWXO) ||
                    chmod(path, st.st_mode & ALLPERMS & ~S_IRWXO) >= 0 || errno == ENOENT)
                        continue;

                r = access_error(a, -errno, path, error);
                error_hint(
                        error,
                        "The group %s must not be able to read it. Run chmod o-rwx on it, and start the sender again.",
                        a->setting->value);
                return r;
        }
        return 0;
}

static int open_folder(const Access *a, const char *folder, uint16_t permissions, Error *error) {
        _cleanup_(acl_done) Acl acl = {};
        _cleanup_close_ int lock = -EBADF;
        struct stat st;
        int r;

        r = may_enter(a, folder);
        if (r != 0)
                return r < 0 ? access_error(a, r, folder, error) : 0;

        /* Another sender may be adding its own group. */
        lock = folder_lock(folder, error);
        if (lock < 0)
                return lock;

        r = load_acl(folder, &st, &acl);
        if (r < 0)
                return access_error(a, r, folder, error);
        r = shield_contents(a, folder, st.st_mode, error);
        if (r < 0)
                return r;

        acl_allow(&acl, ACL_GROUP, a->gid, permissions);
        r = acl_store(folder, ACL_OF_FILE, &acl);
        return r < 0 ? access_error(a, r, folder, error) : 0;
}

/* The highest folder on the way to PATH that hde opens to the group: the state folder if the file is below it, else
 * the last one that is the same for all servers. */
static char *top_folder(const SinkSpec *spec, const char *path) {
        _cleanup_free_ char *state = path_canonical(spec->config->state_folder);
        _cleanup_free_ char *pattern = endpoint_path(&spec->destination->endpoint, state, "{server}"), *folder = NULL;
        const char *rest = startswith(path, state);
        char *variable = strstr(pattern, "{server}");

        if (rest && *rest == '/')
                return TAKE_PTR(state);
        if (variable)
                variable[1] = 0;
        folder = path_parent(pattern);
        return path_canonical(folder);
}

/* Works from the top down, since letting the group into a folder removes other users' permissions from its contents. */
static int open_folders(const Access *a, const char *path, Error *error) {
        _cleanup_free_ char *folder = path_canonical(path), *top = top_folder(a->spec, folder);
        _cleanup_free_ char *state = path_canonical(a->spec->config->state_folder);
        char *last = strrchr(folder, '/');
        int r = 0;

        /* A symbolic link may lead elsewhere. */
        for (char *end = startswith(folder, top) ? strchr(folder + strlen(top), '/') : last; r >= 0 && end;
             end = strchr(end + 1, '/')) {
                *end = 0;
                if (end > folder)
                        r = open_folder(a, folder,
                                        end == last && !streq(folder, state) ? ACL_READ | ACL_EXECUTE : ACL_EXECUTE,
                                        error);
                *end = '/';
        }
        return r;
}

static gid_t granted_group(const char *path) {
        char text[16] = "";

        return getxattr(path, GRANTED_ATTRIBUTE, text, sizeof text - 1) > 0 ? (gid_t) strtoul(text, NULL, 10)
                                                                            : NO_GROUP;
}

static int record_granted_group(const char *path, gid_t gid) {
        _cleanup_free_ char *text = xasprintf("%u", (unsigned) gid);
        int r = gid == NO_GROUP ? removexattr(path, GRANTED_ATTRIBUTE)
                                : setxattr(path, GRANTED_ATTRIBUTE, text, strlen(text), 0);

        return r < 0 && errno != EOPNOTSUPP && errno != ENODATA ? -errno : 0;
}

/* The group is recorded before it is granted access, so that a crash leaves no unrecorded entry. */
static int open_file(const Access *a, const char *path, Error *error) {
        _cleanup_(acl_done) Acl acl = {};
        gid_t granted = granted_group(path);
        struct stat st;
        int r;

        r = load_acl(path, &st, &acl);
        if (r >= 0 && granted != a->gid) {
                AclEntry *old = acl_find(&acl, ACL_GROUP, granted);

                if (old)
                        acl_remove(&acl, old);
                r = acl_store(path, ACL_OF_FILE, &acl);
                if (r >= 0)
                        r = record_granted_group(path, a->gid);
        }
        if (r >= 0 && a->gid != NO_GROUP) {
                acl_allow(&acl, ACL_GROUP, a->gid, ACL_READ);
                r = acl_store(path, ACL_OF_FILE, &acl);
        }
        return r < 0 && r != -ENOENT ? access_error(a, r, path, error) : 0;
}

int group_access_apply(const SinkSpec *spec, const char *path, const char *const *suffixes, Error *error) {
        _cleanup_free_ char *real = path_canonical(path);
        Access a;
        int r;

        r = access_init(&a, spec, error);
        if (r >= 0 && a.gid != NO_GROUP)
                r = open_folders(&a, real, error);
        if (r >= 0)
                r = open_file(&a, real, error);

        for (const char *const *suffix = suffixes; r >= 0 && suffix && *suffix; suffix++) {
                _cleanup_free_ char *companion = xasprintf("%s%s", real, *suffix);

                r = open_file(&a, companion, error);
        }
        return r;
}

int group_access_check(const SinkSpec *spec, const char *path, Error *error) {
        _cleanup_free_ char *real = path_canonical(path), *folder = top_folder(spec, real);
        Access a;
        int r;

        r = access_init(&a, spec, error);
        if (r < 0 || a.gid == NO_GROUP)
                return r;

        while (!streq(folder, "/")) {
                string_replace(&folder, path_parent(folder));
                if (may_enter(&a, folder) != 0)
                        continue;

                error_fill(error, -EINVAL, MSG_CONFIG, "%s: The group %s cannot reach %s, as it may not enter %s.",
                           a.setting->location, a.setting->value, path, folder);
                error_hint(error, "Let it search that folder, with chmod o+x or setfacl, or put the file elsewhere.");
                return -EINVAL;
        }
        return 0;
}
