/* Linux keeps a list in an extended attribute, in the form that <linux/posix_acl_xattr.h> describes. */

#include "base/acl.h"

#include <endian.h>
#include <linux/limits.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "base/alloc.h"

typedef struct StoredAcl {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[];
} StoredAcl;

static const char *const attributes[] = {
        [ACL_OF_FILE] = "system.posix_acl_access",
        [ACL_OF_CONTENTS] = "system.posix_acl_default",
};

void acl_done(Acl *acl) {
        free(acl->entries);
        *acl = (Acl){};
}

static AclEntry *add_entry(Acl *acl, uint16_t tag, uint32_t id, unsigned permissions) {
        AclEntry *entry = ARRAY_ADD(acl->entries, acl->n_entries);

        *entry = (AclEntry){tag, permissions & S_IRWXO, id};
        return entry;
}

int acl_load(const char *path, AclKind kind, mode_t mode, Acl *ret) {
        _cleanup_free_ StoredAcl *stored = xcalloc(1, XATTR_SIZE_MAX);
        ssize_t size = getxattr(path, attributes[kind], stored, XATTR_SIZE_MAX);

        if (size < 0 && errno != ENODATA && errno != EOPNOTSUPP)
                return -errno;

        *ret = (Acl){};
        if (size < (ssize_t) sizeof *stored) {
                add_entry(ret, ACL_USER_OBJ, ACL_UNDEFINED_ID, mode >> 6);
                add_entry(ret, ACL_GROUP_OBJ, ACL_UNDEFINED_ID, mode >> 3);
                add_entry(ret, ACL_OTHER, ACL_UNDEFINED_ID, mode);
                return 0;
        }

        FOREACH_ARRAY(entry, stored->entries, ((size_t) size - sizeof *stored) / sizeof stored->entries[0])
                add_entry(ret, le16toh(entry->e_tag), le32toh(entry->e_id), le16toh(entry->e_perm));
        return 0;
}

static int compare_entries(const void *a, const void *b) {
        const AclEntry *x = a, *y = b;

        return x->tag != y->tag ? x->tag - y->tag : (x->id > y->id) - (x->id < y->id);
}

int acl_store(const char *path, AclKind kind, Acl *acl) {
        size_t size = sizeof(StoredAcl) + acl->n_entries * sizeof(struct posix_acl_xattr_entry);
        _cleanup_free_ StoredAcl *stored = NULL;

        if (!acl->changed)
                return 0;

        /* The kernel takes the entries only in this order. */
        qsort(acl->entries, acl->n_entries, sizeof *acl->entries, compare_entries);

        stored = xcalloc(1, size);
        stored->header.a_version = htole32(POSIX_ACL_XATTR_VERSION);
        for (size_t i = 0; i < acl->n_entries; i++) {
                const AclEntry *entry = &acl->entries[i];

                stored->entries[i] = (struct posix_acl_xattr_entry){htole16(entry->tag), htole16(entry->permissions),
                                                                    htole32(entry->id)};
        }
        return setxattr(path, attributes[kind], stored, size, 0) < 0 ? -errno : 0;
}

AclEntry *acl_find(const Acl *acl, uint16_t tag, uint32_t id) {
        FOREACH_ARRAY(entry, acl->entries, acl->n_entries)
                if (entry->tag == tag && entry->id == id)
                        return entry;
        return NULL;
}

static void add_permissions(Acl *acl, uint16_t tag, uint32_t id, uint16_t permissions) {
        AclEntry *entry = acl_find(acl, tag, id);

        acl->changed = acl->changed || !entry || (entry->permissions & permissions) != permissions;
        if (entry)
                entry->permissions |= permissions;
        else
                add_entry(acl, tag, id, permissions);
}

void acl_allow(Acl *acl, uint16_t tag, uint32_t id, uint16_t permissions) {
        /* A new mask starts with the permissions of the file's own group, so that this group loses no access. */
        if (!acl_find(acl, ACL_MASK, ACL_UNDEFINED_ID))
                add_permissions(acl, ACL_MASK, ACL_UNDEFINED_ID,
                                acl_find(acl, ACL_GROUP_OBJ, ACL_UNDEFINED_ID)->permissions);

        add_permissions(acl, tag, id, permissions);
        add_permissions(acl, ACL_MASK, ACL_UNDEFINED_ID, permissions);
}

void acl_remove(Acl *acl, AclEntry *entry) {
        *entry = acl->entries[--acl->n_entries];
        acl->changed = true;
}
