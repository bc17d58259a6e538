// What the edits to QuickJS call.
struct JSString;
struct DynBuf;

static JSContext *only_context;

static inline void *take_block(JSRuntime *rt, size_t size);
static void *take_zeroed_block(JSRuntime *rt, size_t count, size_t each);
static inline void return_block(JSRuntime *rt, void *memory);
static void *resize_block(JSRuntime *rt, void *memory, size_t size);
static size_t block_capacity(const void *memory);

static JSValue reworded(JSContext *ctx, const char *message);
static void write_stack_header(JSContext *ctx, struct DynBuf *stack, JSValueConst error);

static JSValue parse_json_string(JSContext *ctx, JSValueConst string);
static JSValue stringify_plainly(JSContext *ctx, JSValueConst value, int indent);

static void sort_as_v8(JSContext *ctx, void *slots, size_t count, void *comparison);
static void remember_match(JSContext *ctx, struct JSString *subject, uint8_t **captures, int count);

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
