// Readies the runtime to be copied. Each page of the snapshot that a task writes to costs it a fault and a copy.
#define IMMORTAL (1 << 29)
#define FIRST_COLLECTION (32 << 20)

static struct list_head frozen_objects;

// QuickJS makes each built-in function on first use, which every task would repeat.
static void make_built_ins(JSContext *ctx, JSObject *object) {
    for (int i = 0; i < object->shape->prop_count; i++) {
        JSShapeProperty *field = &get_shape_prop(object->shape)[i];
        if (field->atom != JS_ATOM_NULL && (field->flags & JS_PROP_TMASK) == JS_PROP_AUTOINIT &&
            js_autoinit_get_id(&object->prop[i]) == JS_AUTOINIT_ID_PROP)
            JS_AutoInitProperty(ctx, object, field->atom, &object->prop[i], field);
    }
}

void engine_freeze(JSContext *ctx) {
    JSRuntime *rt = ctx->rt;
    struct list_head *link, *next;
    forget_transitions(rt);
    JS_RunGC(rt);
    JS_SetGCThreshold(rt, SIZE_MAX);
    list_for_each(link, &rt->gc_obj_list) {
        JSGCObjectHeader *header = list_entry(link, JSGCObjectHeader, link);
        if (JS_GC_TYPE(header) == JS_GC_OBJ_TYPE_JS_OBJECT) make_built_ins(ctx, (JSObject *)header);
    }

    // The collector walks only its list, and never adopts an object whose count stays above zero.
    // A shape outside the hash table has one owner, which changes it in place.
    init_list_head(&frozen_objects);
    list_for_each_safe(link, next, &rt->gc_obj_list) {
        JSGCObjectHeader *header = list_entry(link, JSGCObjectHeader, link);
        if (JS_GC_TYPE(header) != JS_GC_OBJ_TYPE_SHAPE || ((JSShape *)header)->is_hashed)
            JS_REF_COUNT(header) += IMMORTAL;
        list_del(link);
        list_add_tail(link, &frozen_objects);
    }
    forget_free_blocks();
}

void engine_thaw(JSContext *ctx, uint64_t seed, size_t memory_limit) {
    ctx->random_state = seed | 1;
    size_t allowance = memory_limit / 4 < FIRST_COLLECTION ? memory_limit / 4 : FIRST_COLLECTION;
    JS_SetGCThreshold(ctx->rt, ctx->rt->malloc_state.malloc_size + allowance);
}
