// `JSON.stringify` without a replacer, written straight to UTF-8. Each step gives false if it threw.
typedef struct Ancestor {
    JSObject *object;
    const struct Ancestor *parent;
    int depth;
} Ancestor;

typedef struct {
    JSContext *ctx;
    uint8_t *start, *at, *end;
    int indent;
    bool quotes_big_integers;
} Writer;

static bool write_value(Writer *writer, JSValueConst value, const Ancestor *parent);

static no_inline void grow_output(Writer *writer, size_t more) {
    size_t used = writer->at - writer->start, size = used + more + used / 2 + 200;
    writer->start = js_realloc(writer->ctx, writer->start, size);
    writer->at = writer->start + used;
    writer->end = writer->start + size;
}

static inline void reserve(Writer *writer, size_t more) {
    if (unlikely((size_t)(writer->end - writer->at) < more)) grow_output(writer, more);
}

static inline void write_bytes(Writer *writer, const void *bytes, size_t length) {
    reserve(writer, length);
    copy_bytes(writer->at, bytes, length);
    writer->at += length;
}

#define write_literal(writer, text) write_bytes(writer, text, sizeof text - 1)

static void write_character(Writer *writer, uint32_t character) {
    static const char letters['\\' + 1] = {['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r',
                                           ['\t'] = 't', ['"'] = '"',  ['\\'] = '\\'};
    reserve(writer, 6);
    if (character < sizeof letters && letters[character]) {
        *writer->at++ = '\\';
        *writer->at++ = letters[character];
    } else if (character < ' ' || is_surrogate(character)) {
        write_literal(writer, "\\u");
        for (int shift = 12; shift >= 0; shift -= 4) *writer->at++ = "0123456789abcdef"[character >> shift & 15];
    } else {
        writer->at += utf8_encode(writer->at, character);
    }
}

static no_inline void write_wide_characters(Writer *writer, JSString *string) {
    const uint16_t *units = str16(string);
    for (size_t i = 0, length = string->len; i < length; i++) {
        // Eight at a time, as long as they are plain ASCII. Narrowing makes any other unit 0 or 255.
        reserve(writer, 16);
        size_t count = length - i < 8 ? length - i : 8;
        v128_t wide = wasm_v128_load(units + i);
        wasm_v128_store(writer->at, wasm_u8x16_narrow_i16x8(wide, wide));
        size_t plain = skip_plain(writer->at, writer->at + count, true) - writer->at;
        writer->at += plain;
        i += plain - (plain == count);
        if (plain == count) continue;
        uint32_t unit = units[i];
        if (is_hi_surrogate(unit) && i + 1 < length && is_lo_surrogate(units[i + 1]))
            write_character(writer, from_surrogate(unit, units[++i]));
        else write_character(writer, unit);
    }
}

static no_inline void write_any_string(Writer *writer, JSString *string) {
    write_literal(writer, "\"");
    if (string->is_wide_char) {
        write_wide_characters(writer, string);
    } else {
        for (const uint8_t *at = str8(string), *end = at + string->len;; at++) {
            const uint8_t *plain = at;
            at = skip_plain(at, end, true);
            write_bytes(writer, plain, at - plain);
            if (at == end) break;
            write_character(writer, *at);
        }
    }
    write_literal(writer, "\"");
}

static inline void write_string(Writer *writer, JSString *string) {
    const uint8_t *characters = (const uint8_t *)(string + 1);
    size_t length = string->len;
    bool is_short = length <= 16 && !string->is_wide_char && string->kind == JS_STRING_KIND_NORMAL;
    if (!is_short || skip_plain(characters, characters + length, true) != characters + length)
        return write_any_string(writer, string);
    reserve(writer, 18);
    uint8_t *at = writer->at;
    wasm_v128_store(at + 1, wasm_v128_load(characters));
    at[0] = at[length + 1] = '"';
    writer->at = at + length + 2;
}

static bool write_converted(Writer *writer, JSValue converted, const Ancestor *parent) {
    bool written = !JS_IsException(converted) && write_value(writer, converted, parent);
    JS_FreeValue(writer->ctx, converted);
    return written;
}

static void write_line_break(Writer *writer, int depth) {
    size_t spaces = depth * writer->indent;
    write_literal(writer, "\n");
    reserve(writer, spaces);
    memset(writer->at, ' ', spaces);
    writer->at += spaces;
}

static inline bool may_have_to_json(JSObject *object) {
    for (; object; object = object->shape->proto)
        if ((object->is_exotic && object->class_id != JS_CLASS_ARRAY) || find_own_property1(object, JS_ATOM_toJSON))
            return true;
    return false;
}

// The handler of one of our own proxies has a method with this name, which gives a plain object with the same JSON.
static JSAtom flatten_symbol;

static no_inline JSValue flattened(JSContext *ctx, JSValue proxy) {
    JSProxyData *parts = JS_VALUE_GET_OBJ(proxy)->u.opaque;
    JSObject *handler_class = JS_IsObject(parts->handler) ? JS_VALUE_GET_OBJ(parts->handler)->shape->proto : NULL;
    if (handler_class && find_own_property1(handler_class, flatten_symbol))
        set_value(ctx, &proxy, JS_Invoke(ctx, parts->handler, flatten_symbol, 1, vc(&parts->target)));
    return proxy;
}

// Takes over `value`, and gives what stands for it in JSON: `undefined` if nothing does.
static inline JSValue representation(JSContext *ctx, JSValue value, JSAtom name) {
    if (unlikely(JS_IsObject(value) && JS_VALUE_GET_OBJ(value)->class_id == JS_CLASS_PROXY))
        value = flattened(ctx, value);
    if (JS_IsObject(value) ? unlikely(may_have_to_json(JS_VALUE_GET_OBJ(value))) : unlikely(JS_IsBigInt(value))) {
        JSValue method = JS_GetProperty(ctx, value, JS_ATOM_toJSON);
        if (JS_IsException(method) || (JS_IsFunction(ctx, method) && !is_buffer_method(value, method))) {
            JSValue key = JS_AtomToString(ctx, name);
            set_value(ctx, &value, JS_IsException(method) ? method : JS_Call(ctx, method, value, 1, vc(&key)));
            JS_FreeValue(ctx, key);
        }
        JS_FreeValue(ctx, method);
    }
    bool is_plain = JS_IsObject(value) && JS_VALUE_GET_OBJ(value)->class_id <= JS_CLASS_ARRAY;
    if (is_plain || !(JS_IsSymbol(value) || (JS_IsObject(value) && JS_IsFunction(ctx, value)))) return value;
    JS_FreeValue(ctx, value);
    return JS_UNDEFINED;
}

static bool write_list(Writer *writer, JSValueConst list, const Ancestor *self) {
    JSContext *ctx = writer->ctx;
    JSObject *array = self->object;
    uint32_t length;
    if (js_get_length32(ctx, &length, list)) return false;
    write_literal(writer, "[");
    for (uint32_t i = 0; i < length; i++) {
        if (i) write_literal(writer, ",");
        if (writer->indent) write_line_break(writer, self->depth);
        bool is_at_hand = array->class_id == JS_CLASS_ARRAY && i < array->u.array.count;
        JSValue element = is_at_hand ? js_dup(array->u.array.u.values[i]) : JS_GetPropertyUint32(ctx, list, i);
        if (!write_converted(writer, representation(ctx, element, __JS_AtomFromUInt32(i)), self)) return false;
    }
    if (writer->indent && length) write_line_break(writer, self->depth - 1);
    write_literal(writer, "]");
    return true;
}

static inline bool write_member(Writer *writer, JSAtom name, JSValue value, const Ancestor *self) {
    if (JS_VALUE_GET_TAG(value) != JS_TAG_STRING && !JS_IsNumber(value))
        value = representation(writer->ctx, value, name);
    if (JS_IsUndefined(value)) return true;
    if (writer->at[-1] != '{') write_literal(writer, ",");
    if (writer->indent) write_line_break(writer, self->depth);
    if (__JS_AtomIsTaggedInt(name)) write_converted(writer, JS_AtomToString(writer->ctx, name), self);
    else write_string(writer, writer->ctx->rt->atom_array[name]);
    write_literal(writer, ":");
    if (writer->indent) write_literal(writer, " ");
    return write_converted(writer, value, self);
}

// Whether the shape lists exactly the members to write, in their order.
static inline bool is_plain_record(JSRuntime *rt, JSObject *object) {
    if (object->class_id != JS_CLASS_OBJECT || !object->shape->is_hashed) return false;
    JSShapeProperty *fields = get_shape_prop(object->shape);
    for (int i = 0; i < object->shape->prop_count; i++) {
        if (fields[i].flags != JS_PROP_C_W_E || __JS_AtomIsTaggedInt(fields[i].atom)) return false;
        JSString *name = rt->atom_array[fields[i].atom];
        // Ten digits may be an array index that is too large to be tagged.
        if (name->atom_type != JS_ATOM_TYPE_STRING || (name->len == 10 && is_digit(string_get(name, 0)))) return false;
    }
    return true;
}

static bool write_members(Writer *writer, JSValueConst value, const Ancestor *self) {
    JSContext *ctx = writer->ctx;
    JSObject *object = self->object;
    bool written = true;
    if (is_plain_record(ctx->rt, object)) {
        // While we hold the shape, a `toJSON` that changes the object gives it another.
        JSShape *shape = js_dup_shape(object->shape);
        for (int i = 0; written && i < shape->prop_count; i++) {
            JSAtom name = get_shape_prop(shape)[i].atom;
            JSValue member =
                object->shape == shape ? js_dup(object->prop[i].u.value) : JS_GetProperty(ctx, value, name);
            written = write_member(writer, name, member, self);
        }
        js_free_shape(ctx->rt, shape);
        return written;
    }
    JSPropertyEnum *names;
    uint32_t count;
    if (JS_GetOwnPropertyNamesInternal(ctx, &names, &count, object, JS_GPN_STRING_MASK | JS_GPN_ENUM_ONLY))
        return false;
    for (uint32_t i = 0; written && i < count; i++)
        written = write_member(writer, names[i].atom, JS_GetProperty(ctx, value, names[i].atom), self);
    JS_FreePropertyEnum(ctx, names, count);
    return written;
}

static bool write_buffer(Writer *writer, JSValueConst buffer, const Ancestor *parent) {
    if (writer->indent) return write_converted(writer, JS_Call(writer->ctx, buffer_to_json, buffer, 0, NULL), parent);
    JSObject *bytes = JS_VALUE_GET_OBJ(buffer);
    size_t count = bytes->u.array.count;
    if (count > INT32_MAX / 4) heap_exhausted();
    write_literal(writer, BUFFER_OPENING);
    reserve(writer, 4 * count);
    writer->at = write_byte_list(writer->at, bytes->u.array.u.uint8_ptr, count) - (count > 0);
    write_literal(writer, "]}");
    return true;
}

static bool write_object(Writer *writer, JSValueConst value, const Ancestor *parent) {
    JSContext *ctx = writer->ctx;
    Ancestor self = {JS_VALUE_GET_OBJ(value), parent, parent ? parent->depth + 1 : 1};
    int is_list = self.object->class_id == JS_CLASS_ARRAY;
    switch (self.object->class_id) {
    case JS_CLASS_STRING: return write_converted(writer, JS_ToString(ctx, value), parent);
    case JS_CLASS_NUMBER: return write_converted(writer, JS_ToNumber(ctx, value), parent);
    case JS_CLASS_BOOLEAN:
    case JS_CLASS_BIG_INT: return write_value(writer, self.object->u.object_data, parent);
    case JS_CLASS_RAWJSON: {
        JSValue raw = JS_GetProperty(ctx, value, JS_ATOM_rawJSON);
        size_t length;
        const char *text = JS_ToCStringLen(ctx, &length, raw);
        write_bytes(writer, text, length);
        JS_FreeCString(ctx, text);
        return JS_FreeValue(ctx, raw), true;
    }
    case JS_CLASS_UINT8_ARRAY: {
        JSValue method = JS_GetProperty(ctx, value, JS_ATOM_toJSON);
        bool is_buffer = is_buffer_method(value, method);
        JS_FreeValue(ctx, method);
        if (is_buffer) return write_buffer(writer, value, parent);
        break;
    }
    case JS_CLASS_PROXY:
        if ((is_list = js_is_array(ctx, value)) < 0) return false;
    }
    if (js_check_stack_overflow(ctx->rt, 0)) return JS_ThrowStackOverflow(ctx), false;
    for (; parent; parent = parent->parent)
        if (parent->object == self.object) return JS_ThrowTypeError(ctx, "circular reference"), false;
    if (is_list) return write_list(writer, value, &self);

    write_literal(writer, "{");
    if (!write_members(writer, value, &self)) return false;
    if (writer->indent && writer->at[-1] != '{') write_line_break(writer, self.depth - 1);
    write_literal(writer, "}");
    return true;
}

static bool write_value(Writer *writer, JSValueConst value, const Ancestor *parent) {
    JSContext *ctx = writer->ctx;
    switch (JS_VALUE_GET_NORM_TAG(value)) {
    case JS_TAG_STRING: return write_string(writer, JS_VALUE_GET_STRING(value)), true;
    case JS_TAG_STRING_ROPE: return write_converted(writer, JS_ToString(ctx, value), parent);
    case JS_TAG_OBJECT: return write_object(writer, value, parent);
    case JS_TAG_INT:
        reserve(writer, 16);
        writer->at += i32toa((char *)writer->at, JS_VALUE_GET_INT(value));
        return true;
    case JS_TAG_BOOL:
        if (JS_VALUE_GET_BOOL(value)) write_literal(writer, "true");
        else write_literal(writer, "false");
        return true;
    case JS_TAG_SHORT_BIG_INT:
    case JS_TAG_BIG_INT:
        if (writer->quotes_big_integers) return write_converted(writer, JS_ToString(ctx, value), parent);
        return JS_ThrowTypeError(ctx, "Do not know how to serialize a BigInt"), false;
    case JS_TAG_FLOAT64:
        if (isfinite(JS_VALUE_GET_FLOAT64(value))) {
            JSDTOATempMem scratch;
            reserve(writer, 32);
            writer->at +=
                js_dtoa((char *)writer->at, JS_VALUE_GET_FLOAT64(value), 10, 0, JS_DTOA_FORMAT_FREE, &scratch);
            return true;
        }
    }
    write_literal(writer, "null");
    return true;
}

bool json_write(JSContext *ctx, JSValueConst value, JsonText *text) {
    Writer writer = {ctx, .quotes_big_integers = true};
    if (!write_converted(&writer, representation(ctx, js_dup(value), JS_ATOM_empty_string), NULL))
        return js_free(ctx, writer.start), false;
    *text = (JsonText){writer.start, writer.at - writer.start};
    return true;
}

static JSValue stringify_plainly(JSContext *ctx, JSValueConst value, int indent) {
    JSValue root = representation(ctx, js_dup(value), JS_ATOM_empty_string);
    if (JS_IsUndefined(root)) return root;
    Writer writer = {ctx, .indent = max_int(0, min_int(indent, 10))};
    bool written = write_converted(&writer, root, NULL);
    JSValue text = written ? JS_NewStringLen(ctx, (char *)writer.start, writer.at - writer.start) : JS_EXCEPTION;
    js_free(ctx, writer.start);
    return text;
}

// encode(value): its JSON as bytes.
static NATIVE(encode) {
    JsonText text;
    return json_write(ctx, argv[0], &text) ? adopt_bytes(ctx, text.bytes, text.length) : JS_EXCEPTION;
}
