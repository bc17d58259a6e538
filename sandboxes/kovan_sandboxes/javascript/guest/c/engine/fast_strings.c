// Short cuts for strings of one byte per character.

static JSString *single_characters[256];

static inline JSValue single_character(JSContext *ctx, uint8_t character) {
    if (unlikely(!single_characters[character]))
        single_characters[character] = JS_VALUE_GET_STRING(js_new_string8_len(ctx, (const char *)&character, 1));
    return js_dup(JS_MKPTR(JS_TAG_STRING, single_characters[character]));
}

static int find_byte(const uint8_t *bytes, int length, uint8_t sought, int index) {
    for (; length - index >= 16; index += 16) {
        int found = wasm_i8x16_bitmask(wasm_i8x16_eq(wasm_v128_load(bytes + index), wasm_i8x16_splat(sought)));
        if (found) return index + __builtin_ctz(found);
    }
    for (; index < length; index++)
        if (bytes[index] == sought) return index;
    return -1;
}

// The C library's `memcmp` goes a byte at a time.
static inline int compare_bytes(const uint8_t *a, const uint8_t *b, int length) {
    int index = 0;
    while (length - index >= 8 && get_u64(a + index) == get_u64(b + index)) index += 8;
    for (; index < length; index++)
        if (a[index] != b[index]) return a[index] - b[index];
    return 0;
}

// Gives `undefined` for text beyond ASCII.
static JSValue change_ascii_case(JSContext *ctx, JSValueConst value, bool to_lower) {
    JSString *text = JS_VALUE_GET_STRING(value);
    if (JS_VALUE_GET_TAG(value) != JS_TAG_STRING || text->is_wide_char) return JS_UNDEFINED;
    JSString *changed = js_alloc_string(ctx, text->len, 0);
    const uint8_t *from = str8(text), first = to_lower ? 'A' : 'a';
    uint8_t *to = str8(changed), all_bits = 0;
    for (int i = 0, length = text->len; i < length; i++) {
        all_bits |= from[i];
        to[i] = from[i] ^ ((uint8_t)(from[i] - first) < 26) << 5;
    }
    to[text->len] = 0;
    return all_bits < 0x80 ? JS_MKPTR(JS_TAG_STRING, changed) : (js_free_string(ctx->rt, changed), JS_UNDEFINED);
}
