/* The rows lie one after the other in one block, and are chained by their hashes. A row that is matched leaves a gap.
 * The gaps are closed when the block is full. */

#include "compare/unmatched.h"

#define BLOCK_BYTES (2 * MIB)
/* With less room than this, closing the gaps would take more time than it saves. */
#define FREE_BYTES_MIN (BLOCK_BYTES / 8)
#define N_CHAINS 16384

typedef struct Entry Entry;
struct Entry {
        XXH128_hash_t hash;
        Entry *next;
        uint32_t size; /* of the entry with its encoded row and padding */
        uint8_t side;
        bool is_matched;
        char row[];
};

struct Unmatched {
        char *block;
        size_t used_bytes, unmatched_bytes, read_bytes;
        Entry *chains[N_CHAINS];
        Value *row;
        size_t n_values;
        Buffer encoded;
};

Unmatched *unmatched_new(size_t n_values) {
        Unmatched *u = xnew0(Unmatched, 1);

        u->block = xreallocarray(NULL, BLOCK_BYTES, 1);
        u->row = xnew0(Value, n_values + 1);
        u->n_values = n_values;
        return u;
}

Unmatched *unmatched_free(Unmatched *u) {
        if (!u)
                return NULL;
        free(u->block);
        free(u->row);
        buffer_done(&u->encoded);
        return mfree(u);
}

static Entry *entry_at(const Unmatched *u, size_t offset) {
        return (void *) (u->block + offset);
}

/* Takes in the entry that has been written after the used part of the block. */
static void append_entry(Unmatched *u) {
        Entry *e = entry_at(u, u->used_bytes), **chain = &u->chains[e->hash.low64 % N_CHAINS];

        e->next = *chain;
        *chain = e;
        u->used_bytes += e->size;
}

static void close_gaps(Unmatched *u) {
        size_t end = u->used_bytes;

        memset(u->chains, 0, sizeof u->chains);
        u->used_bytes = 0;
        for (size_t offset = 0; offset < end;) {
                const Entry *e = entry_at(u, offset);

                offset += e->size;
                if (e->is_matched)
                        continue;
                memmove(entry_at(u, u->used_bytes), e, e->size);
                append_entry(u);
        }
}

/* Equal rows that are still unmatched all come from one side, so the first of them decides. */
static bool match_entry(Unmatched *u, Side side, XXH128_hash_t hash) {
        Entry **link = &u->chains[hash.low64 % N_CHAINS];

        while (*link && !XXH128_isEqual((*link)->hash, hash))
                link = &(*link)->next;
        if (!*link || (*link)->side == side)
                return false;

        (*link)->is_matched = true;
        u->unmatched_bytes -= (*link)->size;
        *link = (*link)->next;
        return true;
}

bool unmatched_add(Unmatched *u, Side side, XXH128_hash_t hash, const Value *row) {
        if (match_entry(u, side, hash))
                return true;

        buffer_reset(&u->encoded);
        row_encode(row, u->n_values, &u->encoded);

        size_t size = (sizeof(Entry) + u->encoded.size + _Alignof(Entry) - 1) / _Alignof(Entry) * _Alignof(Entry);
        if (u->unmatched_bytes + size > BLOCK_BYTES - FREE_BYTES_MIN)
                return false;
        if (u->used_bytes + size > BLOCK_BYTES)
                close_gaps(u);

        Entry *e = entry_at(u, u->used_bytes);
        *e = (Entry){.hash = hash, .size = (uint32_t) size, .side = side};
        memcpy(e->row, buffer_string(&u->encoded), u->encoded.size);
        append_entry(u);
        u->unmatched_bytes += size;
        return true;
}

const Value *unmatched_next(Unmatched *u, Side *ret_side) {
        while (u->read_bytes < u->used_bytes) {
                const Entry *e = entry_at(u, u->read_bytes);
                Cursor c = cursor_of(e->row, e->size - offsetof(Entry, row));

                u->read_bytes += e->size;
                if (e->is_matched)
                        continue;
                row_decode(&c, u->n_values, u->row);
                *ret_side = e->side;
                return u->row;
        }
        return NULL;
}
