// Steps through JSON text. Every text ends in a zero byte, which no step passes.

// wasm's own copy is a call into the host, which costs more than copying a short string.
static inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t length) {
    if (length > 128) {
        memcpy(to, from, length);
    } else if (length >= 16) {
#pragma clang loop unroll(disable)
        for (size_t done = 0; done < length - 16; done += 16) wasm_v128_store(to + done, wasm_v128_load(from + done));
        wasm_v128_store(to + length - 16, wasm_v128_load(from + length - 16));
    } else if (length >= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        memcpy(to, from, 4);
        memcpy(to + length - 4, from + length - 4, 4);
    } else if (length) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

static inline const uint8_t *skip_space(const uint8_t *at) {
    while (unlikely(*at <= ' ') && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) at++;
    return at;
}

// The first quote, backslash or control character, or byte above ASCII if `ascii_only`, or else `end`.
// It reads up to 15 bytes past `end`, for which the heap always has room.
static inline const uint8_t *skip_plain(const uint8_t *at, const uint8_t *end, bool ascii_only) {
    for (; at < end; at += 16) {
        v128_t bytes = wasm_v128_load(at), space = wasm_i8x16_splat(' ');
        v128_t marks =
            wasm_v128_or(wasm_i8x16_eq(bytes, wasm_i8x16_splat('"')), wasm_i8x16_eq(bytes, wasm_i8x16_splat('\\')));
        int found = wasm_i8x16_bitmask(
            wasm_v128_or(marks, ascii_only ? wasm_i8x16_lt(bytes, space) : wasm_u8x16_lt(bytes, space)));
        if (found) return at += __builtin_ctz(found), at < end ? at : end;
    }
    return end;
}

// From inside a string to its closing quote, or to the byte that spoils it.
static inline const uint8_t *skip_string(const uint8_t *at, const uint8_t *end) {
    while (*(at = skip_plain(at, end, false)) == '\\' && at[1]) at += 2;
    return at;
}

// elementOffsets(bytes): where each element of a valid JSON list starts, without reading any. Text may follow it.
static NATIVE(element_offsets) {
    size_t length;
    const uint8_t *text = JS_GetUint8Array(ctx, &length, argv[0]), *end = text + length;
    if (!text) return JS_EXCEPTION;
    JSValue offsets = JS_NewArray(ctx);
    int depth = 0;
    for (const uint8_t *at = text; at < end; at++) {
        uint8_t byte = *at;
        if (byte == '"') at = skip_string(at + 1, end);
        else if (byte == '{' || byte == '[') depth++;
        else if ((byte == '}' || byte == ']') && --depth == 0) break;
        if (depth == 1 && (byte == ',' || byte == '[') && *skip_space(at + 1) != ']')
            add_fast_array_element(ctx, JS_VALUE_GET_OBJ(offsets), js_int32(at + 1 - text), 0);
    }
    return offsets;
}
