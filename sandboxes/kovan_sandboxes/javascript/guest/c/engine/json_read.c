// Reads JSON straight into QuickJS's values. A library would build a tree of its own first, and refuse the lone
// surrogates that JavaScript allows.
typedef struct {
    JSContext *ctx;
    const uint8_t *at, *end;
    const char *complaint; // in V8's words, about the byte at `at`; NULL if it is just unexpected
    const uint8_t *byte_list; // the inside of a list that is to become a Uint8Array, if there is one
} Reader;

// The members of the lists and objects that are still open.
static struct {
    JSValue *values;
    JSAtom *names; // not counted: the tree of keys holds them, or else `untracked_names` does
    size_t count, capacity;
} pending;

static JSValue untracked_names = JS_UNDEFINED;

#define LARGE_INPUT (1 << 20)

// Stands for text that is not JSON. Only `read_document` turns it into an error.
#define MALFORMED JS_UNINITIALIZED

static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                       1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static JSValue read_value(Reader *reader, Key *owner);

static JSValue malformed(Reader *reader, const uint8_t *at, const char *complaint) {
    reader->at = at;
    reader->complaint = complaint;
    return MALFORMED;
}

static inline bool is_failure(JSValueConst value) { return JS_IsException(value) || JS_IsUninitialized(value); }

static inline void hold(JSContext *ctx, JSAtom name, JSValue value) {
    if (unlikely(pending.count == pending.capacity)) {
        pending.capacity = pending.capacity * 2 + 64;
        pending.values = js_realloc(ctx, pending.values, pending.capacity * sizeof(JSValue));
        pending.names = js_realloc(ctx, pending.names, pending.capacity * sizeof(JSAtom));
    }
    pending.names[pending.count] = name;
    pending.values[pending.count++] = value;
}

static no_inline void release_later(JSContext *ctx, JSAtom name) {
    if (JS_IsUndefined(untracked_names)) untracked_names = JS_NewArray(ctx);
    if (!__JS_AtomIsConst(name))
        add_fast_array_element(ctx, JS_VALUE_GET_OBJ(untracked_names),
                               JS_MKPTR(JS_TAG_STRING, ctx->rt->atom_array[name]), 0);
}

static int escaped_unit(const uint8_t **at) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    uint8_t letter = *(*at)++;
    for (int i = 0; letters[i]; i++)
        if (letter == letters[i]) return meanings[i];
    if (letter != 'u') return -1;
    int unit = 0;
    for (int i = 0; i < 4 && unit >= 0; i++) {
        int digit = from_hex(*(*at)++);
        unit = digit < 0 ? -1 : unit << 4 | digit;
    }
    return unit;
}

static no_inline JSValue read_mixed_string(Reader *reader) {
    const uint8_t *at = reader->at, *end = skip_string(at, reader->end);
    // A first byte above 0xc3 means a character that needs two bytes in a string.
    const uint8_t *unusual = skip_plain(at, end, true);
    StringBuffer buffer;
    if (string_buffer_init2(reader->ctx, &buffer, end - at, unusual < end && *unusual > 0xc3)) return JS_EXCEPTION;
    while (true) {
        const uint8_t *plain = at;
        at = skip_plain(at, reader->end, true);
        string_buffer_write8(&buffer, plain, at - plain);
        if (at >= end) break;
        int character = *at == '\\' ? (at++, escaped_unit(&at)) : (int)utf8_decode(at, &at);
        if (character < 0) {
            string_buffer_free(&buffer);
            return malformed(reader, at - 1, at[-2] == '\\' ? "Bad escaped character" : "Bad Unicode escape");
        }
        string_buffer_putc(&buffer, character);
    }
    if (*end != '"') {
        string_buffer_free(&buffer);
        if (*end == '\\') return malformed(reader, end + 1, NULL);
        return malformed(reader, end,
                         end == reader->end ? "Unterminated string" : "Bad control character in string literal");
    }
    reader->at = end + 1;
    return string_buffer_end(&buffer);
}

// From just after the opening quote.
static inline __attribute__((always_inline)) JSValue read_string(Reader *reader) {
    const uint8_t *start = reader->at, *end = skip_plain(start, reader->end, true);
    if (unlikely(*end != '"' || end - start > JS_STRING_LEN_MAX)) return read_mixed_string(reader);
    reader->at = end + 1;
    JSString *string = js_alloc_string_rt(reader->ctx->rt, end - start, 0);
    uint8_t *characters = (uint8_t *)(string + 1);
    copy_bytes(characters, start, end - start);
    characters[end - start] = 0;
    return JS_MKPTR(JS_TAG_STRING, string);
}

static JSValue read_number(Reader *reader) {
    const uint8_t *start = reader->at, *first = start + (*start == '-'), *at = first;
    uint64_t digits = 0;
    int decimals = 0;
    for (; is_digit(*at); at++) digits = digits * 10 + (*at - '0');
    if (at == first) return malformed(reader, at, at == start ? NULL : "No number after minus sign");
    if (*first == '0' && at > first + 1) return malformed(reader, first + 1, NULL);
    if (*at == '.') {
        for (at++; is_digit(*at); at++, decimals++) digits = digits * 10 + (*at - '0');
        if (!decimals) return malformed(reader, at, "Unterminated fractional number");
    }
    // Up to here both operands of the division are exact, so its one rounding is the right one.
    bool is_short = at - first <= 19 && digits < 1ULL << 53;
    if ((*at | 0x20) == 'e') {
        is_short = false;
        at += 1 + (at[1] == '+' || at[1] == '-');
        if (!is_digit(*at)) return malformed(reader, at, "Exponent part is missing a number");
        while (is_digit(*at)) at++;
    }
    reader->at = at;
    if (is_short && !decimals && first == start && digits <= INT32_MAX) return js_int32(digits);
    if (is_short) return js_number((first == start ? (double)digits : -(double)digits) / powers_of_ten[decimals]);
    return js_number(parse_decimal(start, at - start));
}

static JSValue abandon(JSContext *ctx, size_t first, JSValue failure) {
    while (pending.count > first) JS_FreeValue(ctx, pending.values[--pending.count]);
    return failure;
}

static inline bool take(Reader *reader, uint8_t mark) {
    if (*reader->at != mark) reader->at = skip_space(reader->at);
    return *reader->at == mark && (reader->at++, true);
}

// Most members are strings, which need no call.
static inline JSValue read_member(Reader *reader, Key *owner) {
    return *reader->at == '"' ? (reader->at++, read_string(reader)) : read_value(reader, owner);
}

static no_inline JSValue read_list(Reader *reader, Key *owner) {
    if (unlikely(reader->at == reader->byte_list)) {
        JSValue bytes = read_byte_list(reader->ctx, &reader->at, reader->end);
        if (!JS_IsUndefined(bytes)) return bytes;
    }
    size_t first = pending.count;
    if (!take(reader, ']')) {
        do {
            JSValue value = read_member(reader, owner);
            if (is_failure(value)) return abandon(reader->ctx, first, value);
            hold(reader->ctx, JS_ATOM_NULL, value);
        } while (take(reader, ','));
        if (!take(reader, ']'))
            return abandon(reader->ctx, first,
                           malformed(reader, reader->at, "Expected ',' or ']' after array element"));
    }
    JSValue list = JS_NewArrayFrom(reader->ctx, pending.count - first, pending.values + first);
    pending.count = first;
    return list;
}

// `last` is the last key, or NULL if one of the keys is not in the tree.
static JSValue build_object(JSContext *ctx, size_t first, Key *last) {
    size_t count = pending.count - first;
    pending.count = first;
    if (last && last->shape)
        return JS_NewObjectFromShape(ctx, js_dup_shape(last->shape), JS_CLASS_OBJECT,
                                     (JSProperty *)(pending.values + first));

    JSValue object = JS_NewObject(ctx);
    for (size_t i = first; i < first + count; i++)
        JS_DefinePropertyValue(ctx, object, pending.names[i], pending.values[i], JS_PROP_C_W_E);
    JSShape *shape = JS_VALUE_GET_OBJ(object)->shape;
    if (last && shape->is_hashed && shape->prop_count == count) last->shape = js_dup_shape(shape);
    return object;
}

// Moves `*key` on to the key that starts here. The caller owns the name, unless `*key` is in the tree.
static inline JSAtom read_key(Reader *reader, Key **key) {
    const uint8_t *start = reader->at;
    bool has_room = false;
    Key *before = *key;
    if (before && (*key = recognise_key(before, start, reader->end, &has_room))) {
        reader->at += (*key)->length;
        return (*key)->atom;
    }
    JSValue text = read_string(reader);
    if (is_failure(text)) return JS_ATOM_NULL;
    JSAtom name = JS_NewAtomStr(reader->ctx, JS_VALUE_GET_STRING(text));
    if (has_room) *key = learn_key(reader->ctx, before, start, reader->at - start, name);
    return name;
}

static no_inline JSValue read_object(Reader *reader, Key *owner) {
    JSContext *ctx = reader->ctx;
    size_t first = pending.count;
    Key *key = key_inside(ctx, owner);
    if (!take(reader, '}')) {
        do {
            if (!take(reader, '"')) {
                const char *complaint =
                    pending.count > first ? "Expected double-quoted property name" : "Expected property name or '}'";
                return abandon(ctx, first, malformed(reader, reader->at, complaint));
            }
            JSAtom name = read_key(reader, &key);
            if (name == JS_ATOM_NULL) return abandon(ctx, first, MALFORMED);
            JSValue value = take(reader, ':') ? read_member(reader, key)
                                              : malformed(reader, reader->at, "Expected ':' after property name");
            if (!key) release_later(ctx, name);
            hold(ctx, name, value);
            if (is_failure(value)) return abandon(ctx, first, value);
        } while (take(reader, ','));
        if (!take(reader, '}'))
            return abandon(ctx, first, malformed(reader, reader->at, "Expected ',' or '}' after property value"));
    }
    return build_object(ctx, first, key);
}

static inline JSValue read_word(Reader *reader, const char *word, JSValue value) {
    for (; *word; word++, reader->at++)
        if (*reader->at != *word) return MALFORMED;
    return value;
}

static JSValue read_value(Reader *reader, Key *owner) {
    reader->at = skip_space(reader->at);
    switch (*reader->at) {
    case '"': return reader->at++, read_string(reader);
    case 't': return read_word(reader, "true", JS_TRUE);
    case 'f': return read_word(reader, "false", JS_FALSE);
    case 'n': return read_word(reader, "null", JS_NULL);
    case '[':
    case '{':
        if (js_check_stack_overflow(reader->ctx->rt, 0)) return JS_ThrowStackOverflow(reader->ctx);
        return *reader->at++ == '[' ? read_list(reader, owner) : read_object(reader, owner);
    default: return read_number(reader);
    }
}

static JSValue throw_malformed(Reader *reader, const uint8_t *text) {
    JSContext *ctx = reader->ctx;
    size_t position;
    utf8_scan((const char *)text, reader->at - text, &position);
    JSValue parts[] = {JS_NewStringLen(ctx, (const char *)text, reader->end - text), js_uint32(position)};
    set_error_subject("json", JS_NewArrayFrom(ctx, countof(parts), parts));
    return JS_ThrowSyntaxError(ctx, "%s", reader->complaint ? reader->complaint : "");
}

// Reads one value, and with `is_whole` refuses anything after it.
static JSValue read_document(JSContext *ctx, const uint8_t *text, size_t length, bool is_whole,
                             const uint8_t *byte_list) {
    // Nothing that is read here is garbage, so a collection would find none, during it or straight after a large input.
    size_t threshold = ctx->rt->malloc_gc_threshold;
    ctx->rt->malloc_gc_threshold = SIZE_MAX;
    Reader reader = {ctx, text, text + length, .byte_list = byte_list};
    JSValue value = read_value(&reader, NULL);
    ctx->rt->malloc_gc_threshold = !is_whole && length > LARGE_INPUT && ctx->rt->malloc_state.malloc_size > threshold
                                       ? next_collection(ctx->rt)
                                       : threshold;
    set_value(ctx, &untracked_names, JS_UNDEFINED);
    if (is_whole && !is_failure(value) && skip_space(reader.at) != reader.end) {
        JS_FreeValue(ctx, value);
        value = malformed(&reader, skip_space(reader.at), "Unexpected non-whitespace character after JSON");
    }
    return JS_IsUninitialized(value) ? throw_malformed(&reader, text) : value;
}

JSValue json_read_reply(JSContext *ctx, const uint8_t *text, size_t length) {
    static const char after_number[] = ",true," BUFFER_OPENING;
    const uint8_t *at = text + (*text == '[');
    while (is_digit(*at)) at++;
    bool is_buffer = !strncmp((const char *)at, after_number, sizeof after_number - 1);
    return read_document(ctx, text, length, true, is_buffer ? at + sizeof after_number - 1 : NULL);
}

static JSValue parse_json_string(JSContext *ctx, JSValueConst string) {
    size_t length;
    JSValue converted = JS_ToString(ctx, string);
    const char *text = JS_IsException(converted) ? NULL : JS_ToCStringLen(ctx, &length, converted);
    JSValue value = text ? read_document(ctx, (const uint8_t *)text, length, true, NULL) : JS_EXCEPTION;
    JS_FreeCString(ctx, text);
    JS_FreeValue(ctx, converted);
    return value;
}

// decode(bytes, offset): the value that starts there, in bytes that came from the host.
static NATIVE(decode) {
    size_t length, offset = JS_VALUE_GET_TAG(argv[1]) == JS_TAG_INT ? JS_VALUE_GET_INT(argv[1]) : 0;
    const uint8_t *text = JS_GetUint8Array(ctx, &length, argv[0]);
    return text ? read_document(ctx, text + offset, length - offset, false, NULL) : JS_EXCEPTION;
}
