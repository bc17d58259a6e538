// Gives QuickJS's errors the look of V8's. The wording itself is in `js/wasm/wording`.
static JSValue wording = JS_UNDEFINED;
static JSStackFrame *failed_frame; // while `wording` runs
static bool is_rewording;

// What the next error is about, if its message does not say: a kind that `wording` knows, and a value.
static const char *subject_kind;
static JSValue subject;

static NATIVE(set_wording) {
    wording = js_dup(argv[0]);
    return JS_UNDEFINED;
}

static NATIVE(get_failed_operand) { return failed_operand(ctx, failed_frame); }

// Takes over `value`.
static void set_error_subject(const char *kind, JSValue value) {
    subject_kind = kind;
    subject = value;
}

// The token at which parsing failed, and the text just before it.
static void set_token_as_subject(JSParseState *parser) {
    const uint8_t *token = parser->token.ptr ? parser->token.ptr : parser->buf_start;
    bool has_text = parser->token.val != TOK_EOF && parser->token.ptr && parser->buf_ptr >= token;
    int length = has_text ? min_int(parser->buf_ptr - token, 100) : 0, before = min_int(token - parser->buf_start, 10);
    JSValue texts[] = {JS_NewStringLen(parser->ctx, (const char *)token, length),
                       JS_NewStringLen(parser->ctx, (const char *)token - before, before)};
    set_error_subject("token", JS_NewArrayFrom(parser->ctx, countof(texts), texts));
}

static JSValue reworded(JSContext *ctx, const char *message) {
    JSStackFrame *frame = ctx->rt->current_stack_frame;
    if (!subject_kind && frame && JS_GetClassID(frame->cur_func) == JS_CLASS_C_FUNCTION)
        set_error_subject(
            "call",
            js_create_array(ctx, 2, (JSValue[]){frame->cur_func, frame->arg_count ? frame->arg_buf[0] : JS_UNDEFINED}));
    JSValue arguments[] = {JS_NewString(ctx, message), JS_NewString(ctx, subject_kind ? subject_kind : ""),
                           subject_kind ? subject : JS_UNDEFINED};
    JSValue result = JS_EXCEPTION;
    subject_kind = NULL;
    if (!is_rewording && !JS_IsUndefined(wording) && !js_check_stack_overflow(ctx->rt, 64 << 10)) {
        is_rewording = true;
        failed_frame = frame;
        result = JS_Call(ctx, wording, JS_UNDEFINED, countof(arguments), vc(arguments));
        is_rewording = false;
    }
    if (JS_IsException(result)) result = js_dup(arguments[0]);
    for (size_t i = 0; i < countof(arguments); i++) JS_FreeValue(ctx, arguments[i]);
    return result;
}

static void write_stack_header(JSContext *ctx, DynBuf *stack, JSValueConst error) {
    JSValue pending = JS_GetException(ctx);
    // The stack may be full, and a header that cannot be made is left out.
    JSValue header = JS_IsObject(error) ? js_error_toString(ctx, error, 0, NULL) : JS_EXCEPTION;
    size_t length;
    const char *text = JS_IsException(header) ? NULL : JS_ToCStringLen(ctx, &length, header);
    if (text) dbuf_put(stack, (const uint8_t *)text, length);
    JS_FreeCString(ctx, text);
    JS_FreeValue(ctx, header);
    JS_Throw(ctx, pending);
}

static JSValue stack_with_header(JSContext *ctx, JSValueConst error) {
    JSValue *stack = &JS_VALUE_GET_OBJ(error)->u.object_data;
    JSString *rows = JS_VALUE_GET_STRING(*stack);
    if (JS_VALUE_GET_TAG(*stack) == JS_TAG_STRING && (!rows->len || string_get(rows, 0) == '\n')) {
        JSValue header = js_error_toString(ctx, error, 0, NULL);
        if (JS_IsException(header)) return header;
        set_value(ctx, stack, JS_ToStringFree(ctx, JS_ConcatString(ctx, header, js_dup(*stack))));
    }
    return js_dup(*stack);
}

// The frame of the class that `new` named, past those of the classes that it extends.
static JSStackFrame *frame_of_new(JSStackFrame *frame, JSValueConst new_target) {
    JSStackFrame *outer = frame;
    while (outer && outer->is_constructor && outer->cur_func != new_target) outer = outer->prev_frame;
    return outer && outer->cur_func == new_target ? outer : frame;
}

#define LONGEST_STACK 4096

static void add_awaiting_frame(JSContext *ctx, JSStackFrame *frame) {
    JSObject *error = JS_VALUE_GET_OBJ(ctx->rt->current_exception);
    JSFunctionBytecode *script = JS_GetFunctionBytecode(frame->cur_func);
    if (!JS_IsError(ctx->rt->current_exception) || JS_VALUE_GET_TAG(error->u.object_data) != JS_TAG_STRING ||
        JS_VALUE_GET_STRING(error->u.object_data)->len > LONGEST_STACK)
        return;
    char filename[ATOM_GET_STR_BUF_SIZE], row[256];
    const char *name = get_func_name(ctx, frame->cur_func);
    int column, line = find_line_num(ctx, script, frame->cur_pc - script->byte_code_buf - 1, &column);
    snprintf(row, sizeof row, "\n    at %.100s (%s:%d:%d)", name && *name ? name : "<anonymous>",
             JS_AtomGetStr(ctx, filename, sizeof filename, script->filename), line, column);
    JS_FreeCString(ctx, name);
    error->u.object_data = JS_ConcatString3(ctx, "", error->u.object_data, row);
}
