// Short cuts for arrays without holes. QuickJS moves elements one by one, and its `splice` turns an array into a table.

static bool is_plain_array(JSContext *ctx, JSValueConst value) {
    JSObject *array = JS_VALUE_GET_OBJ(value);
    return JS_IsObject(value) && array->shape == ctx->array_shape && array->class_id == JS_CLASS_ARRAY &&
           array->fast_array && array->extensible && ctx->std_array_prototype &&
           array->prop[0].u.value == js_int32(array->u.array.count);
}

// Puts copies of `added` in place of `removed` elements, which the caller has taken over or freed.
static void replace_elements(JSContext *ctx, JSValueConst target, size_t start, size_t removed, JSValueConst *added,
                             size_t count) {
    JSObject *array = JS_VALUE_GET_OBJ(target);
    size_t after = array->u.array.count - start - removed, length = start + count + after;
    if (length > array->u.array.u1.size) expand_fast_array(ctx, array, length);
    JSValue *place = array->u.array.u.values + start;
    if (after && count != removed) memmove(place + count, place + removed, after * sizeof *place);
    for (size_t i = 0; i < count; i++) place[i] = js_dup(added[i]);
    array->prop[0].u.value = js_int32(array->u.array.count = length);
}

// Gives `undefined` to decline.
static JSValue splice_directly(JSContext *ctx, JSValueConst target, int argc, JSValueConst *argv) {
    if (argc < 2 || !is_plain_array(ctx, target) || !JS_VALUE_IS_BOTH_INT(argv[0], argv[1])) return JS_UNDEFINED;
    JSObject *array = JS_VALUE_GET_OBJ(target);
    int length = array->u.array.count, start = JS_VALUE_GET_INT(argv[0]);
    start = start < 0 ? max_int(0, length + start) : min_int(start, length);
    int count = max_int(0, min_int(JS_VALUE_GET_INT(argv[1]), length - start));
    JSValue removed = JS_NewArrayFrom(ctx, count, array->u.array.u.values + start);
    replace_elements(ctx, target, start, count, argv + 2, argc - 2);
    return removed;
}

static bool unshift_directly(JSContext *ctx, JSValueConst target, int argc, JSValueConst *argv) {
    return is_plain_array(ctx, target) && (replace_elements(ctx, target, 0, 0, argv, argc), true);
}

// Appends all of `source` to `target`, if that is `length` long.
static bool append_directly(JSContext *ctx, JSValueConst target, int64_t length, JSValueConst source) {
    JSObject *from = JS_VALUE_GET_OBJ(source);
    if (!is_plain_array(ctx, target) || !is_plain_array(ctx, source) || target == source ||
        JS_VALUE_GET_OBJ(target)->u.array.count != length)
        return false;
    replace_elements(ctx, target, length, 0, from->u.array.u.values, from->u.array.count);
    return true;
}
