// Compares two strings by ranks that ICU gave their characters (see host/intl/collation.py), with no host call.
#include "guest.h"

// A rank is letter << 16 | accent << 8 | case. Zero marks a character whose order depends on more than itself.
typedef struct {
    const uint16_t *at, *end;
} Text;

static bool is_digit(uint16_t unit) { return unit >= '0' && unit <= '9'; }

static bool is_ranked(Text text, const uint32_t *ranks, size_t count) {
    for (; text.at < text.end; text.at++)
        if (*text.at >= count || !ranks[*text.at]) return false;
    return true;
}

// Takes a run of digits off the text, and gives it without leading zeros.
static Text take_number(Text *text) {
    while (text->at < text->end && *text->at == '0') text->at++;
    const uint16_t *start = text->at;
    while (text->at < text->end && is_digit(*text->at)) text->at++;
    return (Text){start, text->at};
}

static int compare_numbers(Text a, Text b) {
    int order = (a.end - a.at) - (b.end - b.at);
    while (!order && a.at < a.end) order = *a.at++ - *b.at++;
    return order;
}

// Letters decide first, then the first difference in accents, then the first in case.
static int compare_ranks(Text a, Text b, const uint32_t *ranks, bool numeric) {
    int letters = 0, accents = 0, cases = 0;
    while (!letters && a.at < a.end && b.at < b.end) {
        if (numeric && is_digit(*a.at) && is_digit(*b.at)) {
            letters = compare_numbers(take_number(&a), take_number(&b));
            continue;
        }
        uint32_t x = ranks[*a.at++], y = ranks[*b.at++];
        letters = (int)(x >> 16) - (int)(y >> 16);
        if (!accents) accents = (uint8_t)(x >> 8) - (uint8_t)(y >> 8);
        if (!cases) cases = (uint8_t)x - (uint8_t)y;
    }
    return letters ?: (a.at < a.end) - (b.at < b.end) ?: accents ?: cases;
}

// (a, b, ranks, numeric) gives -1, 0 or 1, or undefined when only ICU can tell.
static JSValue collate(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    size_t a_length, b_length, size;
    const uint16_t *a_units = JS_ToCStringLenUTF16(ctx, &a_length, argv[0]);
    const uint16_t *b_units = a_units ? JS_ToCStringLenUTF16(ctx, &b_length, argv[1]) : NULL;
    const uint32_t *ranks = b_units ? (const uint32_t *)JS_GetUint8Array(ctx, &size, argv[2]) : NULL;
    JSValue result = ranks ? JS_UNDEFINED : JS_EXCEPTION;
    if (ranks) {
        Text a = {a_units, a_units + a_length}, b = {b_units, b_units + b_length};
        if (is_ranked(a, ranks, size / 4) && is_ranked(b, ranks, size / 4)) {
            int order = compare_ranks(a, b, ranks, JS_ToBool(ctx, argv[3]));
            result = JS_NewInt32(ctx, (order > 0) - (order < 0));
        }
    }
    if (a_units) JS_FreeCStringUTF16(ctx, a_units);
    if (b_units) JS_FreeCStringUTF16(ctx, b_units);
    return result;
}

static JSValue usual_ranks, full_locale_compare;

// Two strings and no locale are compared here, once the usual ranks are known. A sort makes very many such calls.
static JSValue locale_compare(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    if (argc == 1 && JS_IsObject(usual_ranks) && JS_IsString(self) && JS_IsString(argv[0])) {
        JSValue order = collate(ctx, JS_UNDEFINED, 4, (JSValueConst[]){self, argv[0], usual_ranks, JS_FALSE});
        if (!JS_IsUndefined(order)) return order;
    }
    return JS_Call(ctx, full_locale_compare, self, argc, argv);
}

static JSValue make_locale_compare(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    full_locale_compare = JS_DupValue(ctx, argv[0]);
    return JS_NewCFunction(ctx, locale_compare, "localeCompare", 1);
}

static JSValue set_usual_ranks(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    usual_ranks = JS_DupValue(ctx, argv[0]);
    return JS_UNDEFINED;
}

static const JSCFunctionListEntry functions[] = {
    JS_CFUNC_DEF("collate", 4, collate),
    JS_CFUNC_DEF("makeLocaleCompare", 1, make_locale_compare),
    JS_CFUNC_DEF("setUsualRanks", 1, set_usual_ranks),
};

void platform_install_collation(JSContext *ctx, JSValueConst native) {
    JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
