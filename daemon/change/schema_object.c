#include "change/schema_object.h"

#include "base/checksum.h"
#include "base/strv.h"

#define OPTIONAL_TEXTS(o)                                                                                     \
        {                                                                                                     \
                &(o)->name, &(o)->address, &(o)->table, &(o)->replace, &(o)->drop, &(o)->rename, &(o)->shape, \
                        &(o)->advance, &(o)->relation, &(o)->obstacle, &(o)->other_owner                      \
        }

void schema_object_done(SchemaObject *object) {
        char **texts[] = OPTIONAL_TEXTS(object);

        FOREACH_ARRAY(text, texts, ELEMENTSOF(texts))
                free(**text);
        free(object->key);
        free(object->definition);
        strv_free(object->steps);
        strv_free(object->requirements);
        strv_free(object->index_columns);
        free(object->needs);
        free(object->left_out);
        *object = (SchemaObject){};
}

void schema_objects_done(SchemaObjects *objects) {
        FOREACH_ARRAY(object, objects->all, objects->n)
                schema_object_done(object);
        free(objects->all);
        *objects = (SchemaObjects){};
}

uint64_t schema_object_hash(const SchemaObject *object) {
        return MAX(checksum(object->definition, strlen(object->definition), 0), OBJECT_HALF_MADE + 1U);
}

void schema_object_encode(const SchemaObject *object, Buffer *out) {
        char *const *texts[] = OPTIONAL_TEXTS(object);

        buffer_put_varint(out, object->kind);
        buffer_put_string(out, object->key);
        buffer_put_string(out, object->definition);
        FOREACH_ARRAY(text, texts, ELEMENTSOF(texts))
                buffer_put_string(out, **text);
        buffer_put_strv(out, object->steps);
        buffer_put_strv(out, object->index_columns);
        buffer_put_varint(out, object->is_unique);
        buffer_put_varint(out, object->made_from);
        buffer_put_varint(out, object->made_as);
        buffer_put_varint(out, object->has_refused);
}

void schema_object_decode(Cursor *c, SchemaObject *ret) {
        char **texts[] = OPTIONAL_TEXTS(ret);
        uint64_t kind = cursor_varint(c);

        c->bad |= kind >= N_OBJECT_KINDS;
        *ret = (SchemaObject){c->bad ? OBJECT_OTHER : (ObjectKind) kind};
        ret->key = cursor_required_string(c);
        ret->definition = cursor_required_string(c);
        FOREACH_ARRAY(text, texts, ELEMENTSOF(texts))
                **text = cursor_string(c);
        ret->steps = cursor_strv(c);
        ret->index_columns = cursor_strv(c);
        ret->is_unique = cursor_varint(c);
        ret->made_from = cursor_varint(c);
        ret->made_as = cursor_varint(c);
        ret->has_refused = cursor_varint(c);
}

void schema_objects_encode(const SchemaObjects *objects, Buffer *out) {
        buffer_put_varint(out, objects->n);
        FOREACH_ARRAY(object, objects->all, objects->n)
                schema_object_encode(object, out);
}

void schema_objects_decode(Cursor *c, SchemaObjects *ret) {
        *ret = (SchemaObjects){};
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--)
                schema_object_decode(c, ARRAY_ADD(ret->all, ret->n));
}
