// QuickJS, with the patches of `../patches`, and the parts of our glue that need its private structures.
#include <string.h>
#include <wasm_simd128.h>

#include "guest.h"

#include "engine/hooks.h"

#include "quickjs.c"

#include "engine/assumptions.c"
#include "engine/small_blocks.c"
#include "engine/operand_names.c"
#include "engine/errors.c"
#include "engine/json_scan.c"
#include "engine/json_shapes.c"
#include "engine/byte_lists.c"
#include "engine/json_read.c"
#include "engine/json_write.c"
#include "engine/sort.c"
#include "engine/regexp_cache.c"
#include "engine/regexp_methods.c"
#include "engine/fast_paths.c"
#include "engine/lazy_copy.c"
#include "engine/globals_used.c"
#include "engine/modules.c"
#include "engine/watching.c"
#include "engine/snapshot.c"

static const JSCFunctionListEntry engine_natives[] = {
    JS_CFUNC_DEF("decode", 2, decode),
    JS_CFUNC_DEF("encode", 1, encode),
    JS_CFUNC_DEF("elementOffsets", 1, element_offsets),
    JS_CFUNC_DEF("lazyCopy", 2, lazy_copy),
    JS_CFUNC_DEF("setWording", 1, set_wording),
    JS_CFUNC_DEF("failedOperand", 0, get_failed_operand),
    JS_CFUNC_DEF("lastMatch", 0, get_last_match),
    JS_CFUNC_DEF("usesGlobal", 2, uses_global),
    JS_CFUNC_DEF("setBufferToJson", 1, set_buffer_to_json),
    JS_CFUNC_DEF("bytesFromList", 1, bytes_from_list),
    JS_CFUNC_DEF("setImportHook", 1, set_import_hook),
    JS_CFUNC_DEF("readBytecode", 1, read_bytecode),
    JS_CFUNC_DEF("moduleFrom", 2, module_from),
    JS_CFUNC_DEF("linkModule", 3, link_module),
    JS_CFUNC_DEF("runModule", 1, run_module),
    JS_CFUNC_DEF("namespaceOf", 1, namespace_of),
    JS_CFUNC_DEF("fingerprint", 1, fingerprint),
    JS_CFUNC_DEF("progress", 0, progress),
};

void engine_install(JSContext *ctx, JSValueConst native) {
    only_context = ctx;
    JSValue flatten = JS_NewSymbol(ctx, "flatten", false);
    flatten_symbol = JS_ValueToAtom(ctx, flatten);
    JS_SetPropertyStr(ctx, native, "flatten", flatten);
    JS_SetPropertyFunctionList(ctx, native, engine_natives, countof(engine_natives));
}
