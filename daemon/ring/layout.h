#pragma once

/* STATEDIR/SERVER/layout lists the queue files that the ring was created with. After an edit, the configuration names
 * different ones until hdectl resize is run. */

#include "ring/segment.h"

/* A new ring is built in a folder with the first name, below the server's folder. Once the ring is complete, the folder
 * gets the second name, and keeps it until the ring's files are in their places. */
#define RESIZE_DRAFT "resize-draft"
#define RESIZE_READY "resize-ready"

typedef struct Layout {
        ServerConfig server; /* borrows all but queue_files */
} Layout;

void layout_done(Layout *l);

int layout_save(const Ring *ring, Error *error);
/* Gives SERVER with the queue files that its ring has. A file that was moved by hand to where the configuration says
 * counts as being there. After a failure, RET has the configured ones. */
int layout_load(const ServerConfig *server, Layout *ret, Error *error);
/* Whether the configured files make up the ring, whatever the layout says. */
bool layout_is_as_configured(const Ring *ring);
/* Writes the file anew if it is missing, damaged or wrong. The caller has found the ring to be as configured. */
int layout_restore(const Ring *ring, Error *error);

bool layout_is_same(const ServerConfig *a, const ServerConfig *b);
/* Fills ERROR to say that the ring has N_FILES queue files of FILE_BYTES, which are not the ones that SERVER is
 * configured with. */
int layout_refuse(const ServerConfig *server, uint64_t n_files, uint64_t file_bytes, Error *error);
/* Refuses a ring that is not as configured, or that a resize has left halfway. */
int layout_check(const Ring *ring, Error *error);
