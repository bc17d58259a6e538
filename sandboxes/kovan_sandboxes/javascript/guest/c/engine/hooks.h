// What the patches to QuickJS call.
struct JSString;
struct JSStackFrame;
struct JSObject;
struct JSParseState;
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
static void set_token_as_subject(struct JSParseState *parser);
static struct JSStackFrame *frame_of_new(struct JSStackFrame *frame, JSValueConst new_target);
static JSValue reworded(JSContext *ctx, const char *message);
static void add_awaiting_frame(JSContext *ctx, struct JSStackFrame *frame);
static JSValue stack_with_header(JSContext *ctx, JSValueConst error);
static void write_stack_header(JSContext *ctx, struct DynBuf *stack, JSValueConst error);

static JSValue parse_json_string(JSContext *ctx, JSValueConst string);
static JSValue copy_lazily(JSContext *ctx, JSValueConst value);
static JSValue stringify_plainly(JSContext *ctx, JSValueConst value, int indent);

static void sort_as_v8(JSContext *ctx, void *slots, size_t count, void *comparison);
static void remember_match(JSContext *ctx, struct JSString *subject, uint8_t **captures, int count);

static JSValue recall_pattern(JSValueConst pattern, int flags);
static void remember_pattern(JSContext *ctx, JSValueConst pattern, int flags, JSValueConst bytecode);
static bool is_global(JSValueConst regexp);
static bool is_plain_search(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue test_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue match_all_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue replace_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject, JSValueConst replacement);
static JSValue split_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject);

static inline bool define_new_value(JSContext *ctx, JSValueConst target, JSAtom name, JSValue value, int flags);
static bool copy_whole_record(JSContext *ctx, JSValueConst target, JSValueConst source);
static JSValue call_function(JSContext *ctx, JSValueConst function, JSValueConst this_value, JSValueConst new_target,
                             int argc, JSValueConst *argv, int flags);
static JSValue splice_directly(JSContext *ctx, JSValueConst target, int argc, JSValueConst *argv);
static bool unshift_directly(JSContext *ctx, JSValueConst target, int argc, JSValueConst *argv);
