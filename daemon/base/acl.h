#pragma once

/* POSIX access control lists, as setfacl(1) changes them. Unlike a change of a file's group, they need no privilege
 * and no membership of the group, so a hardened unit can use them. Files are named by path and never opened, since
 * closing a descriptor would drop the locks that SQLite holds on that file. */

#include <linux/posix_acl.h>
#include <sys/stat.h>

#include "base/macro.h"

typedef enum AclKind {
        ACL_OF_FILE,     /* who may use the file or folder */
        ACL_OF_CONTENTS, /* a folder's default list, which new files in it get */
} AclKind;

typedef struct AclEntry {
        uint16_t tag;         /* ACL_USER_OBJ and so on */
        uint16_t permissions; /* ACL_READ, ACL_WRITE, ACL_EXECUTE */
        uint32_t id;          /* for ACL_USER and ACL_GROUP; else ACL_UNDEFINED_ID */
} AclEntry;

typedef struct Acl {
        AclEntry *entries;
        size_t n_entries;
        bool changed; /* true if the list was modified after it was loaded */
} Acl;

void acl_done(Acl *acl);

/* Loads the list of PATH. If the file has none, returns the list that is equivalent to MODE. acl_load() and acl_store()
 * return a negative errno and fill no Error. */
int acl_load(const char *path, AclKind kind, mode_t mode, Acl *ret);
/* Writes the list to PATH, unless the list is unchanged since acl_load(). */
int acl_store(const char *path, AclKind kind, Acl *acl);

/* NULL if there is no such entry. */
AclEntry *acl_find(const Acl *acl, uint16_t tag, uint32_t id);
/* Adds PERMISSIONS, which may be 0, to the entry of a user or group. Also adds them to the list's mask, so that they
 * take effect. */
void acl_allow(Acl *acl, uint16_t tag, uint32_t id, uint16_t permissions);
/* Removes ENTRY by moving the last entry into its place. */
void acl_remove(Acl *acl, AclEntry *entry);
