// n8n's protocol carries a Buffer as JSON: `{"type":"Buffer","data":[104,105]}`. An array of those numbers would take
// eight times the Buffer's memory, so the JSON reader and writer go straight between the text and the bytes.
#define BUFFER_OPENING "{\"type\":\"Buffer\",\"data\":["

static JSValue buffer_to_json = JS_UNDEFINED;

// setBufferToJson(method): names the `toJSON` that the writer may stand in for.
static NATIVE(set_buffer_to_json) {
    buffer_to_json = js_dup(argv[0]);
    return JS_UNDEFINED;
}

static bool is_buffer_method(JSValueConst owner, JSValueConst method) {
    return method == buffer_to_json && JS_IsObject(owner) && JS_VALUE_GET_OBJ(owner)->class_id == JS_CLASS_UINT8_ARRAY;
}

// Writes each byte with a comma after it, and gives the end. There must be room for four characters a byte.
static uint8_t *write_byte_list(uint8_t *at, const uint8_t *bytes, size_t count) {
    static struct {
        char text[4];
        uint32_t length;
    } spellings[256];
    for (int byte = 0; byte < 256 && !spellings[255].length; byte++) {
        char digits[16];
        size_t length = u32toa(digits, byte);
        digits[length] = ',';
        memcpy(spellings[byte].text, digits, 4);
        spellings[byte].length = length + 1;
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(at, spellings[bytes[i]].text, 4);
        at += spellings[bytes[i]].length;
    }
    return at;
}

// Reads from just after a `[` to just after its `]`, as a Uint8Array. Gives `undefined` for a list of anything else.
static JSValue read_byte_list(JSContext *ctx, const uint8_t **start, const uint8_t *end) {
    const uint8_t *at = *start;
    uint8_t *bytes = js_malloc(ctx, (end - at) / 2 + 1);
    size_t count = 0;
    uint8_t separator;
    // Four characters at a time, without a branch on the number's length, which nothing could predict.
    do {
        uint32_t word = get_u32(at);
        uint32_t others = ((word ^ 0x30303030) + 0x76767676 | word) & 0x80808080;
        int digits = __builtin_ctz(others | 0x80000000) / 8;
        uint32_t aligned = word << (24 - 8 * digits) & 0x0f0f0f;
        uint32_t value = (aligned & 15) * 100 + (aligned >> 8 & 15) * 10 + (aligned >> 16);
        separator = digits && value < 256 ? at[digits] : 0;
        bytes[count++] = value;
        at += digits + 1;
    } while (separator == ',');
    if (separator != ']') return js_free(ctx, bytes), JS_UNDEFINED;
    *start = at;
    return adopt_bytes(ctx, js_realloc(ctx, bytes, count), count);
}

// bytesFromList(array): a Uint8Array of its elements, or `undefined` unless they are all plain integers.
static NATIVE(bytes_from_list) {
    JSValue *elements;
    uint32_t count;
    if (!js_get_fast_array(ctx, argv[0], &elements, &count) || !count ||
        JS_VALUE_GET_OBJ(argv[0])->prop[0].u.value != js_int32(count))
        return JS_UNDEFINED;
    uint8_t *bytes = js_malloc(ctx, count);
    for (uint32_t i = 0; i < count; i++) {
        if (JS_VALUE_GET_TAG(elements[i]) != JS_TAG_INT) return js_free(ctx, bytes), JS_UNDEFINED;
        bytes[i] = JS_VALUE_GET_INT(elements[i]);
    }
    return adopt_bytes(ctx, bytes, count);
}
