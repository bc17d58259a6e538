// A deep copy of decoded JSON that is made only as far as it is read. It consists of ordinary objects, whose inner
// objects are properties that QuickJS initialises on first use. The original must stay, unchanged, for the task.
#define LONGEST_COPIED_LIST 2000
#define COPY_ON_FIRST_USE JS_AUTOINIT_ID_MODULE_NS // QuickJS uses it only on a module's namespace

static JSValue view_of_long_list = JS_UNDEFINED;

static JSValue copy_lazily(JSContext *ctx, JSValueConst value) {
    if (!JS_IsObject(value)) return js_dup(value);
    JSObject *original = JS_VALUE_GET_OBJ(value);
    if (original->class_id == JS_CLASS_ARRAY) {
        if (original->u.array.count > LONGEST_COPIED_LIST || js_check_stack_overflow(ctx->rt, 0))
            return JS_Call(ctx, view_of_long_list, JS_UNDEFINED, 1, &value);
        JSValue list = js_allocate_fast_array(ctx, original->u.array.count);
        for (uint32_t i = 0; i < original->u.array.count; i++) {
            JSValue element = copy_lazily(ctx, original->u.array.u.values[i]);
            if (JS_IsException(element)) return JS_FreeValue(ctx, list), element;
            JS_VALUE_GET_OBJ(list)->u.array.u.values[i] = element;
        }
        return list;
    }
    JSValue copy = JS_NewObject(ctx);
    for (int i = 0; i < original->shape->prop_count; i++) {
        JSAtom name = get_shape_prop(original->shape)[i].atom;
        JSValue member = original->prop[i].u.value;
        JSProperty *property = add_property(ctx, JS_VALUE_GET_OBJ(copy), name,
                                            JS_PROP_C_W_E | (JS_IsObject(member) ? JS_PROP_AUTOINIT : 0));
        if (JS_IsObject(member)) {
            property->u.init.realm_and_id = (uintptr_t)JS_DupContext(ctx) | COPY_ON_FIRST_USE;
            property->u.init.opaque = JS_VALUE_GET_OBJ(member);
        } else {
            property->u.value = js_dup(member);
        }
    }
    return copy;
}

// lazyCopy(value, viewOfLongList)
static NATIVE(lazy_copy) {
    set_value(ctx, &view_of_long_list, js_dup(argv[1]));
    return copy_lazily(ctx, argv[0]);
}
