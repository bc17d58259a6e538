// Items repeat their keys. This tree remembers which key followed which, so that the reader recognises a key by one
// comparison, with no hashing, and builds an object in one step from a shape that it has made before.
#define MOST_KEYS 8192
#define MOST_ALTERNATIVES 24
#define LONGEST_KEY 256

typedef struct Key {
    struct Key *next;        // the keys seen after this one, the latest first
    struct Key *alternative; // the other keys seen in this one's place
    struct Key *inside;      // stands before the first key of the objects in this key's value
    JSShape *shape;          // of an object that ends with this key
    JSAtom atom;
    uint32_t length;
    uint8_t text[]; // as written, with its closing quote
} Key;

static Key outermost;
static int key_count;

static Key *new_key(JSContext *ctx, size_t length) {
    return key_count < MOST_KEYS ? key_count++, js_mallocz(ctx, sizeof(Key) + length + 8) : NULL;
}

static Key *key_inside(JSContext *ctx, Key *key) {
    if (!key) return &outermost;
    if (!key->inside) key->inside = new_key(ctx, 0);
    return key->inside;
}

static inline bool is_written_at(const Key *key, const uint8_t *at, const uint8_t *end) {
    if ((size_t)(end - at) < key->length + 8)
        return (size_t)(end - at) >= key->length && !memcmp(at, key->text, key->length);
    size_t done = 0;
    for (; key->length - done > 8; done += 8)
        if (get_u64(at + done) != get_u64(key->text + done)) return false;
    return !((get_u64(at + done) ^ get_u64(key->text + done)) << 8 * (8 - (key->length - done)));
}

// The known key at `at`, if any. `*has_room` says whether another may be added after `before`.
static inline Key *recognise_key(Key *before, const uint8_t *at, const uint8_t *end, bool *has_room) {
    int tried = 0;
    for (Key **place = &before->next, *key; (key = *place); place = &key->alternative, tried++) {
        if (!is_written_at(key, at, end)) continue;
        if (tried) {
            *place = key->alternative;
            key->alternative = before->next;
            before->next = key;
        }
        return key;
    }
    *has_room = tried < MOST_ALTERNATIVES;
    return NULL;
}

// Takes over `atom` unless it gives NULL.
static Key *learn_key(JSContext *ctx, Key *before, const uint8_t *text, size_t length, JSAtom atom) {
    Key *key = length <= LONGEST_KEY ? new_key(ctx, length) : NULL;
    if (!key) return NULL;
    memcpy(key->text, text, length);
    key->length = length;
    key->atom = atom;
    key->alternative = before->next;
    return before->next = key;
}
