// ES modules. QuickJS's own loader knows a module by its name alone, and cannot mix it with CommonJS. So here each import
// first points at a placeholder, and `js/platform/modules` says which module it means. A handle is a module's address.
// Upstream: JSModuleDef@545a49 JS_ReadModule@09fd72 js_dynamic_import_job@32e7fb
static JSModuleDef *placeholder;
static JSValue import_hook = JS_UNDEFINED;

static int has_no_code(JSContext *ctx, JSModuleDef *module) { return 0; }

static char *as_written(JSContext *ctx, const char *importer, const char *name, void *opaque) {
    return js_strdup(ctx, "");
}

static JSModuleDef *load_placeholder(JSContext *ctx, const char *name, void *opaque) { return placeholder; }

// `promise` is an object with the functions `resolve` and `reject`.
static void import_dynamically(JSContext *ctx, const char *importer, const char *name, JSValue promise,
                               JSValueConst attributes, void *opaque) {
    JSValue arguments[] = {JS_NewString(ctx, name), JS_NewString(ctx, importer), promise};
    JS_FreeValue(ctx, JS_Call(ctx, import_hook, JS_UNDEFINED, countof(arguments), vc(arguments)));
    for (size_t i = 0; i < countof(arguments); i++) JS_FreeValue(ctx, arguments[i]);
}

// setImportHook((name, importer, { resolve, reject }) => ...)
static NATIVE(set_import_hook) {
    import_hook = js_dup(argv[0]);
    placeholder = JS_NewCModule(ctx, "", has_no_code);
    JS_SetModuleLoaderFunc(ctx->rt, as_written, load_placeholder, NULL);
    JS_SetDynamicImportFunc(ctx->rt, import_dynamically, NULL);
    return JS_UNDEFINED;
}

static JSValue handle_of(JSModuleDef *module) { return js_int32((intptr_t)module); }
static JSModuleDef *module_of(JSValueConst handle) { return (JSModuleDef *)JS_VALUE_GET_INT(handle); }

static void note_name(JSContext *ctx, JSValueConst imports, int index, JSAtom name) {
    append(ctx, JS_VALUE_GET_OBJ(imports)->u.array.u.values[index], JS_AtomToString(ctx, name));
}

// Gives `{ handle, meta, imports }`. Each import is its specifier, then the names that it takes, where `*` is all.
static JSValue describe_module(JSContext *ctx, JSModuleDef *module) {
    JSValue described = JS_NewObjectProto(ctx, JS_NULL), imports = JS_NewArray(ctx);
    for (int i = 0; i < module->req_module_entries_count; i++) {
        append(ctx, imports, JS_NewArray(ctx));
        note_name(ctx, imports, i, module->req_module_entries[i].module_name);
    }
    for (int i = 0; i < module->import_entries_count; i++)
        note_name(ctx, imports, module->import_entries[i].req_module_idx, module->import_entries[i].import_name);
    for (int i = 0; i < module->star_export_entries_count; i++)
        note_name(ctx, imports, module->star_export_entries[i].req_module_idx, JS_ATOM__star_);
    for (int i = 0; i < module->export_entries_count; i++) {
        JSExportEntry *export = &module->export_entries[i];
        if (export->export_type == JS_EXPORT_TYPE_INDIRECT)
            note_name(ctx, imports, export->u.req_module_idx, export->local_name);
    }
    JS_SetPropertyStr(ctx, described, "handle", handle_of(module));
    JS_SetPropertyStr(ctx, described, "meta", JS_GetImportMeta(ctx, module));
    JS_SetPropertyStr(ctx, described, "imports", imports);
    return described;
}

// readBytecode(bytes): a script's value, or a description of a module that has not run yet.
// QuickJS trusts bytecode, so this is only ever given what the host compiled on a fresh instance.
static NATIVE(read_bytecode) {
    size_t size;
    const uint8_t *bytecode = JS_GetUint8Array(ctx, &size, argv[0]);
    if (!bytecode) return JS_EXCEPTION;
    JSValue code = JS_ReadObject(ctx, bytecode, size, JS_READ_OBJ_BYTECODE);
    if (JS_VALUE_GET_TAG(code) == JS_TAG_MODULE) return describe_module(ctx, JS_VALUE_GET_PTR(code));
    return JS_IsException(code) ? code : JS_EvalFunction(ctx, code);
}

// moduleFrom(name, exports): the handle of a module that exports the properties of this object, which has no getters.
static NATIVE(module_from) {
    JSPropertyEnum *names;
    uint32_t count;
    if (JS_GetOwnPropertyNames(ctx, &names, &count, argv[1], JS_GPN_STRING_MASK)) return JS_EXCEPTION;
    JSModuleDef *module = js_new_module_def(ctx, JS_ValueToAtom(ctx, argv[0]));
    module->init_func = has_no_code;
    for (uint32_t i = 0; i < count; i++)
        add_export_entry2(ctx, NULL, module, JS_ATOM_NULL, names[i].atom, JS_EXPORT_TYPE_LOCAL);
    js_create_module_function(ctx, module);
    for (uint32_t i = 0; i < count; i++)
        set_value(ctx, module->export_entries[i].u.local.var_ref->pvalue, JS_GetProperty(ctx, argv[1], names[i].atom));
    JS_FreePropertyEnum(ctx, names, count);
    return handle_of(module);
}

// linkModule(importer, index of the import, imported)
static NATIVE(link_module) {
    module_of(argv[0])->req_module_entries[JS_VALUE_GET_INT(argv[1])].module = module_of(argv[2]);
    return JS_UNDEFINED;
}

// runModule(handle): the promise of its end. All that it imports must have been linked.
static NATIVE(run_module) { return JS_EvalFunction(ctx, JS_NewModuleValue(ctx, module_of(argv[0]))); }

static NATIVE(namespace_of) { return JS_GetModuleNamespace(ctx, module_of(argv[0])); }
