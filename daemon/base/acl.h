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
        bool changed; /* since it was read */
} Acl;

void acl_done(Acl *acl);

/* Where there is no list, it gives the one that MODE stands for. These two return a plain errno. */
int acl_load(const char *path, AclKind kind, mode_t mode, Acl *ret);
/* Does nothing unless it has changed. */
int acl_store(const char *path, AclKind kind, Acl *acl);

/* NULL if there is no such entry. */
AclEntry *acl_find(const Acl *acl, uint16_t tag, uint32_t id);
/* Adds PERMISSIONS, which may be none, to the entry of a user or group, and lets them through the list's mask. */
void acl_allow(Acl *acl, uint16_t tag, uint32_t id, uint16_t permissions);
/* The last entry takes its place. */
void acl_remove(Acl *acl, AclEntry *entry);
