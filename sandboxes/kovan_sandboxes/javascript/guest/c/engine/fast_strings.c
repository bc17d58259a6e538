// Short cuts for strings.

static JSString *single_characters[256];

static inline JSValue single_character(JSContext *ctx, uint8_t character) {
    if (unlikely(!single_characters[character]))
        single_characters[character] = JS_VALUE_GET_STRING(js_new_string8_len(ctx, (const char *)&character, 1));
    return js_dup(JS_MKPTR(JS_TAG_STRING, single_characters[character]));
}

// It reads up to 15 bytes past the end, for which the heap always has room.
static int find_unit(const uint8_t *bytes, int length, int is_wide, int sought, int index) {
    for (; index < length; index += 16 >> is_wide) {
        v128_t units = wasm_v128_load(bytes + (index << is_wide));
        int found = wasm_i8x16_bitmask(is_wide ? wasm_i16x8_eq(units, wasm_i16x8_splat(sought))
                                               : wasm_i8x16_eq(units, wasm_i8x16_splat(sought)));
        if (found) return index += __builtin_ctz(found) >> is_wide, index < length ? index : -1;
    }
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

// Between one byte and two for each character. The last step of eight overlaps the one before, so no tail is left.
#define SHORT_LOOP _Pragma("clang loop vectorize(disable) unroll(disable)") for
#define EACH_EIGHT(at, count) SHORT_LOOP (int next = 0, at; at = min_int(next, count - 8), next < count; next += 8)

static inline void widen_units(uint16_t *to, const uint8_t *from, int count) {
    if (count < 8) SHORT_LOOP (int at = 0; at < count; at++) to[at] = from[at];
    else EACH_EIGHT(at, count) wasm_v128_store(to + at, wasm_u16x8_load8x8(from + at));
}

static inline void narrow_units(uint8_t *to, const uint16_t *from, int count) {
    if (count < 8) SHORT_LOOP (int at = 0; at < count; at++) to[at] = from[at];
    else EACH_EIGHT(at, count) {
        v128_t units = wasm_v128_load(from + at);
        wasm_v128_store64_lane(to + at, wasm_u8x16_narrow_i16x8(units, units), 0);
    }
}

static inline bool has_wide_unit(const uint16_t *units, int count) {
    if (count < 8) {
        SHORT_LOOP (int at = 0; at < count; at++)
            if (units[at] > 0xff) return true;
    } else EACH_EIGHT(at, count) {
        if (wasm_v128_any_true(wasm_u16x8_shr(wasm_v128_load(units + at), 8))) return true;
    }
    return false;
}

// A short template of texts and numbers, in one allocation. Gives `undefined` for any other.
static JSValue concat_directly(JSContext *ctx, JSValueConst first, int count, JSValueConst *others) {
    const int usual_number_length = 12;
    int length = 0, is_wide = 0;
    for (int i = -1; i < count; i++) {
        JSValueConst part = i < 0 ? first : others[i];
        if (JS_VALUE_GET_TAG(part) == JS_TAG_STRING) {
            length += JS_VALUE_GET_STRING(part)->len;
            is_wide |= JS_VALUE_GET_STRING(part)->is_wide_char;
        } else if (JS_IsNumber(part)) {
            length += usual_number_length;
        } else {
            return JS_UNDEFINED;
        }
        if (length > JS_STRING_ROPE_SHORT2_LEN) return JS_UNDEFINED;
    }
    StringBuffer joined;
    if (string_buffer_init2(ctx, &joined, length, is_wide)) return JS_EXCEPTION;
    for (int i = -1; i < count; i++) string_buffer_concat_value(&joined, i < 0 ? first : others[i]);
    return string_buffer_end(&joined);
}
