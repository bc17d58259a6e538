// The native half of what Node and V8 give user code. Each part adds its functions to `native`.
#pragma once

#include "guest.h"

#define PLATFORM_COUNT(array) (sizeof(array) / sizeof *(array))

void platform_install_encodings(JSContext *ctx, JSValueConst native);
void platform_install_collation(JSContext *ctx, JSValueConst native);
void platform_install_dates(JSContext *ctx, JSValueConst native);
void platform_install_hashes(JSContext *ctx, JSValueConst native);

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
