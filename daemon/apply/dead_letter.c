#include "apply/dead_letter.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "change/json.h"

#define BUFFERED_BYTES (256 * KIB)

struct DeadLetterFile {
        char *path, *draft_path;
        int fd;
        uint64_t written_bytes;
        Buffer lines;
};

char *dead_letter_path(const ServerConfig *server, const char *name) {
        return xasprintf("%s.skipped/%s", server->folder, name);
}

char *dead_letter_name(const char *destination) {
        uint64_t usec = wall_usec();
        time_t seconds = (time_t) (usec / USEC_PER_SEC);
        char text[32] = "";
        struct tm tm;

        if (gmtime_r(&seconds, &tm))
                (void) strftime(text, sizeof text, "%Y%m%dT%H%M%S", &tm);
        return xasprintf("%s.%s.%03uZ.jsonl", destination, text, (unsigned) (usec % USEC_PER_SEC / USEC_PER_MSEC));
}

static char *draft_path(const char *path) {
        return xasprintf("%s.part", path);
}

DeadLetterFile *dead_letter_free(DeadLetterFile *f) {
        if (!f)
                return NULL;
        if (f->fd >= 0)
                (void) unlink(f->draft_path);
        closep(&f->fd);
        free(f->path);
        free(f->draft_path);
        buffer_done(&f->lines);
        return mfree(f);
}
DEFINE_CLEANUP(DeadLetterFile *, dead_letter_free)

int dead_letter_begin(const char *path, DeadLetterFile **ret, Error *error) {
        _cleanup_(dead_letter_freep) DeadLetterFile *f = xnew0(DeadLetterFile, 1);
        _cleanup_free_ char *folder = path_parent(path);
        int r;

        *f = (DeadLetterFile){xstrdup(path), draft_path(path), -EBADF};
        r = folder_create(folder, 0700, error);
        if (r < 0)
                return r;

        f->fd = open(f->draft_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (f->fd < 0)
                return file_error(error, -errno, "write", f->draft_path);

        *ret = TAKE_PTR(f);
        return 0;
}

static bool is_text(const Value *row, size_t column) {
        return !row || row[column].state != VALUE_PRESENT || utf8_is_valid(row[column].data, row[column].size);
}

/* Replaces VALUE by its hexadecimal text, as KIND_BYTES requires. INTO holds the text. */
static void make_bytes(Value *value, Buffer *into) {
        if (value->state != VALUE_PRESENT)
                return;

        buffer_puts(into, "\\x");
        FOREACH_ARRAY(byte, (const uint8_t *) value->data, value->size) {
                buffer_putc(into, "0123456789abcdef"[*byte >> 4]);
                buffer_putc(into, "0123456789abcdef"[*byte & 0xf]);
        }
        *value = value_of(into->data, into->size);
}

/* JSON cannot hold invalid UTF-8, so columns that have any are written as binary columns. Their names are added to
 * NAMES. */
static void put_envelope_with_bytes(Buffer *out, const EnvelopeSource *source, const Change *change, Buffer *names) {
        _cleanup_(table_freep) Table *table = table_copy(change->table);
        size_t n = table->n_columns;
        _cleanup_free_ Value *values = xnew0(Value, 2 * n);
        _cleanup_free_ Buffer *storage = xnew0(Buffer, 2 * n);

        for (size_t i = 0; i < n; i++) {
                values[i] = change->before ? change->before[i] : (Value){};
                values[n + i] = change->after ? change->after[i] : (Value){};
                if (is_text(change->before, i) && is_text(change->after, i))
                        continue;

                table->columns[i].kind = KIND_BYTES;
                make_bytes(&values[i], &storage[i]);
                make_bytes(&values[n + i], &storage[n + i]);
                buffer_puts(names, names->size > 0 ? "," : "");
                json_put_string(names, table->columns[i].name);
        }

        envelope_put(out, source,
                     &(Change){change->op, table, change->before ? values : NULL, change->after ? values + n : NULL,
                               change->transaction, change->seq});
        FOREACH_ARRAY(b, storage, 2 * n)
                buffer_done(b);
}

static int write_out(DeadLetterFile *f, Error *error) {
        int r = file_write_at(f->fd, f->lines.data, f->lines.size, f->written_bytes);

        if (r < 0)
                return file_error(error, r, "write", f->draft_path);
        f->written_bytes += f->lines.size;
        buffer_reset(&f->lines);
        return 0;
}

void dead_letter_put_line(Buffer *out, const EnvelopeSource *source, const Change *change, const char *what,
                          const char *why) {
        _cleanup_(buffer_done) Buffer names = {};
        bool all_text = true;

        for (size_t i = 0; i < change->table->n_columns; i++)
                all_text = all_text && is_text(change->before, i) && is_text(change->after, i);
        if (all_text)
                envelope_put(out, source, change);
        else
                put_envelope_with_bytes(out, source, change, &names);

        out->size -= strlen("}\n");
        if (what) {
                buffer_puts(out, ",\"row\":");
                json_put_string(out, what);
        }
        if (why) {
                buffer_puts(out, ",\"error\":");
                json_put_string(out, why);
        }
        if (!all_text)
                buffer_printf(out, ",\"base64\":[%s]", buffer_string(&names));
        buffer_puts(out, "}\n");
}

int dead_letter_add(DeadLetterFile *f, const EnvelopeSource *source, const Change *change, const char *why,
                    Error *error) {
        dead_letter_put_line(&f->lines, source, change, NULL, why);
        return f->lines.size >= BUFFERED_BYTES ? write_out(f, error) : 0;
}

int dead_letter_finish(DeadLetterFile *f, Error *error) {
        int r = write_out(f, error);

        if (r < 0)
                return r;
        if (fsync(f->fd) < 0 || rename(f->draft_path, f->path) < 0)
                return file_error(error, -errno, "write", f->path);
        closep(&f->fd);
        return file_sync_parent(f->path, error);
}

int dead_letter_remove(const char *path, Error *error) {
        _cleanup_free_ char *draft = draft_path(path);

        (void) unlink(draft);
        return file_stamp(path) != 0 ? file_remove(path, error) : 0;
}
