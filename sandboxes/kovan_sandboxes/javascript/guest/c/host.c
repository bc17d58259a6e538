// Calls to Python. `instance.py` is the other end.
#include <string.h>

#include "guest.h"

#define MOST_PARTS 16

// The first part is the request as a JSON list. Each other part is the bytes that belong at one position in it.
typedef struct {
    uint32_t position;
    const uint8_t *bytes;
    size_t length;
} Part;

enum { REPLY_JSON, REPLY_BYTES, REPLY_ERROR };

// A reply that fits here needs no second call.
static uint8_t inbox[1 << 14];

// Gives the reply's kind in the high half and its length in the low half.
IMPORT("call") uint64_t call(const Part *parts, size_t count, uint8_t *inbox, size_t inbox_size);
IMPORT("collect") void collect(uint8_t *reply);

static JSValue receive(JSContext *ctx, int kind, size_t length) {
    uint8_t *reply = js_malloc(ctx, length + 1);
    if (length <= sizeof inbox) memcpy(reply, inbox, length);
    else collect(reply);
    reply[length] = 0;
    if (kind == REPLY_BYTES) return adopt_bytes(ctx, reply, length);
    JSValue value = json_read_reply(ctx, reply, length);
    js_free(ctx, reply);
    return kind == REPLY_ERROR && !JS_IsException(value) ? JS_Throw(ctx, value) : value;
}

// `request` is an array of a name and arguments. Its byte arrays are replaced by null. A failure is thrown as data.
JSValue host_call(JSContext *ctx, JSValueConst request) {
    Part parts[MOST_PARTS];
    JSValue arrays[MOST_PARTS];
    size_t count = 1;
    int64_t length = 0;
    JS_GetLength(ctx, request, &length);
    for (uint32_t position = 1; position < length && count < MOST_PARTS; position++) {
        JSValue argument = JS_GetPropertyUint32(ctx, request, position);
        if (JS_GetTypedArrayType(argument) == JS_TYPED_ARRAY_UINT8) {
            parts[count].position = position;
            arrays[count++] = argument;
            JS_SetPropertyUint32(ctx, request, position, JS_NULL);
        } else {
            JS_FreeValue(ctx, argument);
        }
    }

    JsonText text = {0};
    bool ready = json_write(ctx, request, &text);
    parts[0] = (Part){0, text.bytes, text.length};
    for (size_t i = 1; ready && i < count; i++)
        ready = (parts[i].bytes = JS_GetUint8Array(ctx, &parts[i].length, arrays[i])) != NULL;
    uint64_t reply = ready ? call(parts, count, inbox, sizeof inbox) : 0;

    js_free(ctx, text.bytes);
    for (size_t i = 1; i < count; i++) JS_FreeValue(ctx, arrays[i]);
    return ready ? receive(ctx, reply >> 32, (uint32_t)reply) : JS_EXCEPTION;
}
