// The guest's entry points. `initialize` runs when the guest is built. Any other instance calls one of the rest, once.
#include <stdlib.h>
#include <wasi/api.h>

#include "guest.h"

// QuickJS must be the first to notice deep recursion, because only its error can be caught. It measures the linker's
// stack, which is larger than this, while the same calls take up to four times as much of the thread's.
#define STACK_LIMIT (7 << 19)
#define NATIVE_PER_LINKED 5

static JSContext *context;
static JSValue entry, preload_entry, rejection_hook;
static size_t stack_limit = STACK_LIMIT;

static NATIVE(call_host) { return host_call(ctx, argv[0]); }

static NATIVE(set_entry) {
    entry = JS_DupValue(ctx, argv[0]);
    return JS_UNDEFINED;
}

static NATIVE(set_preload_entry) {
    preload_entry = JS_DupValue(ctx, argv[0]);
    return JS_UNDEFINED;
}

static NATIVE(run_jobs) {
    JSContext *job_context;
    int state;
    while ((state = JS_ExecutePendingJob(JS_GetRuntime(ctx), &job_context)) > 0) {
    }
    return state < 0 ? JS_EXCEPTION : JS_UNDEFINED;
}

static void tell_of_rejection(JSContext *ctx, JSValueConst promise, JSValueConst reason, bool is_handled, void *opaque) {
    JSValueConst arguments[] = {promise, reason, JS_NewBool(ctx, is_handled)};
    // The call must work even when the promise was rejected because the stack is full.
    JS_SetMaxStackSize(JS_GetRuntime(ctx), 0);
    JS_FreeValue(ctx, JS_Call(ctx, rejection_hook, JS_UNDEFINED, COUNT(arguments), arguments));
    JS_SetMaxStackSize(JS_GetRuntime(ctx), stack_limit);
}

// trackRejections((promise, reason, isHandled) => ...): called when a promise is rejected while it has no handler, and
// again if it gets one. The hook must run none of the user's code.
static NATIVE(track_rejections) {
    rejection_hook = JS_DupValue(ctx, argv[0]);
    JS_SetHostPromiseRejectionTracker(JS_GetRuntime(ctx), tell_of_rejection, NULL);
    return JS_UNDEFINED;
}

static NATIVE(peak_memory) { return JS_NewUint32(ctx, heap_peak()); }

static NATIVE(is_pending) { return JS_NewBool(ctx, JS_PromiseState(ctx, argv[0]) == JS_PROMISE_PENDING); }

// outcome(promise): its value, or its reason thrown.
static NATIVE(outcome) {
    JSValue result = JS_PromiseResult(ctx, argv[0]);
    return JS_PromiseState(ctx, argv[0]) == JS_PROMISE_REJECTED ? JS_Throw(ctx, result) : result;
}

static JSValue evaluate_script(JSContext *ctx, const char *source, size_t length, JSValueConst filename, int flags) {
    const char *name = JS_ToCString(ctx, filename);
    JSValue result = JS_Eval(ctx, source, length, name, flags);
    JS_FreeCString(ctx, name);
    return result;
}

// evaluate(source, filename, onlyParses)
static NATIVE(evaluate) {
    size_t length;
    const char *source = JS_ToCStringLen(ctx, &length, argv[0]);
    if (!source) return JS_EXCEPTION;
    bool only_parses = JS_ToBool(ctx, argv[2]);
    JSValue result = evaluate_script(ctx, source, length, argv[1], only_parses ? JS_EVAL_FLAG_COMPILE_ONLY : 0);
    JS_FreeCString(ctx, source);
    return only_parses && !JS_IsException(result) ? (JS_FreeValue(ctx, result), JS_UNDEFINED) : result;
}

static NATIVE(fill_random) {
    size_t size;
    uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
    if (!bytes) return JS_EXCEPTION;
    if (__wasi_random_get(bytes, size)) return JS_ThrowInternalError(ctx, "the system gave no random bytes");
    return JS_DupValue(ctx, argv[0]);
}

// The engine's own class of a value ("Map", "Date", "Proxy"...), which no prototype or tag can disguise.
static NATIVE(class_name) {
    if (!JS_IsObject(argv[0])) return JS_UNDEFINED;
    if (JS_IsProxy(argv[0])) return JS_NewString(ctx, "Proxy");
    JSAtom name = JS_GetClassName(JS_GetRuntime(ctx), JS_GetClassID(argv[0]));
    JSValue text = JS_AtomToString(ctx, name);
    JS_FreeAtom(ctx, name);
    return text;
}

static const JSCFunctionListEntry natives[] = {
    JS_CFUNC_DEF("callHost", 1, call_host),   JS_CFUNC_DEF("setEntry", 1, set_entry),
    JS_CFUNC_DEF("runJobs", 0, run_jobs),     JS_CFUNC_DEF("peakMemory", 0, peak_memory),
    JS_CFUNC_DEF("isPending", 1, is_pending), JS_CFUNC_DEF("outcome", 1, outcome),
    JS_CFUNC_DEF("evaluate", 3, evaluate),    JS_CFUNC_DEF("setPreloadEntry", 1, set_preload_entry),
    JS_CFUNC_DEF("className", 1, class_name), JS_CFUNC_DEF("fillRandom", 1, fill_random),
    JS_CFUNC_DEF("trackRejections", 1, track_rejections),
};

static JSContext *new_context(void) {
    JSRuntime *runtime = JS_NewRuntime();
    JS_SetMaxStackSize(runtime, STACK_LIMIT);
    return JS_NewContext(runtime);
}

static JSValue tell_host(const char *name, int count, JSValue argument) {
    JSValue request[] = {JS_NewString(context, name), argument};
    return host_call(context, JS_NewArrayFrom(context, 1 + count, request));
}

static bool succeeded(JSValueConst result) {
    if (!JS_IsException(result)) return true;
    JSValue error = JS_GetException(context);
    JSValue stack = JS_IsError(error) ? JS_GetPropertyStr(context, error, "stack") : error;
    tell_host("crashed", 1, JS_ToString(context, stack));
    return false;
}

// Turns a script or an ES module into bytecode, and runs none of it.
EXPORT("compile") void compile(uint64_t is_module) {
    if (!context) context = new_context();
    size_t length;
    const char *source = (const char *)JS_GetUint8Array(context, &length, tell_host("source", 0, JS_UNDEFINED));
    JSValue filename = tell_host("filename", 0, JS_UNDEFINED);
    int kind = is_module ? JS_EVAL_TYPE_MODULE : JS_EVAL_TYPE_GLOBAL;
    JSValue script = evaluate_script(context, source, length, filename, kind | JS_EVAL_FLAG_COMPILE_ONLY);
    if (!succeeded(script)) return;
    uint8_t *bytecode = JS_WriteObject(context, &length, script, JS_WRITE_OBJ_BYTECODE | JS_WRITE_OBJ_STRIP_SOURCE);
    tell_host("compiled", 1, adopt_bytes(context, bytecode, length));
}

// Runs the bundle. The memory that this leaves behind is the snapshot.
EXPORT("initialize") void initialize(void) {
    context = new_context();
    JSValue native = JS_NewObjectProto(context, JS_NULL);
    JS_SetPropertyFunctionList(context, native, natives, COUNT(natives));
    engine_install(context, native);
    platform_install_encodings(context, native);
    platform_install_collation(context, native);
    platform_install_dates(context, native);
    platform_install_hashes(context, native);
    JS_SetPropertyStr(context, JS_GetGlobalObject(context), "native", native);

    size_t length;
    uint8_t *bytecode = JS_GetUint8Array(context, &length, tell_host("bytecode", 0, JS_UNDEFINED));
    JSValue script = JS_ReadObject(context, bytecode, length, JS_READ_OBJ_BYTECODE);
    if (succeeded(script) && succeeded(JS_EvalFunction(context, script)) &&
        succeeded(run_jobs(context, native, 0, NULL)))
        engine_freeze(context);
}

static void enter(JSValueConst function, uint64_t seed, uint64_t memory_limit, uint64_t native_stack) {
    if (native_stack / NATIVE_PER_LINKED < STACK_LIMIT)
        JS_SetMaxStackSize(JS_GetRuntime(context), stack_limit = native_stack / NATIVE_PER_LINKED);
    engine_thaw(context, seed, memory_limit < SIZE_MAX ? memory_limit : SIZE_MAX);
    succeeded(JS_Call(context, function, JS_UNDEFINED, 0, NULL));
}

EXPORT("run") void run(uint64_t seed, uint64_t memory_limit, uint64_t native_stack) {
    enter(entry, seed, memory_limit, native_stack);
}

// Loads packages. A later instance may `run` on the memory that this leaves.
EXPORT("preload") void preload(uint64_t seed, uint64_t memory_limit, uint64_t native_stack) {
    enter(preload_entry, seed, memory_limit, native_stack);
}
