#include "sink/progress.h"

#include "base/strv.h"

void stored_checkpoints_done(StoredCheckpoints *c) {
        FOREACH_ARRAY(entry, c->entries, c->n_entries)
                free(entry->text);
        free(c->entries);
        free(c->format);
        *c = (StoredCheckpoints){};
}

void stored_checkpoints_add(StoredCheckpoints *c, uint64_t id, Position position, char *text) {
        StoredCheckpoint *entry = ARRAY_ADD(c->entries, c->n_entries);

        entry->id = id;
        entry->position = position;
        entry->text = text;
}

static int compare_ids(const void *a, const void *b) {
        const StoredCheckpoint *x = a, *y = b;

        return (x->id > y->id) - (x->id < y->id);
}

void stored_checkpoints_sort(StoredCheckpoints *c) {
        if (c->n_entries > 1)
                qsort(c->entries, c->n_entries, sizeof *c->entries, compare_ids);
}

const StoredCheckpoint *stored_checkpoints_find(const StoredCheckpoints *c, uint64_t id) {
        if (c->n_entries == 0)
                return NULL;
        return bsearch(&(StoredCheckpoint){.id = id}, c->entries, c->n_entries, sizeof *c->entries, compare_ids);
}

void stored_checkpoints_apply(StoredCheckpoints *all, const StoredCheckpoints *changes) {
        if (changes->format)
                string_replace(&all->format, xstrdup(changes->format));
        if (changes->n_entries == 0)
                return;

        StoredCheckpoints result = {.format = TAKE_PTR(all->format)};
        FOREACH_ARRAY(entry, all->entries, all->n_entries)
                if (!stored_checkpoints_find(changes, entry->id))
                        stored_checkpoints_add(&result, entry->id, entry->position, TAKE_PTR(entry->text));
        FOREACH_ARRAY(entry, changes->entries, changes->n_entries)
                if (entry->text)
                        stored_checkpoints_add(&result, entry->id, entry->position, xstrdup(entry->text));

        stored_checkpoints_sort(&result);
        stored_checkpoints_done(all);
        *all = result;
}

/* The number of entries, and for each its id, position and text, as varints and a string. */
void stored_checkpoints_encode_entries(const StoredCheckpoints *c, Buffer *out) {
        buffer_put_varint(out, c->n_entries);
        FOREACH_ARRAY(entry, c->entries, c->n_entries) {
                buffer_put_varint(out, entry->id);
                buffer_put_varint(out, entry->position);
                buffer_put_string(out, entry->text);
        }
}

/* A decoded entry takes several times the memory of the shortest encoded one, so their number needs a bound. */
#define ENTRIES_MAX 1000000

void stored_checkpoints_decode_entries(Cursor *in, StoredCheckpoints *c) {
        size_t n = cursor_count(in);

        in->bad |= n > ENTRIES_MAX;
        for (; n > 0 && !in->bad; n--) {
                uint64_t id = cursor_varint(in);
                Position position = cursor_varint(in);

                in->bad |= c->n_entries > 0 && id <= c->entries[c->n_entries - 1].id;
                stored_checkpoints_add(c, id, position, cursor_string(in));
        }
}
