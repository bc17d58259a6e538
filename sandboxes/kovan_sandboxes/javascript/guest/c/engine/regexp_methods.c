// `test`, `match`, `replace` and `split` for an ordinary regular expression and a string. QuickJS follows the
// standard step by step, reading eight flags and making an object for every match, in case `exec` was overridden.
#define MOST_SLOTS 64

typedef struct {
    JSContext *ctx;
    JSValue subject;
    JSString *text;
    JSString *bytecode;
    int group_count; // with the whole match
    int start, end;
    uint8_t *slots[MOST_SLOTS];
} Search;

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

static const uint8_t *bytecode_of(JSValueConst regexp) { return str8(JS_VALUE_GET_OBJ(regexp)->u.regexp.bytecode); }

static bool is_global(JSValueConst regexp) { return lre_get_flags(bytecode_of(regexp)) & LRE_FLAG_GLOBAL; }

static bool is_plain_search(JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    if (!JS_IsObject(regexp) || !JS_IsString(subject)) return false;
    JSObject *object = JS_VALUE_GET_OBJ(regexp);
    if (object->class_id != JS_CLASS_REGEXP || object->shape->prop_count != 1 ||
        object->shape->proto != JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_REGEXP]) ||
        !(get_shape_prop(object->shape)->flags & JS_PROP_WRITABLE))
        return false;
    JSProperty *exec;
    JSShapeProperty *field = find_own_property(&exec, object->shape->proto, JS_ATOM_exec);
    return field && !(field->flags & JS_PROP_TMASK) && JS_IsCFunction(ctx, exec->u.value, js_regexp_exec, 0) &&
           !(lre_get_flags(bytecode_of(regexp)) & (LRE_FLAG_STICKY | LRE_FLAG_NAMED_GROUPS)) &&
           lre_get_alloc_count(bytecode_of(regexp)) <= MOST_SLOTS;
}

static void begin_search(Search *search, JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    search->ctx = ctx;
    search->subject = JS_ToString(ctx, subject);
    search->text = JS_VALUE_GET_STRING(search->subject);
    search->bytecode = JS_VALUE_GET_OBJ(regexp)->u.regexp.bytecode;
    JS_REF_COUNT(search->bytecode)++; // a callback may compile another pattern into the object
    search->group_count = lre_get_capture_count(str8(search->bytecode));
}

static JSValue end_search(Search *search, JSValue result) {
    js_free_string(search->ctx->rt, search->bytecode);
    JS_FreeValue(search->ctx, search->subject);
    return result;
}

static void rewind_if_global(JSContext *ctx, JSValueConst regexp) {
    if (is_global(regexp)) set_value(ctx, &JS_VALUE_GET_OBJ(regexp)->prop[0].u.value, js_int32(0));
}

static int slot_index(Search *search, int slot) {
    return (search->slots[slot] - str8(search->text)) >> search->text->is_wide_char;
}

static bool find_from(Search *search, int index) {
    JSString *text = search->text;
    if (index > text->len || lre_exec(search->slots, str8(search->bytecode), str8(text), index, text->len,
                                      text->is_wide_char, search->ctx) != 1)
        return false;
    search->start = slot_index(search, 0);
    search->end = slot_index(search, 1);
    remember_match(search->ctx, text, search->slots, search->group_count);
    return true;
}

static bool find_next(Search *search) {
    bool is_unicode = lre_get_flags(str8(search->bytecode)) & (LRE_FLAG_UNICODE | LRE_FLAG_UNICODE_SETS);
    return find_from(search, search->end > search->start ? search->end
                                                         : string_advance_index(search->text, search->end, is_unicode));
}

static JSValue group_text(Search *search, int group) {
    if (!search->slots[2 * group] || !search->slots[2 * group + 1]) return JS_UNDEFINED;
    return js_sub_string(search->ctx, search->text, slot_index(search, 2 * group), slot_index(search, 2 * group + 1));
}

static void append(JSContext *ctx, JSValueConst list, JSValue element) {
    add_fast_array_element(ctx, JS_VALUE_GET_OBJ(list), element, 0);
}

static JSValue test_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    Search search;
    begin_search(&search, ctx, regexp, subject);
    return end_search(&search, js_bool(find_from(&search, 0)));
}

static JSValue match_all_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    Search search;
    begin_search(&search, ctx, regexp, subject);
    rewind_if_global(ctx, regexp);
    if (!find_from(&search, 0)) return end_search(&search, JS_NULL);
    JSValue matches = JS_NewArray(ctx);
    do append(ctx, matches, group_text(&search, 0));
    while (find_next(&search));
    return end_search(&search, matches);
}

// What a function gives for this match, or a text with `$` in it stands for.
static JSValue computed_replacement(Search *search, JSValueConst replacement) {
    JSContext *ctx = search->ctx;
    int count = search->group_count;
    JSValue values[MOST_SLOTS / 2 + 2], result;
    for (int group = 0; group < count; group++) values[group] = group_text(search, group);
    if (JS_IsString(replacement)) {
        JSValue groups = JS_NewArrayFrom(ctx, count, values);
        JSValueConst arguments[] = {values[0], search->subject, js_int32(search->start),
                                    groups,    JS_UNDEFINED,    replacement};
        result = js_string___GetSubstitution(ctx, JS_UNDEFINED, countof(arguments), arguments);
        JS_FreeValue(ctx, groups);
        return result;
    }
    values[count] = js_int32(search->start);
    values[count + 1] = search->subject;
    result = JS_Call(ctx, replacement, JS_UNDEFINED, count + 2, vc(values));
    while (count--) JS_FreeValue(ctx, values[count]);
    return result;
}

static JSValue replace_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject, JSValueConst replacement) {
    Search search;
    begin_search(&search, ctx, regexp, subject);
    rewind_if_global(ctx, regexp);
    if (!find_from(&search, 0)) return end_search(&search, js_dup(search.subject));

    JSString *literal = JS_IsString(replacement) ? JS_VALUE_GET_STRING(replacement) : NULL;
    if (literal && string_indexof_char(literal, '$', 0) >= 0) literal = NULL;
    bool repeats = is_global(regexp);
    StringBuffer output;
    string_buffer_init(ctx, &output, search.text->len);
    int copied = 0;
    do {
        string_buffer_concat(&output, search.text, copied, search.start);
        JSValue computed = literal ? JS_UNDEFINED : computed_replacement(&search, replacement);
        if (JS_IsException(computed) || (literal ? string_buffer_concat(&output, literal, 0, literal->len)
                                                 : string_buffer_concat_value_free(&output, computed)))
            return string_buffer_free(&output), end_search(&search, JS_EXCEPTION);
        copied = search.end;
    } while (repeats && find_next(&search));
    string_buffer_concat(&output, search.text, copied, search.text->len);
    return end_search(&search, string_buffer_end(&output));
}

static JSValue split_directly(JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    Search search;
    begin_search(&search, ctx, regexp, subject);
    JSValue pieces = JS_NewArray(ctx);
    int length = search.text->len, copied = 0;
    bool found = find_from(&search, 0);
    if (found && !length) return end_search(&search, pieces);
    for (; found && search.start < length; found = find_next(&search)) {
        if (search.end == copied) continue;
        append(ctx, pieces, js_sub_string(ctx, search.text, copied, search.start));
        for (int group = 1; group < search.group_count; group++) append(ctx, pieces, group_text(&search, group));
        copied = search.end;
    }
    append(ctx, pieces, js_sub_string(ctx, search.text, copied, length));
    return end_search(&search, pieces);
}
