// What the guest's C files share.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "quickjs.h"

#define EXPORT(name) __attribute__((export_name(name)))
#define IMPORT(name) __attribute__((import_module("kovan"), import_name(name)))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FOLLOWS(first, distance, later) ((first) + (distance) == (later))
#define NATIVE(name) JSValue name(JSContext *ctx, JSValueConst this_value, int argc, JSValueConst *argv)

// platform_*.c: the native half of what Node and V8 give user code. Each adds its functions to `native`.
void platform_install_encodings(JSContext *ctx, JSValueConst native);
void platform_install_collation(JSContext *ctx, JSValueConst native);
void platform_install_dates(JSContext *ctx, JSValueConst native);
void platform_install_hashes(JSContext *ctx, JSValueConst native);
int platform_timezone_offset(JSContext *ctx, int64_t ms, bool is_local);
JSValue platform_parse_date(JSContext *ctx, JSValueConst text);

// The bytes of a Uint8Array, or of a string as well-formed UTF-8.
typedef struct {
    const uint8_t *data;
    size_t size;
    const char *borrowed_text;
    uint8_t *repaired_text;
} Bytes;

// Returns false with an exception pending. Otherwise the caller releases the bytes.
bool platform_bytes(JSContext *ctx, JSValueConst value, Bytes *bytes);
void platform_release(JSContext *ctx, Bytes *bytes);

// host.c
JSValue host_call(JSContext *ctx, JSValueConst request);

// heap.c, which is also the C library's `malloc`
_Noreturn void heap_exhausted(void);
void heap_freeze(void);
size_t heap_peak(void);

// math.c
double v8_sin(double), v8_cos(double), v8_exp(double), v8_log(double), v8_log10(double);
double v8_sinh(double), v8_cosh(double), v8_tanh(double), v8_asinh(double), v8_acosh(double);
NATIVE(v8_hypot);

// numbers.zig
double parse_decimal(const uint8_t *text, size_t length);

// engine.c
typedef struct {
    uint8_t *bytes; // from js_malloc
    size_t length;
} JsonText;

// `text[length]` must be a zero byte. In an RPC's answer `[number, true, Buffer]`, `data` becomes a Uint8Array.
JSValue json_read_reply(JSContext *ctx, const uint8_t *text, size_t length);
// Writes as `JSON.stringify` does, but a BigInt becomes a string and `undefined` becomes null. False if it threw.
bool json_write(JSContext *ctx, JSValueConst value, JsonText *text);
// Takes over `bytes`, which came from js_malloc.
JSValue adopt_bytes(JSContext *ctx, uint8_t *bytes, size_t length);
void engine_install(JSContext *ctx, JSValueConst native);
void engine_freeze(JSContext *ctx);
void engine_thaw(JSContext *ctx, uint64_t seed, size_t memory_limit);
