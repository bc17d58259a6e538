// The entry point of the platform's native functions, and those that belong to no larger part.
#include "platform.h"

#include <wasi/api.h>

static JSValue fill_random(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    size_t size;
    uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
    if (!bytes) return JS_EXCEPTION;
    if (__wasi_random_get(bytes, size)) return JS_ThrowInternalError(ctx, "the system gave no random bytes");
    return JS_DupValue(ctx, argv[0]);
}

// The engine's own class of a value ("Map", "Date", "Proxy"...), which no prototype or tag can disguise.
static JSValue class_name(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    if (!JS_IsObject(argv[0])) return JS_UNDEFINED;
    if (JS_IsProxy(argv[0])) return JS_NewString(ctx, "Proxy");
    JSAtom name = JS_GetClassName(JS_GetRuntime(ctx), JS_GetClassID(argv[0]));
    JSValue text = JS_AtomToString(ctx, name);
    JS_FreeAtom(ctx, name);
    return text;
}

// QuickJS trusts bytecode, so this is only ever given what the host compiled on a fresh instance.
static JSValue run_bytecode(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    size_t size;
    const uint8_t *bytecode = JS_GetUint8Array(ctx, &size, argv[0]);
    if (!bytecode) return JS_EXCEPTION;
    JSValue script = JS_ReadObject(ctx, bytecode, size, JS_READ_OBJ_BYTECODE);
    return JS_IsException(script) ? script : JS_EvalFunction(ctx, script);
}

static const JSCFunctionListEntry functions[] = {
    JS_CFUNC_DEF("fillRandom", 1, fill_random),
    JS_CFUNC_DEF("className", 1, class_name),
    JS_CFUNC_DEF("runBytecode", 1, run_bytecode),
};

void platform_install(JSContext *ctx, JSValueConst native) {
    JS_SetPropertyFunctionList(ctx, native, functions, PLATFORM_COUNT(functions));
    platform_install_encodings(ctx, native);
    platform_install_collation(ctx, native);
    platform_install_dates(ctx, native);
    platform_install_hashes(ctx, native);
}
