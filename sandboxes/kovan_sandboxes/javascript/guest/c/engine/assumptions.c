// What our C takes for granted about QuickJS. `build/patches.py` explains the hashes.
// Upstream: JSObject@070bbe JSShape@18fe5c JSShapeProperty@78347b JSProperty@cbb002 JSString@486266
// Upstream: JSStackFrame@a50759 JSFunctionBytecode@0aec63 JSGCObjectHeader@9ebcb4

static_assert(_Generic((JSValue)0, uint64_t: true, default: false), "values are NaN-boxed, so `==` compares them");
static_assert(sizeof(JSProperty) == sizeof(JSValue), "json_read.c passes a list of values as a list of properties");
static_assert(JS_CLASS_OBJECT == 1 && JS_CLASS_ARRAY == 2, "json_write.c finds both classes with one comparison");
static_assert(sizeof(JSMallocBlockHeader) == 8, "small_blocks.c aligns a block by the size of its header");

static_assert(FOLLOWS(OP_call, 3, OP_tail_call_method) && OP_tail_call > OP_call && OP_call_method > OP_call &&
                  OP_tail_call < OP_tail_call_method && OP_call_method < OP_tail_call_method,
              "operand_names.c knows a call by this range");
#define NUMBERED(name) (FOLLOWS(name##0, 1, name##1) && FOLLOWS(name##0, 2, name##2) && FOLLOWS(name##0, 3, name##3))
static_assert(NUMBERED(OP_call) && NUMBERED(OP_get_loc) && NUMBERED(OP_get_arg) && NUMBERED(OP_get_var_ref) &&
                  NUMBERED(OP_push_) && FOLLOWS(OP_push_minus1, 1, OP_push_0) && FOLLOWS(OP_push_0, 7, OP_push_7),
              "operand_names.c reads the operand of a short form from its opcode");

enum {
#define FMT(format)
#define DEF(name, size, pops, pushes, format) SIZE_##name = size,
#include "quickjs-opcode.h"
};
static_assert(SIZE_get_loc_check == 3 && SIZE_post_inc == 1 && SIZE_put_loc_check == 3 && SIZE_drop == 1 &&
                  SIZE_if_false8 == 2,
              "the patched interpreter steps over these");
static_assert(SIZE_get_var == 5 && SIZE_get_var_undef == 5 && SIZE_make_var_ref == 5 && SIZE_get_field == 5 &&
                  SIZE_get_field2 == 5 && SIZE_push_atom_value == 5,
              "operand_names.c and globals_used.c read a name as the one operand of these");
