// Hands QuickJS's questions about local time and date text to js/platform/date.js.
#include "platform.h"

#include <string.h>

static JSValue local_offset, parse_date;
static bool local_time_is_utc;

static JSValue set_date_hooks(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    local_offset = JS_DupValue(ctx, argv[0]);
    parse_date = JS_DupValue(ctx, argv[1]);
    return JS_UNDEFINED;
}

// Once it is known that the task's zone is UTC, Date's getters need not ask again.
static JSValue keep_utc(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    local_time_is_utc = true;
    return JS_UNDEFINED;
}

int platform_timezone_offset(JSContext *ctx, int64_t ms, bool is_local) {
    if (local_time_is_utc || !JS_IsObject(local_offset)) return 0;
    JSValue arguments[] = {JS_NewInt64(ctx, ms), JS_NewBool(ctx, is_local)};
    JSValue answer = JS_Call(ctx, local_offset, JS_UNDEFINED, 2, arguments);
    int32_t minutes;
    // QuickJS cannot fail here, and a guess would be a wrong time: end the task.
    if (JS_IsException(answer) || JS_ToInt32(ctx, &minutes, answer)) __builtin_trap();
    return minutes;
}

// The forms that JSON carries, on which QuickJS and V8 agree. A digit here is the highest allowed.
static bool is_plain_iso(const char *text, size_t length) {
    const char *form = length == 24 ? "9999-19-39T29:59:59.999Z" : length == 20 ? "9999-19-39T29:59:59Z" : "9999-19-39";
    if (length != strlen(form)) return false;
    for (size_t i = 0; i < length; i++)
        if (form[i] >= '0' && form[i] <= '9' ? text[i] < '0' || text[i] > form[i] : text[i] != form[i]) return false;
    const char *month = text + 5, *day = text + 8, *hour = text + 11;
    return memcmp(month, "00", 2) && memcmp(month, "12", 2) <= 0 && memcmp(day, "00", 2) && memcmp(day, "31", 2) <= 0 &&
           (length == 10 || memcmp(hour, "23", 2) <= 0);
}

JSValue platform_parse_date(JSContext *ctx, JSValueConst text) {
    size_t length;
    const char *characters = JS_ToCStringLen(ctx, &length, text);
    if (!characters) return JS_EXCEPTION;
    bool plain = is_plain_iso(characters, length);
    JS_FreeCString(ctx, characters);
    return plain || !JS_IsObject(parse_date) ? JS_UNDEFINED : JS_Call(ctx, parse_date, JS_UNDEFINED, 1, &text);
}

static const JSCFunctionListEntry functions[] = {
    JS_CFUNC_DEF("setDateHooks", 2, set_date_hooks),
    JS_CFUNC_DEF("keepUtc", 0, keep_utc),
};

void platform_install_dates(JSContext *ctx, JSValueConst native) {
    JS_SetPropertyFunctionList(ctx, native, functions, PLATFORM_COUNT(functions));
}
