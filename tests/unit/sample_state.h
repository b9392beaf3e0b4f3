#pragma once

/* A tiny state folder with every kind of file, written by hde's own code, for tests and fuzzers that then spoil it. */

#include "change/change.h"
#include "config/config.h"

typedef struct SampleState {
        Config *config;
        const ServerConfig *server;
        Position sent; /* how far the destination is */
} SampleState;

typedef struct SampleFile {
        const char *pattern; /* below the state folder */
        /* Adds to OUT what hde learns from it and from its fellows. */
        int (*read)(const SampleState *s, Buffer *out, Error *error);
} SampleFile;

enum {
        SAMPLE_MASTER_STATUS,
        SAMPLE_PREP,
        SAMPLE_STATUS,
        SAMPLE_LINKAGE,
        SAMPLE_RESUME,
        SAMPLE_QUEUE_1,
        SAMPLE_QUEUE_2,
        SAMPLE_QUEUE_3,
        SAMPLE_OVERFLOW,
        SAMPLE_LAYOUT,
        SAMPLE_REQUEST,
        SAMPLE_REFUSAL,
        SAMPLE_SIDE_FILE,
        N_SAMPLE_FILES,
};

extern const SampleFile sample_files[N_SAMPLE_FILES];

/* Ends the process unless CONDITION holds. */
#define must(condition) must_at((condition), #condition, __FILE__, __LINE__)
void must_at(bool holds, const char *condition, const char *file, int line);

/* The ring is full of unsent changes. NUMBER tells one installation from another. */
SampleState *sample_state_new(const char *folder, uint64_t number);
SampleState *sample_state_free(SampleState *s);
DEFINE_CLEANUP(SampleState *, sample_state_free)
/* Takes all for sent, prepares again, and fills the ring once more. */
void sample_state_advance(SampleState *s);
char *sample_path(const SampleState *s, const SampleFile *file);

/* Without syncing. */
void sample_write(const char *path, const void *data, size_t size);
/* Whether a sealed piece begins at this offset of a file, and then its payload. */
bool sample_piece_at(const Buffer *contents, size_t offset, Cursor *ret);

/* It has a column of each kind, named as the kind is, in the order of the kinds. */
Table *sample_table(void);
extern const char *const sample_values[N_KINDS];
void sample_row(Value ret[N_KINDS]);
/* Adds all of CHANGE, and takes it through what looks into one for JSON or for a message. */
void sample_put_change(Buffer *out, const Change *change);
