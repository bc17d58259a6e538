// What `js/platform/modules/preload.js` needs to tell whether loading a package touched anything but the package.

static bool starts_with_two_underscores(JSRuntime *rt, JSAtom name) {
    if (__JS_AtomIsTaggedInt(name)) return false;
    JSString *text = rt->atom_array[name];
    return text->len > 2 && string_get(text, 0) == '_' && string_get(text, 1) == '_';
}

// fingerprint(objects): a number that changes when one of them gains, loses or changes a property. It leaves out the
// globals whose names begin with `__`, in which packages keep state of their own.
static NATIVE(fingerprint) {
    JSObject *list = JS_VALUE_GET_OBJ(argv[0]);
    uint64_t hash = 0;
    for (uint32_t i = 0; i < list->u.array.count; i++) {
        JSObject *object = JS_VALUE_GET_OBJ(list->u.array.u.values[i]);
        bool is_global_object = object == JS_VALUE_GET_OBJ(ctx->global_obj);
        JSShapeProperty *fields = get_shape_prop(object->shape);
        for (int field = 0; field < object->shape->prop_count; field++) {
            JSAtom name = fields[field].atom;
            if (name == JS_ATOM_NULL || (is_global_object && starts_with_two_underscores(ctx->rt, name))) continue;
            hash = (hash ^ object->prop[field].u.value) * 0x9e3779b97f4a7c15 + name + fields[field].flags;
            hash ^= hash >> 32;
        }
    }
    return js_number(hash >> 11);
}

// progress(): a number that changes with each use of `Math.random`, and each promise job that is queued.
static NATIVE(progress) {
    uint64_t count = ctx->random_state >> 12;
    struct list_head *link;
    list_for_each(link, &ctx->rt->job_list) count++;
    return js_number(count);
}
