#include "apply/rejected_rows.h"

#include "apply/dead_letter.h"
#include "base/checked_record.h"
#include "base/checksum.h"
#include "base/file.h"
#include "base/strv.h"
#include "log/message.h"
#include "schema/mapping.h"
#include "state/request.h"
#include "state/server_status.h"

#define MAGIC "hdeREFUS"
#define TEXT_BYTES_MAX 1024
/* Only this much of a message is compared, since the status file may have truncated it. */
#define COMPARED_BYTES 200

void rejected_rows_cut(RejectedRows *f, size_t n) {
        for (; f->n_rows > n; f->n_rows--) {
                free(f->rows[f->n_rows - 1].what);
                free(f->rows[f->n_rows - 1].why);
        }
}

void rejected_rows_done(RejectedRows *f) {
        rejected_rows_cut(f, 0);
        free(f->rows);
        free(f->scope);
        free(f->message);
        free(f->why);
        free(f->path);
        free(f->kept_rows);
        *f = (RejectedRows){};
}

uint64_t change_print(const Change *change) {
        uint64_t print = 0;

        if (change->op != OP_READ)
                return change->seq;

        FOREACH_ARRAY(value, change->after, change->table->n_columns)
                print = checksum(value->data, value->state == VALUE_PRESENT ? value->size : 0,
                                 print + 1 + value->state);
        return print;
}

static char *shorten(const char *text) {
        Buffer b = {};

        text_put_printable(&b, text, strnlen(text, TEXT_BYTES_MAX));
        buffer_puts(&b, strlen(text) > TEXT_BYTES_MAX ? "..." : "");
        return buffer_take_string(&b);
}

char *change_describe(const Change *change) {
        static const char *const verbs[] = {[OP_INSERT] = "insert into",
                                            [OP_UPDATE] = "update",
                                            [OP_DELETE] = "delete from",
                                            [OP_TRUNCATE] = "truncate",
                                            [OP_READ] = "copy into"};
        const Value *row = change_identity(change);
        _cleanup_free_ char *key = row ? row_describe_key(change->table, row) : NULL;
        _cleanup_free_ char *text =
                xasprintf("%s %s%s%s", verbs[change->op], change->table->label, key ? " " : "", key ?: "");

        return shorten(text);
}

static char *describe_reason(const Error *error, const char *detail) {
        _cleanup_free_ char *text = xasprintf("%s%s%s", error->message, *detail ? " " : "", detail);

        return shorten(text);
}

void rejected_rows_add(RejectedRows *f, const Change *change, const Error *error) {
        _cleanup_(error_done) Error named = {};
        const char *detail = error->detail ?: "", *rest;

        /* The key is in `what` already. */
        error_name_row(&named, change);
        rest = named.detail ? startswith(detail, named.detail) : NULL;
        *ARRAY_ADD(f->rows, f->n_rows) =
                (RejectedRow){change_print(change), change_describe(change),
                              describe_reason(error, rest ? rest + strspn(rest, " ") : detail)};
}

void rejected_rows_set_error(RejectedRows *f, const Error *error) {
        string_replace(&f->message, error_to_line(error, false));
        string_replace(&f->why, describe_reason(error, error->detail ?: ""));
}

static char *file_path(const ServerConfig *server, const char *destination) {
        return xasprintf("%s/requests/%s.refused", server->folder, destination);
}

int rejected_rows_save(const ServerConfig *server, const char *destination, const RejectedRows *f, Error *error) {
        _cleanup_free_ char *path = file_path(server, destination), *folder = path_parent(path);
        const uint64_t numbers[] = {f->position, f->table_id,  f->n_agreed, f->whole,
                                    f->partial,  f->n_changes, f->n_kept,   f->n_skipped_before};
        const char *const texts[] = {f->scope, f->message, f->why, strrchr(f->path, '/') + 1, f->kept_rows};
        _cleanup_(buffer_done) Buffer b = {};
        int r;

        FOREACH_ARRAY(number, numbers, ELEMENTSOF(numbers))
                buffer_put_varint(&b, *number);
        FOREACH_ARRAY(text, texts, ELEMENTSOF(texts))
                buffer_put_string(&b, *text);
        buffer_put_varint(&b, f->n_rows);
        FOREACH_ARRAY(row, f->rows, f->n_rows) {
                buffer_put_u64(&b, row->print);
                buffer_put_string(&b, row->what);
                buffer_put_string(&b, row->why);
        }

        r = folder_create(folder, 0755, error);
        return r < 0 ? r : request_file_write(server, path, MAGIC, &b, 0600, error);
}

int rejected_rows_load(const ServerConfig *server, const char *destination, RejectedRows *ret, Error *error) {
        _cleanup_free_ char *path = file_path(server, destination), *name = NULL;
        _cleanup_(buffer_done) Buffer storage = {};
        _cleanup_(rejected_rows_done) RejectedRows f = {};
        Cursor c;
        int r;

        if (file_stamp(path) == 0)
                return 0;
        r = request_file_read(server, path, MAGIC, &storage, &c, error);
        if (r == -EBADMSG)
                request_hint_skip_again(server, destination, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        f.position = cursor_varint(&c);
        f.table_id = cursor_varint(&c);
        f.n_agreed = cursor_varint(&c);
        f.whole = cursor_varint(&c);
        f.partial = cursor_varint(&c);
        f.n_changes = cursor_varint(&c);
        f.n_kept = cursor_varint(&c);
        f.n_skipped_before = cursor_varint(&c);
        f.scope = cursor_required_string(&c);
        f.message = cursor_required_string(&c);
        f.why = cursor_required_string(&c);
        name = cursor_required_string(&c);
        f.path = dead_letter_path(server, name);
        f.kept_rows = cursor_string(&c);
        for (size_t n = cursor_count(&c); n > 0; n--) {
                RejectedRow *row = ARRAY_ADD(f.rows, f.n_rows);

                row->print = cursor_u64(&c);
                row->what = cursor_required_string(&c);
                row->why = cursor_required_string(&c);
        }
        if (c.bad || f.n_agreed > f.n_rows) {
                r = checked_record_error(error, -EBADMSG, path);
                request_hint_skip_again(server, destination, error);
                return r;
        }

        *ret = TAKE_STRUCT(f);
        return 1;
}

int rejected_rows_remove(const ServerConfig *server, const char *destination, Error *error) {
        _cleanup_free_ char *path = file_path(server, destination);

        return file_stamp(path) != 0 ? file_remove(path, error) : 0;
}

static int read_failure(const ServerConfig *server, const char *destination, char **ret, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        DestinationEntry entry;
        int r;

        r = server_status_open(server, false, &status, error);
        if (r >= 0)
                r = server_status_find(status, destination, &entry, error);
        if (r > 0 && (entry.record.state == WORKER_FAILED || entry.record.state == WORKER_NEEDS_RESYNC))
                *ret = server_status_read_error(status, entry.index);
        return r;
}

int rejected_rows_present(const ServerConfig *server, const char *destination, bool whole, RejectedRows *ret,
                          Error *error) {
        _cleanup_(rejected_rows_done) RejectedRows f = {};
        _cleanup_free_ char *failure = NULL;
        int r;

        r = read_failure(server, destination, &failure, error);
        if (r >= 0)
                r = rejected_rows_load(server, destination, &f, error);
        if (r < 0)
                return r;

        if (r == 0 || !failure || strncmp(failure, f.message, COMPARED_BYTES) != 0) {
                error_fill(error, -ENOENT, MSG_NOTHING_TO_SKIP, "The sender %s:%s has not stopped on a row.",
                           server->name, destination);
                if (failure)
                        error_hint(error, "It has stopped with: %s", failure);
                else
                        error_hint(error, "See hdectl status.");
                return -ENOENT;
        }
        if (whole && f.position == 0) {
                error_fill(error, -EINVAL, MSG_NOTHING_TO_SKIP,
                           "The sender %s:%s has stopped in %s, which is not a source transaction.", server->name,
                           destination, f.scope);
                error_hint(error, "Leave out --transaction. To do without the whole table, set \"exclude\" for it.");
                return -EINVAL;
        }
        if (!whole && f.n_rows == f.n_agreed) {
                error_fill(error, -EINVAL, MSG_NOTHING_TO_SKIP,
                           "Destination %s accepts each row of %s, but refuses to commit them.", destination, f.scope);
                error_hint(error, "To skip them all, run: hdectl skip --transaction %s:%s", server->name, destination);
                return -EINVAL;
        }

        *ret = TAKE_STRUCT(f);
        return 0;
}

/* The argument of a skip request. It stays the same for as long as the sender stops on the same rows. */
static char *skip_request_argument(const RejectedRows *f, bool whole) {
        uint64_t sum = checksum(&f->position, sizeof f->position, f->table_id);

        FOREACH_ARRAY(row, f->rows, f->n_rows)
                sum = checksum(&row->print, sizeof row->print, sum);
        return xasprintf("%s %" PRIx64, whole ? "transaction" : "rows", sum);
}

int rejected_rows_request_skip(const ServerConfig *server, const char *destination, const RejectedRows *f, bool whole,
                               Error *error) {
        _cleanup_free_ char *argument = skip_request_argument(f, whole);

        return request_put(server, destination, REQUEST_SKIP, (char *[]){argument, NULL}, error);
}

bool rejected_rows_agree(RejectedRows *f, char *const *arguments) {
        _cleanup_free_ char *rows = skip_request_argument(f, false), *transaction = skip_request_argument(f, true);

        if (!strv_contains(arguments, rows) && !strv_contains(arguments, transaction))
                return false;
        f->n_agreed = f->n_rows;
        f->whole = f->whole || strv_contains(arguments, transaction);
        return true;
}
