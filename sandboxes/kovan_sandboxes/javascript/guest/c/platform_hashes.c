// The common hashes and their HMACs, computed in the guest because a host call costs more than a short message.
#include "guest.h"

#define LONGEST_DIGEST 64

// In hashes.zig. Without a key it is a plain hash. Returns the digest's size.
size_t zig_digest(uint32_t algorithm, const uint8_t *data, size_t size, const uint8_t *key, size_t key_size,
                  uint8_t *out);

// (algorithm, data, key, asHex) gives hex text or an ArrayBuffer. Data and key are strings or Uint8Arrays.
static JSValue digest(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    uint32_t algorithm;
    Bytes data, key = {0};
    if (JS_ToUint32(ctx, &algorithm, argv[0]) || !platform_bytes(ctx, argv[1], &data)) return JS_EXCEPTION;
    if (!JS_IsUndefined(argv[2]) && !platform_bytes(ctx, argv[2], &key)) {
        platform_release(ctx, &data);
        return JS_EXCEPTION;
    }
    uint8_t out[LONGEST_DIGEST];
    size_t size = zig_digest(algorithm, data.data, data.size, key.data, key.size, out);
    platform_release(ctx, &data);
    platform_release(ctx, &key);
    if (!JS_ToBool(ctx, argv[3])) return JS_NewArrayBufferCopy(ctx, out, size);

    char hex[2 * LONGEST_DIGEST];
    for (size_t i = 0; i < 2 * size; i++) hex[i] = "0123456789abcdef"[out[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return JS_NewStringLen(ctx, hex, 2 * size);
}

void platform_install_hashes(JSContext *ctx, JSValueConst native) {
    JS_SetPropertyStr(ctx, native, "digest", JS_NewCFunction(ctx, digest, "digest", 4));
}
