// The latest successful match of any regular expression, for `RegExp.$1` and its relatives.
#define REMEMBERED_GROUPS 32

static struct {
    JSValue subject;
    int count;
    int bounds[2 * REMEMBERED_GROUPS]; // -1 for a group that took no part
} last_match = {JS_UNDEFINED};

static void remember_match(JSContext *ctx, JSString *subject, uint8_t **captures, int count) {
    const uint8_t *characters = str8(subject);
    set_value(ctx, &last_match.subject, js_dup(JS_MKPTR(JS_TAG_STRING, subject)));
    last_match.count = 2 * min_int(count, REMEMBERED_GROUPS);
    for (int i = 0; i < last_match.count; i++)
        last_match.bounds[i] = captures[i] ? (captures[i] - characters) >> subject->is_wide_char : -1;
}

// lastMatch(): [subject, start, end, start of group 1, end of group 1, ...]
static NATIVE(get_last_match) {
    JSValue parts[1 + countof(last_match.bounds)] = {js_dup(last_match.subject)};
    for (int i = 0; i < last_match.count; i++) parts[1 + i] = js_int32(last_match.bounds[i]);
    return JS_NewArrayFrom(ctx, 1 + last_match.count, parts);
}
