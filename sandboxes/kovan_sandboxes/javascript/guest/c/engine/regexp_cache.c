// The latest compiled patterns. As V8 has such a cache, code often calls `new RegExp` with one text for every item.
#define CACHED_PATTERNS 256
#define LONGEST_CACHED 16384 // of a pattern's bytecode

typedef struct {
    JSString *pattern, *bytecode;
    int flags;
} CachedPattern;

static CachedPattern cached_patterns[CACHED_PATTERNS];

static CachedPattern *place_of_pattern(JSValueConst pattern, int flags) {
    return &cached_patterns[hash_string(JS_VALUE_GET_STRING(pattern), flags) * 0x9e3779b1u >> 24];
}

static void forget_pattern(JSRuntime *rt, CachedPattern *place) {
    if (place->pattern) js_free_string(rt, place->pattern), js_free_string(rt, place->bytecode);
    place->pattern = NULL;
}

// Gives `undefined` if it has none.
static JSValue recall_pattern(JSValueConst pattern, int flags) {
    if (JS_VALUE_GET_TAG(pattern) != JS_TAG_STRING) return JS_UNDEFINED;
    CachedPattern *place = place_of_pattern(pattern, flags);
    bool is_same = place->pattern && place->flags == flags && js_string_eq(place->pattern, JS_VALUE_GET_STRING(pattern));
    return is_same ? js_dup(JS_MKPTR(JS_TAG_STRING, place->bytecode)) : JS_UNDEFINED;
}

static void remember_pattern(JSContext *ctx, JSValueConst pattern, int flags, JSValueConst bytecode) {
    if (JS_VALUE_GET_TAG(pattern) != JS_TAG_STRING || JS_VALUE_GET_STRING(bytecode)->len > LONGEST_CACHED) return;
    if (JS_VALUE_GET_STRING(pattern)->kind == JS_STRING_KIND_SLICE) return; // it would keep its whole parent
    CachedPattern *place = place_of_pattern(pattern, flags);
    forget_pattern(ctx->rt, place);
    *place = (CachedPattern){JS_VALUE_GET_STRING(js_dup(pattern)), JS_VALUE_GET_STRING(js_dup(bytecode)), flags};
}

static void forget_patterns(JSRuntime *rt) {
    for (int i = 0; i < CACHED_PATTERNS; i++) forget_pattern(rt, &cached_patterns[i]);
}
