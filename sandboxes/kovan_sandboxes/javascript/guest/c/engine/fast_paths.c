// Fast paths for ordinary objects, arrays and calls. One that gives false or NULL leaves the work to QuickJS.

// A cache of which shape an added property leads to. QuickJS frees a shape that no object has, so without it each
// object literal would make its intermediate shapes again.
#define TRANSITIONS 1024
#define LONGEST_TRANSITION 48

static struct {
    JSShape *from, *to;
} transitions[TRANSITIONS];

static inline int transition_index(JSShape *from, JSAtom name) {
    return ((uintptr_t)from + name * 0x9e37u) * 0x9e3779b1u >> 22;
}

static inline JSProperty *follow_transition(JSContext *ctx, JSObject *object, JSAtom name, int flags) {
    JSShape *from = object->shape;
    int index = transition_index(from, name);
    if (transitions[index].from != from) return NULL;
    JSShape *to = transitions[index].to;
    JSShapeProperty *added = &get_shape_prop(to)[from->prop_count];
    if (added->atom != name || added->flags != flags) return NULL;
    if (to->prop_size != from->prop_size)
        object->prop = js_realloc(ctx, object->prop, to->prop_size * sizeof(JSProperty));
    object->shape = js_dup_shape(to);
    JS_REF_COUNT(from)--;
    return &object->prop[from->prop_count];
}

static no_inline JSProperty *record_transition(JSContext *ctx, JSObject *object, JSAtom name, int flags) {
    JSShape *from = object->shape;
    // A shape that nothing else has is a dictionary in the making, which QuickJS extends in place.
    if (object->is_prototype || !from->is_hashed || from->prop_count >= LONGEST_TRANSITION ||
        __JS_AtomIsTaggedInt(name))
        return add_property_slowly(ctx, object, name, flags);
    js_dup_shape(from);
    JSProperty *property = add_property_slowly(ctx, object, name, flags);
    int index = transition_index(from, name);
    js_free_shape_null(ctx->rt, transitions[index].from);
    js_free_shape_null(ctx->rt, transitions[index].to);
    transitions[index].from = from;
    transitions[index].to = js_dup_shape(object->shape);
    return property;
}

static void forget_transitions(JSRuntime *rt) {
    for (int index = 0; index < TRANSITIONS; index++) {
        js_free_shape_null(rt, transitions[index].from);
        js_free_shape_null(rt, transitions[index].to);
    }
    memset(transitions, 0, sizeof transitions);
}

static JSProperty *add_property(JSContext *ctx, JSObject *object, JSAtom name, int flags) {
    JSProperty *property = follow_transition(ctx, object, name, flags);
    return property ? property : record_transition(ctx, object, name, flags);
}

// Takes over `value` unless it declines.
static inline bool define_new_value(JSContext *ctx, JSValueConst target, JSAtom name, JSValue value, int flags) {
    JSObject *object = JS_VALUE_GET_OBJ(target);
    if (!JS_IsObject(target) || !object->extensible) return false;
    if (object->class_id == JS_CLASS_ARRAY)
        return (flags & JS_PROP_C_W_E) == JS_PROP_C_W_E && object->fast_array && !object->is_prototype &&
               name == __JS_AtomFromUInt32(object->u.array.count) &&
               get_shape_prop(object->shape)->flags & JS_PROP_WRITABLE &&
               add_fast_array_element(ctx, object, value, flags) > 0;
    JSProperty *property = object->is_exotic ? NULL : follow_transition(ctx, object, name, flags & JS_PROP_C_W_E);
    if (property) property->u.value = value;
    return property;
}

// `{...source}`
static bool copy_whole_record(JSContext *ctx, JSValueConst target, JSValueConst source) {
    if (!JS_IsObject(target) || !JS_IsObject(source)) return false;
    JSObject *copy = JS_VALUE_GET_OBJ(target), *original = JS_VALUE_GET_OBJ(source);
    if (copy->class_id != JS_CLASS_OBJECT || !copy->extensible || copy->is_prototype || copy->shape->prop_count ||
        copy->shape->proto != original->shape->proto || !is_plain_record(ctx->rt, original))
        return false;
    JSShape *shape = original->shape;
    copy->prop = js_realloc(ctx, copy->prop, shape->prop_size * sizeof(JSProperty));
    for (int i = 0; i < shape->prop_count; i++) copy->prop[i].u.value = js_dup(original->prop[i].u.value);
    js_free_shape(ctx->rt, copy->shape);
    copy->shape = js_dup_shape(shape);
    return true;
}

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

// The interpreter's own entry saves many registers, which a call to C need not pay for.
static JSValue call_function(JSContext *ctx, JSValueConst function, JSValueConst this_value, JSValueConst new_target,
                             int argc, JSValueConst *argv, int flags) {
    JSObject *object = JS_VALUE_GET_OBJ(function);
    if (!JS_IsObject(function) || object->class_id != JS_CLASS_C_FUNCTION)
        return JS_CallInternal(ctx, function, this_value, new_target, argc, argv, flags);
    double number;
    if (object->u.cfunc.cproto == JS_CFUNC_f_f && argc && js_arith_to_float64(argv[0], &number))
        return js_number(object->u.cfunc.c_function.f_f(number));
    return js_call_c_function(ctx, function, this_value, argc, argv, flags);
}
