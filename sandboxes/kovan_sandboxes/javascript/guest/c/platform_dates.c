// Hands QuickJS's questions about local time and date text to js/platform/date.js.
#include "guest.h"

#include <math.h>
#include <string.h>
#include <time.h>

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

// Takes `form` off the start of the text, if it is there. A digit in the form is the highest allowed.
static bool take(const char **text, const char *form) {
    const char *at = *text;
    for (; *form; form++, at++)
        if (*form >= '0' && *form <= '9' ? *at < '0' || *at > *form : *at != *form) return false;
    *text = at;
    return true;
}

static bool take_between(const char **text, const char *least, const char *most) {
    return strncmp(*text, least, 2) >= 0 && strncmp(*text, most, 2) <= 0 && take(text, "99");
}

// The forms that JSON and databases carry, on which QuickJS's quicker parser agrees with V8's.
static bool is_plain_iso(const char *text, const char *end) {
    if (*text == '0' || !take(&text, "9999-") || !take_between(&text, "01", "12")) return false;
    if (!take(&text, "-") || !take_between(&text, "01", "31")) return false;
    if (text == end) return true;
    bool has_t = take(&text, "T");
    if (!(has_t || take(&text, " ")) || !take_between(&text, "00", "23") || !take(&text, ":59")) return false;
    if (take(&text, ":59")) (void)(take(&text, ".999999") || take(&text, ".999"));
    if (has_t) (void)(take(&text, "Z") || take(&text, "+19:59") || take(&text, "-19:59"));
    return text == end;
}

static bool take_name(const char **text, const char *names) {
    for (; *names; names += 3)
        if (!strncmp(*text, names, 3)) return *text += 3;
    return false;
}

// They also agree on the form of mail and HTTP headers.
static bool is_plain_header(const char *text, const char *end) {
    return take_name(&text, "MonTueWedThuFriSatSun") && take(&text, ", ") && take_between(&text, "01", "31") &&
           take(&text, " ") && take_name(&text, "JanFebMarAprMayJunJulAugSepOctNovDec") && take(&text, " ") &&
           take_between(&text, "10", "99") && take(&text, "99 ") && take_between(&text, "00", "23") &&
           take(&text, ":59:59 ") && (take(&text, "GMT") || take(&text, "+1959") || take(&text, "-1900")) &&
           text == end;
}

JSValue platform_parse_date(JSContext *ctx, JSValueConst text) {
    size_t length;
    const char *characters = JS_ToCStringLen(ctx, &length, text);
    if (!characters) return JS_EXCEPTION;
    bool plain = is_plain_iso(characters, characters + length) || is_plain_header(characters, characters + length);
    JS_FreeCString(ctx, characters);
    return plain || !JS_IsObject(parse_date) ? JS_UNDEFINED : JS_Call(ctx, parse_date, JS_UNDEFINED, 1, &text);
}

static const char *const FIELD_NAMES[] = {"year", "month", "day", "hour", "minute", "second", "millisecond"};
static JSAtom field_atoms[COUNT(FIELD_NAMES)];

// All of Date's UTC getters in one step, for luxon.
static JSValue calendar_fields(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    double ms;
    if (JS_ToFloat64(ctx, &ms, argv[0])) return JS_EXCEPTION;
    time_t seconds = floor(ms / 1000);
    struct tm t;
    if (!gmtime_r(&seconds, &t)) return JS_ThrowRangeError(ctx, "Invalid time value");
    int values[] = {t.tm_year + 1900, t.tm_mon + 1, t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec, ms - 1000.0 * seconds};
    JSValue fields = JS_NewObject(ctx);
    for (size_t i = 0; i < COUNT(values); i++)
        JS_DefinePropertyValue(ctx, fields, field_atoms[i], JS_NewInt32(ctx, values[i]), JS_PROP_C_W_E);
    return fields;
}

static const JSCFunctionListEntry functions[] = {
    JS_CFUNC_DEF("setDateHooks", 2, set_date_hooks),
    JS_CFUNC_DEF("keepUtc", 0, keep_utc),
    JS_CFUNC_DEF("calendarFields", 1, calendar_fields),
};

void platform_install_dates(JSContext *ctx, JSValueConst native) {
    for (size_t i = 0; i < COUNT(FIELD_NAMES); i++) field_atoms[i] = JS_NewAtom(ctx, FIELD_NAMES[i]);
    JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
