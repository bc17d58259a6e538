// V8 says `order.total.round is not a function`. This finds such a name by following the bytecode up to the failed
// instruction, noting for each value on the stack which instruction made it.
#define UNKNOWN (-1)

typedef struct {
    int base, key;  // what made this instruction's operands
    int depth, top; // the stack with which a jump arrives here
    bool is_jump_target;
} Step;

typedef struct {
    JSContext *ctx;
    JSFunctionBytecode *script;
    Step *steps;
    DynBuf text;
} Naming;

static int variable_index(const uint8_t *at, int first_short_form) {
    int size = short_opcode_info(*at).size;
    return size == 1 ? *at - first_short_form : size == 2 ? at[1] : get_u16(at + 1);
}

static JSAtom variable_name(JSFunctionBytecode *script, const uint8_t *at) {
    if (*at == OP_get_var) return get_u32(at + 1);
    if (*at == OP_get_loc0_loc1) return script->vardefs[script->arg_count + 1].var_name;
    if (short_opcode_info(*at).n_pop) return JS_ATOM_NULL;
    switch (short_opcode_info(*at).fmt) {
    case OP_FMT_none_loc:
    case OP_FMT_loc8:
    case OP_FMT_loc: return script->vardefs[script->arg_count + variable_index(at, OP_get_loc0)].var_name;
    case OP_FMT_none_arg:
    case OP_FMT_arg: return script->vardefs[variable_index(at, OP_get_arg0)].var_name;
    case OP_FMT_none_var_ref:
    case OP_FMT_var_ref: return script->closure_var[variable_index(at, OP_get_var_ref0)].var_name;
    default: return JS_ATOM_NULL;
    }
}

static void put_name(Naming *naming, const char *format, JSAtom name) {
    char buffer[ATOM_GET_STR_BUF_SIZE];
    dbuf_printf(&naming->text, format, JS_AtomGetStr(naming->ctx, buffer, sizeof buffer, name));
}

static bool is_call(int opcode) {
    return (opcode >= OP_call && opcode <= OP_tail_call_method) || (opcode >= OP_call0 && opcode <= OP_call3);
}

static void put_expression(Naming *naming, int position, int levels_left) {
    const uint8_t *code = naming->script->byte_code_buf, *at = code + position;
    int opcode = position == UNKNOWN || !levels_left ? OP_invalid : *at;
    JSAtom variable = opcode == OP_invalid ? JS_ATOM_NULL : variable_name(naming->script, at);
    bool reads_field = opcode == OP_get_field || opcode == OP_get_field2,
         reads_element = opcode == OP_get_array_el || opcode == OP_get_array_el2;
    if (reads_field || reads_element || opcode == OP_get_length || is_call(opcode))
        put_expression(naming, naming->steps[position].base, levels_left - 1);
    int key = reads_element ? naming->steps[position].key : UNKNOWN;
    if (variable) put_name(naming, "%s", variable);
    else if (reads_field) put_name(naming, ".%s", get_u32(at + 1));
    else if (key != UNKNOWN && code[key] == OP_push_atom_value) put_name(naming, ".%s", get_u32(code + key + 1));
    else if (reads_element)
        dbuf_putc(&naming->text, '['), put_expression(naming, key, levels_left - 1), dbuf_putc(&naming->text, ']');
    else if (opcode == OP_get_length) dbuf_putstr(&naming->text, ".length");
    else if (is_call(opcode)) dbuf_putstr(&naming->text, "(...)");
    else if (opcode == OP_push_atom_value) put_name(naming, "\"%s\"", get_u32(at + 1));
    else if (opcode >= OP_push_minus1 && opcode <= OP_push_7) dbuf_printf(&naming->text, "%d", opcode - OP_push_0);
    else dbuf_putstr(&naming->text, "(intermediate value)");
}

static int jump_distance(const uint8_t *at) {
    int format = short_opcode_info(*at).fmt;
    return 1 + (format == OP_FMT_label8    ? get_i8(at + 1)
                : format == OP_FMT_label16 ? get_i16(at + 1)
                : format == OP_FMT_label   ? get_i32(at + 1)
                                           : -1);
}

// Fills in the steps, and gives the position of the one that ends at `failed_end`.
static int follow_stack(Naming *naming, int failed_end) {
    const uint8_t *code = naming->script->byte_code_buf;
    int capacity = naming->script->stack_size + 16, *stack = js_malloc(naming->ctx, capacity * sizeof *stack),
        depth = 1;
    int end = naming->script->byte_code_len, failed = 0;
    stack[0] = UNKNOWN;
    for (int position = 0; position < end; position += short_opcode_info(code[position]).size) {
        const uint8_t *at = code + position;
        const JSOpCode *info = &short_opcode_info(*at);
        Step *step = &naming->steps[position];
        if (step->is_jump_target) stack[(depth = step->depth) - 1] = step->top;
        int arguments = info->fmt == OP_FMT_npopx                                  ? *at - OP_call0
                        : info->fmt == OP_FMT_npop || info->fmt == OP_FMT_npop_u16 ? get_u16(at + 1)
                                                                                   : 0;
        int top = stack[depth - 1], callee = stack[max_int(0, depth - 1 - arguments)],
            below = stack[max_int(0, depth - 2)];
        step->key = top;
        step->base = *at == OP_get_array_el || *at == OP_get_array_el2 ? below : callee;
        if (position < failed_end) failed = position;

        depth = max_int(1, depth - info->n_pop - arguments);
        // A test leaves its operand as it was, as in `a?.b`.
        for (int i = 0; i < info->n_push && depth < capacity; i++) stack[depth++] = *at == OP_dup ? top : position;
        int target = position + jump_distance(at);
        // A destructuring comes before its value, which jumps back to it.
        if (target == failed && position > failed && !info->n_pop &&
            (code[failed] == OP_to_object || code[failed] == OP_for_of_start))
            naming->steps[failed].base = top;
        if (target > position && target < end && !naming->steps[target].is_jump_target)
            naming->steps[target] = (Step){.depth = depth, .top = stack[depth - 1], .is_jump_target = true};
    }
    js_free(naming->ctx, stack);
    return failed;
}

// Gives [the failed instruction's operand, the key that a destructuring reads next, whether it is `new`].
// Undefined if a native function failed.
static JSValue failed_operand(JSContext *ctx, JSStackFrame *frame) {
    JSFunctionBytecode *script = frame ? JS_GetFunctionBytecode(frame->cur_func) : NULL;
    if (!script || !frame->cur_pc) return JS_UNDEFINED;
    int end = frame->cur_pc - script->byte_code_buf;
    Naming naming = {ctx, script, js_calloc(ctx, script->byte_code_len, sizeof(Step))};
    js_dbuf_init(ctx, &naming.text);
    int position = follow_stack(&naming, end), opcode = script->byte_code_buf[position];
    put_expression(&naming, naming.steps[position].base, 32);

    const uint8_t *next = frame->cur_pc + (*frame->cur_pc == OP_dup);
    bool destructures = opcode == OP_to_object && (*next == OP_get_field || *next == OP_get_field2);
    JSValue parts[] = {JS_NewStringLen(ctx, (char *)naming.text.buf, naming.text.size),
                       destructures ? JS_AtomToString(ctx, get_u32(next + 1)) : JS_UNDEFINED,
                       js_bool(opcode == OP_call_constructor)};
    dbuf_free(&naming.text);
    js_free(ctx, naming.steps);
    return JS_NewArrayFrom(ctx, countof(parts), parts);
}
