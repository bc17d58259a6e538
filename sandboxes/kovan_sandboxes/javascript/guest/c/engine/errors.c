// Gives QuickJS's errors the look of V8's. The wording itself is in `js/core/wording`.
static JSValue wording = JS_UNDEFINED;

static NATIVE(set_wording) {
    wording = js_dup(argv[0]);
    return JS_UNDEFINED;
}

// Calls `wording(message, detail, filename, line, column)` with the place in the innermost script.
static JSValue reworded_with(JSContext *ctx, const char *message, JSValueConst detail) {
    static bool is_busy;
    JSValue arguments[] = {JS_NewString(ctx, message), detail, JS_UNDEFINED, JS_UNDEFINED, JS_UNDEFINED};
    if (is_busy || JS_IsUndefined(wording) || js_check_stack_overflow(ctx->rt, 64 << 10)) return arguments[0];

    JSStackFrame *frame = ctx->rt->current_stack_frame;
    JSFunctionBytecode *script = frame ? JS_GetFunctionBytecode(frame->cur_func) : NULL;
    if (script && frame->cur_pc && script->filename) {
        int column, line = find_line_num(ctx, script, frame->cur_pc - script->byte_code_buf - 1, &column);
        arguments[2] = JS_AtomToString(ctx, script->filename);
        arguments[3] = js_int32(line);
        arguments[4] = js_int32(column);
    }
    is_busy = true;
    JSValue result = JS_Call(ctx, wording, JS_UNDEFINED, countof(arguments), vc(arguments));
    is_busy = false;
    JS_FreeValue(ctx, arguments[2]);
    if (JS_IsException(result)) return arguments[0];
    JS_FreeValue(ctx, arguments[0]);
    return result;
}

static JSValue reworded(JSContext *ctx, const char *message) { return reworded_with(ctx, message, JS_UNDEFINED); }

static void write_stack_header(JSContext *ctx, DynBuf *stack, JSValueConst error) {
    JSValue pending = JS_GetException(ctx);
    // The stack may be full, and a header that cannot be made is left out.
    JSValue header = js_error_toString(ctx, error, 0, NULL);
    size_t length;
    const char *text = JS_IsException(header) ? NULL : JS_ToCStringLen(ctx, &length, header);
    if (text) dbuf_put(stack, (const uint8_t *)text, length);
    dbuf_putc(stack, '\n');
    JS_FreeCString(ctx, text);
    JS_FreeValue(ctx, header);
    JS_Throw(ctx, pending);
}
