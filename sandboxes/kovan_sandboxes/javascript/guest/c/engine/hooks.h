// What the edits to QuickJS call.
struct JSString;
struct JSStackFrame;
struct JSObject;
struct DynBuf;

static JSContext *only_context;
static int frozen_atom_count;

static inline void *take_block(JSRuntime *rt, size_t size);
static void *take_zeroed_block(JSRuntime *rt, size_t count, size_t each);
static inline void return_block(JSRuntime *rt, void *memory);
static void *resize_block(JSRuntime *rt, void *memory, size_t size);
static size_t next_collection(JSRuntime *rt);
static size_t block_capacity(const void *memory);

static void set_error_subject(const char *kind, JSValue value);
static JSValue reworded(JSContext *ctx, const char *message);
static void add_awaiting_frame(JSContext *ctx, struct JSStackFrame *frame);
static JSValue stack_with_header(JSContext *ctx, JSValueConst error);
static void write_stack_header(JSContext *ctx, struct DynBuf *stack, JSValueConst error);

static JSValue parse_json_string(JSContext *ctx, JSValueConst string);
static JSValue copy_lazily(JSContext *ctx, JSValueConst value);
static JSValue stringify_plainly(JSContext *ctx, JSValueConst value, int indent);

static void sort_as_v8(JSContext *ctx, void *slots, size_t count, void *comparison);
static void remember_match(JSContext *ctx, struct JSString *subject, uint8_t **captures, int count);

static bool is_global(JSValueConst regexp);
static bool is_plain_search(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue test_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue match_all_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue replace_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject, JSValueConst replacement);
static JSValue split_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject);

static inline bool define_new_value(JSContext *ctx, JSValueConst target, JSAtom name, JSValue value, int flags);
static bool copy_whole_record(JSContext *ctx, JSValueConst target, JSValueConst source);
static inline bool is_plain_record(JSRuntime *rt, struct JSObject *object);
static void take_shape_and_values(JSContext *ctx, struct JSObject *copy, struct JSObject *original);
static JSValue list_record(JSContext *ctx, JSValueConst value, int kind);
static inline bool may_be_numeric(JSRuntime *rt, JSAtom name);
static inline bool next_element(JSValue *iterator, JSValue *element);
static JSValue call_function(JSContext *ctx, JSValueConst function, JSValueConst this_value, JSValueConst new_target,
                             int argc, JSValueConst *argv, int flags);

static JSValue splice_directly(JSContext *ctx, JSValueConst target, int argc, JSValueConst *argv);
static bool unshift_directly(JSContext *ctx, JSValueConst target, int argc, JSValueConst *argv);
static bool append_directly(JSContext *ctx, JSValueConst target, int64_t length, JSValueConst source);

static inline JSValue single_character(JSContext *ctx, uint8_t character);
static int find_unit(const uint8_t *bytes, int length, int is_wide, int sought, int index);
static inline int compare_bytes(const uint8_t *a, const uint8_t *b, int length);
static JSValue change_ascii_case(JSContext *ctx, JSValueConst value, bool to_lower);
static inline void widen_units(uint16_t *to, const uint8_t *from, int count);
static inline void narrow_units(uint8_t *to, const uint16_t *from, int count);
static inline bool has_wide_unit(const uint16_t *units, int count);
static JSValue concat_directly(JSContext *ctx, JSValueConst first, int count, JSValueConst *others);

// wasm's own copy is a call into the host, which costs more than copying a short string.
static inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t length) {
    if (length > 128) {
        __builtin_memcpy(to, from, length);
    } else if (length >= 16) {
#pragma clang loop unroll(disable)
        for (size_t done = 0; done < length - 16; done += 16) wasm_v128_store(to + done, wasm_v128_load(from + done));
        wasm_v128_store(to + length - 16, wasm_v128_load(from + length - 16));
    } else if (length >= 8) {
        __builtin_memcpy(to, from, 8);
        __builtin_memcpy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        __builtin_memcpy(to, from, 4);
        __builtin_memcpy(to + length - 4, from + length - 4, 4);
    } else if (length) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

static __attribute__((noinline)) void *copy_any(void *to, const void *from, size_t length) {
    return copy_bytes(to, from, length), to;
}

#define memcpy(to, from, length)                                                                                       \
    (__builtin_constant_p(length) ? __builtin_memcpy(to, from, length) : copy_any(to, from, length))
