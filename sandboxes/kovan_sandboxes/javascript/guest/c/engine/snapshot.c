// Readies the runtime to be copied. Each page of the snapshot that a task writes to costs it a fault and a copy.
// Upstream: gc_decref@cac6b5 gc_scan@68c7da gc_free_cycles@5b8cbd __JS_NewAtom@a86f3e JS_FreeAtomStruct@8ae6d6
#define IMMORTAL (1 << 29)
#define SPARE_ENTRIES 500
#define LEAST_GROWTH (32 << 20)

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

// Names in the snapshot are no longer counted, as QuickJS's own are not. New ones take numbers above them.
static void freeze_atoms(JSRuntime *rt) {
    int count = rt->atom_size;
    while (atom_is_free(rt->atom_array[count - 1])) count--;
    for (int atom = 0; atom < count; atom++)
        if (!atom_is_free(rt->atom_array[atom])) JS_REF_COUNT(rt->atom_array[atom]) += IMMORTAL;
    rt->atom_free_index = 0;
    for (int atom = rt->atom_size - 1; atom >= count; atom--) {
        rt->atom_array[atom] = atom_set_free(rt->atom_free_index);
        rt->atom_free_index = atom;
    }
    frozen_atom_count = count - JS_ATOM_END;
}

// Gives the tables of names and shapes room, so that no small task has to rebuild one.
static void make_room(JSContext *ctx) {
    JSRuntime *rt = ctx->rt;
    JSValue symbols = JS_NewArray(ctx);
    for (int i = 0; i < SPARE_ENTRIES; i++) append(ctx, symbols, JS_NewSymbol(ctx, "", false));
    JS_FreeValue(ctx, symbols);
    if (rt->atom_count + SPARE_ENTRIES >= rt->atom_count_resize) JS_ResizeAtomHash(rt, rt->atom_hash_size * 2);
    if (2 * (rt->shape_hash_count + SPARE_ENTRIES) > rt->shape_hash_size)
        resize_shape_hash(rt, rt->shape_hash_bits + 1);
}

void engine_freeze(JSContext *ctx) {
    JSRuntime *rt = ctx->rt;
    struct list_head *link, *next;
    forget_transitions(rt);
    forget_patterns(rt);
    JS_RunGC(rt);
    JS_SetGCThreshold(rt, SIZE_MAX);
    list_for_each(link, &rt->gc_obj_list) {
        JSGCObjectHeader *header = list_entry(link, JSGCObjectHeader, link);
        if (JS_GC_TYPE(header) == JS_GC_OBJ_TYPE_JS_OBJECT) make_built_ins(ctx, (JSObject *)header);
    }

    make_room(ctx);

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
    freeze_atoms(rt);
    forget_free_blocks();
}

static size_t frozen_size, task_limit;

// Cycles are collected when the task's heap has grown by half, but never so late that it reaches the limit first.
static size_t next_collection(JSRuntime *rt) {
    size_t size = rt->malloc_state.malloc_size, used = size > frozen_size ? size - frozen_size : 0;
    size_t wanted = used / 2 > LEAST_GROWTH ? used / 2 : LEAST_GROWTH;
    size_t affordable = (task_limit > used ? task_limit - used : 0) / 4 + task_limit / 64;
    return size + (wanted < affordable || !task_limit ? wanted : affordable);
}

void engine_thaw(JSContext *ctx, uint64_t seed, size_t memory_limit) {
    ctx->random_state = seed | 1;
    frozen_size = ctx->rt->malloc_state.malloc_size;
    task_limit = memory_limit;
    JS_SetGCThreshold(ctx->rt, next_collection(ctx->rt));
}
