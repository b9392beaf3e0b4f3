#include "fixture.h"

#include <ftw.h>
#include <stdio.h>

#include "base/alloc.h"

int folder_setup(void **state) {
        const char *parent = getenv("TMPDIR");

        *state = xasprintf("%s/hde-unit.XXXXXX", parent ? parent : "/tmp");
        return mkdtemp(*state) ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *ftw) {
        return remove(path);
}

int folder_teardown(void **state) {
        _cleanup_free_ char *path = *state;

        return nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

void check_contains(const char *text, const char *part, const char *file, int line) {
        if (!text || !strstr(text, part))
                fail_msg("%s:%d: \"%s\" is not in \"%s\"", file, line, part, text ? text : "(null)");
}
