// Text to bytes and back, with Node's leniency. Readers give an ArrayBuffer; writers take a Uint8Array.
#include "guest.h"

#include <string.h>

static const uint8_t REPLACEMENT[] = {0xef, 0xbf, 0xbd};

// QuickJS writes a lone surrogate as ED A0..BF xx, which is as long as the replacement character.
static uint8_t *next_surrogate(const uint8_t *from, const uint8_t *end) {
    while ((from = memchr(from, 0xed, end - from)) && from[1] < 0xa0) from++;
    return (uint8_t *)from;
}

bool platform_bytes(JSContext *ctx, JSValueConst value, Bytes *bytes) {
    *bytes = (Bytes){0};
    if (JS_IsObject(value)) return (bytes->data = JS_GetUint8Array(ctx, &bytes->size, value));
    bytes->borrowed_text = JS_ToCStringLen(ctx, &bytes->size, value);
    if (!(bytes->data = (const uint8_t *)bytes->borrowed_text)) return false;
    if (!next_surrogate(bytes->data, bytes->data + bytes->size)) return true;

    uint8_t *copy = bytes->repaired_text = js_malloc(ctx, bytes->size);
    if (!copy) {
        platform_release(ctx, bytes);
        return false;
    }
    bytes->data = memcpy(copy, bytes->data, bytes->size);
    for (uint8_t *at = copy; (at = next_surrogate(at, copy + bytes->size));) memcpy(at, REPLACEMENT, 3);
    return true;
}

void platform_release(JSContext *ctx, Bytes *bytes) {
    if (bytes->borrowed_text) JS_FreeCString(ctx, bytes->borrowed_text);
    if (bytes->repaired_text) js_free(ctx, bytes->repaired_text);
}

static JSValue from_utf8(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv, int only_size) {
    Bytes text;
    if (!platform_bytes(ctx, argv[0], &text)) return JS_EXCEPTION;
    JSValue result = only_size ? JS_NewInt64(ctx, text.size) : JS_NewArrayBufferCopy(ctx, text.data, text.size);
    platform_release(ctx, &text);
    return result;
}

// Each of these reads UTF-16 code units into `out`, and returns how many bytes it wrote.

static size_t read_latin1(const uint16_t *text, size_t length, uint8_t *out) {
    for (size_t i = 0; i < length; i++) out[i] = text[i];
    return length;
}

static size_t read_utf16(const uint16_t *text, size_t length, uint8_t *out) {
    memcpy(out, text, 2 * length);
    return 2 * length;
}

static int hex_value(uint8_t c) {
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}

static size_t read_hex(const uint16_t *text, size_t length, uint8_t *out) {
    size_t size = 0;
    for (; size < length / 2; size++) {
        int high = hex_value(text[2 * size]), low = hex_value(text[2 * size + 1]);
        if (high < 0 || low < 0) break;
        out[size] = high << 4 | low;
    }
    return size;
}

static int8_t base64_values[256];

// Both alphabets are read, anything else is skipped, and padding ends the text.
static size_t read_base64(const uint16_t *text, size_t length, uint8_t *out) {
    size_t size = 0;
    uint32_t bits = 0, count = 0;
    for (size_t i = 0; i < length && (uint8_t)text[i] != '='; i++) {
        int value = base64_values[(uint8_t)text[i]];
        if (value < 0) continue;
        bits = bits << 6 | value;
        if ((count += 6) >= 8) out[size++] = bits >> (count -= 8);
    }
    return size;
}

enum { LATIN1, UTF16, HEX, BASE64 };
typedef size_t Reader(const uint16_t *text, size_t length, uint8_t *out);
static Reader *const readers[] = {read_latin1, read_utf16, read_hex, read_base64};

static JSValue from_units(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv, int encoding) {
    size_t length;
    const uint16_t *text = JS_ToCStringLenUTF16(ctx, &length, argv[0]);
    if (!text) return JS_EXCEPTION;
    uint8_t *out = js_malloc(ctx, (encoding == UTF16 ? 2 * length : length) + 1);
    size_t size = out ? readers[encoding](text, length, out) : 0;
    JS_FreeCStringUTF16(ctx, text);
    if (!out) return JS_EXCEPTION;
    JSValue result = JS_NewArrayBufferCopy(ctx, out, size);
    js_free(ctx, out);
    return result;
}

// The length of the character at `at`; or, negated, of the longest start of one, which counts as one error.
static int utf8_length(const uint8_t *at, const uint8_t *end) {
    uint8_t first = *at;
    if (first < 0x80) return 1;
    if (first < 0xc2 || first > 0xf4) return -1;
    int length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    uint8_t low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    uint8_t high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (at + i == end || at[i] < low || at[i] > high) return -i;
    return length;
}

static size_t count_utf8_errors(const uint8_t *at, const uint8_t *end) {
    size_t errors = 0;
    while (at < end) {
        uint64_t word;
        if (end - at >= 8 && (memcpy(&word, at, 8), !(word & 0x8080808080808080))) {
            at += 8;
            continue;
        }
        int length = utf8_length(at, end);
        errors += length < 0;
        at += length < 0 ? -length : length;
    }
    return errors;
}

static JSValue is_utf8(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    size_t size;
    const uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
    return bytes ? JS_NewBool(ctx, !count_utf8_errors(bytes, bytes + size)) : JS_EXCEPTION;
}

static JSValue take_text(JSContext *ctx, uint8_t *utf8, size_t size) {
    JSValue text = JS_NewStringLen(ctx, (const char *)utf8, size);
    js_free(ctx, utf8);
    return text;
}

static JSValue to_utf8(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    size_t size;
    const uint8_t *at = JS_GetUint8Array(ctx, &size, argv[0]);
    if (!at) return JS_EXCEPTION;
    const uint8_t *end = at + size;
    uint64_t errors = count_utf8_errors(at, end);
    if (!errors) return JS_NewStringLen(ctx, (const char *)at, size);
    if (size + 2 * errors > INT32_MAX) return JS_ThrowRangeError(ctx, "Invalid string length");

    uint8_t *repaired = js_malloc(ctx, size + 2 * errors), *out = repaired;
    if (!repaired) return JS_EXCEPTION;
    while (at < end) {
        int length = utf8_length(at, end);
        out = length < 0 ? mempcpy(out, REPLACEMENT, 3) : mempcpy(out, at, length);
        at += length < 0 ? -length : length;
    }
    return take_text(ctx, repaired, out - repaired);
}

// By way of UTF-8, from which QuickJS makes a string of one byte a character. The mask is 0x7f for ASCII.
static JSValue to_latin1(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv, int mask) {
    size_t size;
    const uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
    uint8_t *utf8 = bytes ? js_malloc(ctx, 2 * size + 1) : NULL, *out = utf8;
    if (!utf8) return JS_EXCEPTION;
    for (size_t i = 0; i < size; i++) {
        uint8_t c = bytes[i] & mask;
        if (c >= 0x80) *out++ = 0xc0 | c >> 6;
        *out++ = c >= 0x80 ? c & 0xbf : c;
    }
    return take_text(ctx, utf8, out - utf8);
}

static JSValue to_utf16(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    size_t size;
    const uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
    return bytes ? JS_NewStringUTF16(ctx, (const uint16_t *)bytes, size / 2) : JS_EXCEPTION;
}

enum { COMPARE, FIND_FIRST, FIND_LAST };

static JSValue match_bytes(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv, int operation) {
    size_t size, other_size;
    const uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
    const uint8_t *other = bytes ? JS_GetUint8Array(ctx, &other_size, argv[1]) : NULL;
    if (!other) return JS_EXCEPTION;
    if (operation == COMPARE) {
        int order = memcmp(bytes, other, size < other_size ? size : other_size);
        return JS_NewInt32(ctx, order ? (order > 0) - (order < 0) : (size > other_size) - (size < other_size));
    }
    if (operation == FIND_FIRST) {
        const uint8_t *found = memmem(bytes, size, other, other_size);
        return JS_NewInt32(ctx, found ? found - bytes : -1);
    }
    int64_t at = (int64_t)size - other_size;
    while (at >= 0 && memcmp(bytes + at, other, other_size)) at--;
    return JS_NewInt32(ctx, at < 0 ? -1 : at);
}

static const JSCFunctionListEntry functions[] = {
    JS_CFUNC_MAGIC_DEF("fromUtf8", 1, from_utf8, false),
    JS_CFUNC_MAGIC_DEF("utf8Size", 1, from_utf8, true),
    JS_CFUNC_MAGIC_DEF("fromLatin1", 1, from_units, LATIN1),
    JS_CFUNC_MAGIC_DEF("fromUtf16", 1, from_units, UTF16),
    JS_CFUNC_MAGIC_DEF("fromHex", 1, from_units, HEX),
    JS_CFUNC_MAGIC_DEF("fromBase64", 1, from_units, BASE64),
    JS_CFUNC_DEF("isUtf8", 1, is_utf8),
    JS_CFUNC_DEF("toUtf8", 1, to_utf8),
    JS_CFUNC_MAGIC_DEF("toLatin1", 1, to_latin1, 0xff),
    JS_CFUNC_MAGIC_DEF("toAscii", 1, to_latin1, 0x7f),
    JS_CFUNC_DEF("toUtf16", 1, to_utf16),
    JS_CFUNC_MAGIC_DEF("compareBytes", 2, match_bytes, COMPARE),
    JS_CFUNC_MAGIC_DEF("findBytes", 2, match_bytes, FIND_FIRST),
    JS_CFUNC_MAGIC_DEF("findLastBytes", 2, match_bytes, FIND_LAST),
};

void platform_install_encodings(JSContext *ctx, JSValueConst native) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    memset(base64_values, -1, sizeof base64_values);
    for (int value = 0; value < 64; value++) base64_values[(int)alphabet[value]] = value;
    base64_values['-'] = 62;
    base64_values['_'] = 63;
    JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
