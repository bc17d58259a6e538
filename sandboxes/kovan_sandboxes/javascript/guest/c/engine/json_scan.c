// Steps through JSON text. Every text ends in a zero byte, which no step passes.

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
