#include "sink/sql/position.h"

#include <stdio.h>

#include "base/strv.h"

int sql_claim_new(Sink *s, SqlClaim *ret, Error *error) {
        int r = sd_id128_randomize(&s->claim_id);

        if (r < 0)
                return error_set(error, r, MSG_COMMAND_FAILED, "Cannot get random bytes: %m.");

        *ret = (SqlClaim){};
        sd_id128_to_string(s->claim_id, ret->fence);
        return 0;
}

SqlClaim sql_claim_joined(sd_id128_t claim_id) {
        SqlClaim claim = {.joined = true};

        sd_id128_to_string(claim_id, claim.fence);
        return claim;
}

static const char *format_position(Position position, ShortText *text) {
        (void) snprintf(text->s, sizeof text->s, "%" PRIi64, (int64_t) position);
        return text->s;
}

void sql_position_parameters(const Sink *s, const SqlClaim *claim, const Progress *progress,
                             SqlPositionParameters *ret) {
        *ret = (SqlPositionParameters){
                .values = {s->spec.config->hdeid, s->spec.server->name, s->spec.destination->name},
                .n_values = 3,
        };
        if (!claim)
                return;

        ret->values[ret->n_values++] = claim->fence;
        if (!progress)
                return;

        ret->values[4] = format_position(claim->position, &ret->previous);
        ret->values[5] = sd_id128_to_string(progress->init_id, ret->init_id);
        if (progress->stamp != 0)
                (void) snprintf(ret->init_id + SD_ID128_STRING_MAX - 1, sizeof ret->init_id - SD_ID128_STRING_MAX + 1,
                                ":%016" PRIx64, progress->stamp);
        ret->values[6] = format_position(progress->position, &ret->next);
        ret->values[7] = progress->tables.format;
        ret->n_values = 8;
}

static const char *format_key(const Sink *s, uint64_t id, SqlPositionParameters *p) {
        (void) snprintf(p->key, sizeof p->key, "%s/%" PRIu64, s->spec.destination->name, id);
        return p->key;
}

void sql_checkpoint_parameters(const Sink *s, const StoredCheckpoint *checkpoint, bool deletes,
                               SqlPositionParameters *ret) {
        sql_position_parameters(s, NULL, NULL, ret);
        ret->values[2] = format_key(s, checkpoint->id, ret);
        if (deletes)
                return;

        ret->values[ret->n_values++] = format_position(checkpoint->position, &ret->next);
        ret->values[ret->n_values++] = checkpoint->text;
}

static bool parse_init_id(const char *text, Progress *progress) {
        size_t size = strcspn(text, ":");
        _cleanup_free_ char *id = xstrndup(text, size);
        char *end = (char *) text + size;

        if (*end == ':')
                progress->stamp = strtoull(end + 1, &end, 16);
        return *end == 0 && sd_id128_from_string(id, &progress->init_id) >= 0;
}

int sql_position_parse_row(const Sink *s, const char *const row[SQL_POSITION_FIELDS], Progress *progress,
                           Error *error) {
        const char *key = row[0] ?: "", *init_id = row[1], *text = row[3], *slash = strchr(key, '/');
        Position position = (Position) strtoll(row[2] ?: "", NULL, 10);
        SqlPositionParameters written;
        int r;

        /* A row whose key is spelled in any other way is not hde's, and a commit could never replace it. */
        if (slash) {
                uint64_t id = strtoull(slash + 1, NULL, 10);

                if (text && streq(key, format_key(s, id, &written)))
                        stored_checkpoints_add(&progress->tables, id, position, xstrdup(text));
                return 0;
        }

        if (!streq_ptr(row[2], format_position(position, &written.next)) ||
            (init_id && !parse_init_id(init_id, progress))) {
                r = error_set(error, -EBADMSG, MSG_DESTINATION_TABLE,
                              "The position of server %s at destination %s is not one that hde wrote.",
                              s->spec.server->name, s->spec.destination->name);
                error_hint(error, "Delete that row of hde's position table, then run: hdectl resync %s:%s",
                           s->spec.server->name, s->spec.destination->name);
                return r;
        }

        progress->position = position;
        string_replace(&progress->tables.format, xstrdup(text));
        return 0;
}

int sql_refuse_fenced(const Sink *s, Error *error) {
        int r = error_set(error, -ESTALE, MSG_DESTINATION_FENCED,
                          "Someone else has claimed or changed the position of server %s at destination %s.",
                          s->spec.server->name, s->spec.destination->name);

        error_hint(error, "Stop the other sender. If it belongs to another installation, give each its own hdeid.");
        return r;
}

int sql_refuse_failed(const Sink *s, Error *error) {
        return error_set(error, -EIO, MSG_DESTINATION_REJECTED,
                         "The transaction at destination %s has failed and can only be rolled back.",
                         s->spec.destination->name);
}
