// QuickJS's allocations. An instance lives for one task, so a small block only ever goes back to the list for its
// size, and new ones of all sizes are cut from one run of memory, which touches the fewest pages.
#define GRAIN 8
#define LARGEST_SMALL 512
#define RUN_SIZE (32 << 10)
#define LARGE 0

typedef JSMallocBlockHeader BlockHeader; // `block_size_idx` is its size in grains, or LARGE

static void *free_blocks[LARGEST_SMALL / GRAIN + 2];
static uint8_t *run_next, *run_end;

static size_t block_capacity(const void *memory) {
    BlockHeader *header = js_rc(memory);
    return (header->block_size_idx == LARGE ? malloc_usable_size(header) : header->block_size_idx * GRAIN) -
           sizeof *header;
}

static size_t with_header(size_t size) {
    if (size > INT32_MAX) heap_exhausted();
    return size + sizeof(BlockHeader);
}

static no_inline void *count_large(JSRuntime *rt, BlockHeader *header) {
    header->block_size_idx = LARGE;
    rt->malloc_state.malloc_size += malloc_usable_size(header);
    return header->user_data;
}

static no_inline void start_run(void) {
    run_next = malloc(RUN_SIZE);
    run_end = run_next + RUN_SIZE;
}

static inline void *take_block(JSRuntime *rt, size_t size) {
    if (unlikely(size > LARGEST_SMALL)) return count_large(rt, malloc(with_header(size)));
    size_t grains = ((size ? size : 1) + sizeof(BlockHeader) + GRAIN - 1) / GRAIN;
    rt->malloc_state.malloc_size += grains * GRAIN;
    void **block = free_blocks[grains];
    if (block) {
        free_blocks[grains] = *block;
        return block;
    }
    if (unlikely((size_t)(run_end - run_next) < grains * GRAIN)) start_run();
    BlockHeader *header = (BlockHeader *)run_next;
    run_next += grains * GRAIN;
    header->block_size_idx = grains;
    return header->user_data;
}

static void *take_zeroed_block(JSRuntime *rt, size_t count, size_t each) {
    size_t size;
    if (__builtin_mul_overflow(count, each, &size)) heap_exhausted();
    return size > LARGEST_SMALL ? count_large(rt, calloc(1, with_header(size))) : memset(take_block(rt, size), 0, size);
}

static no_inline void return_large(JSRuntime *rt, BlockHeader *header) {
    rt->malloc_state.malloc_size -= malloc_usable_size(header);
    free(header);
}

static inline void return_block(JSRuntime *rt, void *memory) {
    if (!memory) return;
    size_t grains = js_rc(memory)->block_size_idx;
    if (unlikely(grains == LARGE)) return return_large(rt, js_rc(memory));
    rt->malloc_state.malloc_size -= grains * GRAIN;
    *(void **)memory = free_blocks[grains];
    free_blocks[grains] = memory;
}

static void *resize_block(JSRuntime *rt, void *memory, size_t size) {
    if (!size) return return_block(rt, memory), NULL;
    if (!memory) return take_block(rt, size);
    BlockHeader *header = js_rc(memory);
    if (header->block_size_idx == LARGE) {
        rt->malloc_state.malloc_size -= malloc_usable_size(header);
        return count_large(rt, realloc(header, with_header(size)));
    }
    size_t capacity = block_capacity(memory);
    if (size <= capacity) return memory;
    void *moved = memcpy(take_block(rt, size), memory, capacity);
    JS_GC_TYPE(moved) = header->gc_obj_type;
    JS_GC_MARK(moved) = header->mark;
    JS_REF_COUNT(moved) = header->ref_count;
    return_block(rt, memory);
    return moved;
}

static void *resize_bytes(JSRuntime *rt, void *opaque, void *bytes, size_t size) {
    return resize_block(rt, bytes, size);
}

JSValue adopt_bytes(JSContext *ctx, uint8_t *bytes, size_t length) {
    return JS_NewUint8Array(ctx, bytes, length, resize_bytes, NULL, false);
}

static void forget_free_blocks(void) {
    memset(free_blocks, 0, sizeof free_blocks);
    heap_freeze();
    start_run();
}
