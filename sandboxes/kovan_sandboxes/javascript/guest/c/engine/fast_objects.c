// Short cuts for building and walking ordinary objects and arrays. Each gives false, or NULL, to decline.

// Which shape an added property leads to. Holding both keeps the steps of an object literal from being made again.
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

// `copy` has no properties yet.
static void take_shape_and_values(JSContext *ctx, JSObject *copy, JSObject *original) {
    JSShape *shape = original->shape;
    copy->prop = js_realloc(ctx, copy->prop, shape->prop_size * sizeof(JSProperty));
    for (int i = 0; i < shape->prop_count; i++) copy->prop[i].u.value = js_dup(original->prop[i].u.value);
    js_free_shape(ctx->rt, copy->shape);
    copy->shape = js_dup_shape(shape);
}

// `{...source}`
static bool copy_whole_record(JSContext *ctx, JSValueConst target, JSValueConst source) {
    if (!JS_IsObject(target) || !JS_IsObject(source)) return false;
    JSObject *copy = JS_VALUE_GET_OBJ(target), *original = JS_VALUE_GET_OBJ(source);
    if (copy->class_id != JS_CLASS_OBJECT || !copy->extensible || copy->is_prototype || copy->shape->prop_count ||
        copy->shape->proto != original->shape->proto || !is_plain_record(ctx->rt, original))
        return false;
    take_shape_and_values(ctx, copy, original);
    return true;
}

// `Object.keys`, `values` or `entries` of a plain record.
static JSValue list_record(JSContext *ctx, JSValueConst value, int kind) {
    JSObject *record = JS_VALUE_GET_OBJ(value);
    JSValue list = js_allocate_fast_array(ctx, record->shape->prop_count);
    for (int i = 0; i < record->shape->prop_count; i++) {
        JSValue pair[] = {JS_MKPTR(JS_TAG_STRING, ctx->rt->atom_array[get_shape_prop(record->shape)[i].atom]),
                          record->prop[i].u.value};
        JS_VALUE_GET_OBJ(list)->u.array.u.values[i] = kind == JS_ITERATOR_KIND_KEY_AND_VALUE
                                                          ? js_create_array(ctx, 2, pair)
                                                          : js_dup(pair[kind == JS_ITERATOR_KIND_VALUE]);
    }
    return list;
}

// No number, not even `NaN` or `Infinity`, is spelt with a small letter first.
static inline bool may_be_numeric(JSRuntime *rt, JSAtom name) {
    if (__JS_AtomIsTaggedInt(name)) return true;
    JSString *text = rt->atom_array[name];
    return !text->len || string_get(text, 0) < 'a';
}

// One step of `for...of` over an array. `iterator[1]` is its `next` method.
static inline bool next_element(JSValue *iterator, JSValue *element) {
    if (!JS_IsObject(iterator[0]) || !JS_IsObject(iterator[1])) return false;
    JSObject *object = JS_VALUE_GET_OBJ(iterator[0]), *next = JS_VALUE_GET_OBJ(iterator[1]);
    if (object->class_id != JS_CLASS_ARRAY_ITERATOR || next->class_id != JS_CLASS_C_FUNCTION ||
        next->u.cfunc.c_function.iterator_next != js_array_iterator_next)
        return false;
    JSArrayIteratorData *state = object->u.array_iterator_data;
    JSObject *array = JS_VALUE_GET_OBJ(state->obj);
    if (state->kind != JS_ITERATOR_KIND_VALUE || !JS_IsObject(state->obj) || array->class_id != JS_CLASS_ARRAY ||
        state->idx >= array->u.array.count)
        return false;
    *element = js_dup(array->u.array.u.values[state->idx++]);
    return true;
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
