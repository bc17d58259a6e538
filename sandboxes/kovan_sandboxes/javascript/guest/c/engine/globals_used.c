// Tells a global such as `items` from a local of the same name, which only the compiled code can do.
static bool names_global(JSFunctionBytecode *code, JSAtom name) {
    for (const uint8_t *at = code->byte_code_buf, *end = at + code->byte_code_len; at < end;
         at += short_opcode_info(*at).size)
        if ((*at == OP_get_var || *at == OP_get_var_undef || *at == OP_make_var_ref) && get_u32(at + 1) == name)
            return true;
    for (int i = 0; i < code->cpool_count; i++)
        if (JS_VALUE_GET_TAG(code->cpool[i]) == JS_TAG_FUNCTION_BYTECODE &&
            names_global(JS_VALUE_GET_PTR(code->cpool[i]), name))
            return true;
    return false;
}

// usesGlobal(function, name)
static NATIVE(uses_global) {
    JSFunctionBytecode *code = JS_GetFunctionBytecode(argv[0]);
    JSAtom name = JS_ValueToAtom(ctx, argv[1]);
    bool is_used = code && names_global(code, name);
    JS_FreeAtom(ctx, name);
    return js_bool(is_used);
}
