// `malloc` for the guest. Zig's own rounds every block up to a power of two and never joins free ones, so a task
// could use only a fraction of its memory limit. This one joins them, and grows a block in place where it can.
// Running out ends the task: user code cannot catch its way past the limit.
#include <stdlib.h>
#include <string.h>

#include "guest.h"

#define WASM_PAGE 65536
#define HUGE_PAGE (2 << 20)
#define SMALL_TASK (320 << 10)
#define ALIGNMENT 16
#define HEADER 8
#define BINS 128

typedef struct Block {
    size_t previous_size; // of the neighbour below, or 0 if this block must not join it
    size_t size : 31;     // with the header
    size_t is_free : 1;
    struct Block *next, *previous; // in its bin, while free
} Block;

extern uint8_t __heap_base;

static Block *bins[BINS];
static Block *top;         // everything from here on is free
static uintptr_t pristine; // everything from here on is still zero

static uintptr_t task_start;

IMPORT("out_of_memory") void out_of_memory(void);

void heap_exhausted(void) {
    out_of_memory();
    __builtin_trap();
}

static Block *offset(Block *block, ptrdiff_t bytes) { return (Block *)((uint8_t *)block + bytes); }
static Block *block_of(void *memory) { return offset(memory, -HEADER); }

static size_t block_size(size_t wanted) {
    if (wanted >= INT32_MAX - WASM_PAGE) heap_exhausted();
    return (wanted + HEADER + ALIGNMENT - 1) & -ALIGNMENT;
}

// Four bins for each power of two.
static int bin_of(size_t size) {
    int power = 31 - __builtin_clz(size);
    return power * 4 + (size >> (power - 2) & 3);
}

static uint64_t filled[BINS / 64];

static void unlink_block(Block *block) {
    int bin = bin_of(block->size);
    if (block->next) block->next->previous = block->previous;
    if (block->previous) block->previous->next = block->next;
    else if (!(bins[bin] = block->next)) filled[bin / 64] &= ~(1ULL << bin % 64);
    block->is_free = false;
}

static void link_block(Block *block) {
    int bin = bin_of(block->size);
    block->is_free = true;
    block->previous = NULL;
    if ((block->next = bins[bin])) block->next->previous = block;
    bins[bin] = block;
    filled[bin / 64] |= 1ULL << bin % 64;
}

static void resize(Block *block, size_t size) { offset(block, size)->previous_size = block->size = size; }

static Block *find_free(size_t size) {
    int bin = bin_of(size);
    if (bins[bin] && bins[bin]->size >= size) return bins[bin];
    for (bin++; bin < BINS; bin = (bin | 63) + 1) {
        uint64_t larger = filled[bin / 64] >> bin % 64;
        if (larger) return bins[bin + __builtin_ctzll(larger)];
    }
    return NULL;
}

static bool reach(uint64_t end, uint64_t step) {
    int64_t missing = (int64_t)((end + step - 1) / step * step / WASM_PAGE) - __builtin_wasm_memory_size(0);
    return missing <= 0 || __builtin_wasm_memory_grow(0, missing) != SIZE_MAX;
}

// Makes `block` the last one, with this size.
static void extend_top(Block *block, size_t size) {
    uint64_t end = (uint64_t)(uintptr_t)block + size + sizeof(Block);
    if (!reach(end, HUGE_PAGE) && !reach(end, WASM_PAGE)) heap_exhausted();
    block->is_free = false;
    resize(block, size);
    top = offset(block, size);
    if (pristine < end) pristine = end;
}

static bool can_join(Block *first, Block *second) { return (uint64_t)first->size + second->size < INT32_MAX; }

static void release(Block *block) {
    Block *below = offset(block, -block->previous_size), *above = offset(block, block->size);
    if (below != block && below->is_free && can_join(below, block)) {
        unlink_block(below);
        resize(below, below->size + block->size);
        block = below;
    }
    if (above == top) {
        top = block;
        return;
    }
    if (above->is_free && can_join(block, above)) {
        unlink_block(above);
        resize(block, block->size + above->size);
    }
    link_block(block);
}

static void trim(Block *block, size_t size) {
    size_t spare = block->size - size;
    if (spare < 4 * ALIGNMENT) return;
    resize(block, size);
    Block *rest = offset(block, size);
    rest->is_free = false;
    resize(rest, spare);
    release(rest);
}

void *malloc(size_t wanted) {
    size_t size = block_size(wanted);
    Block *block = find_free(size);
    if (block) {
        unlink_block(block);
        trim(block, size);
    } else {
        block = top ? top : (Block *)(((uintptr_t)&__heap_base | (ALIGNMENT - 1)) + 1 + HEADER);
        extend_top(block, size);
    }
    return offset(block, HEADER);
}

void free(void *memory) {
    if (memory) release(block_of(memory));
}

void *calloc(size_t count, size_t each) {
    size_t size, was_pristine = pristine;
    if (__builtin_mul_overflow(count, each, &size)) heap_exhausted();
    uint8_t *memory = malloc(size);
    size_t used = (uintptr_t)memory < was_pristine ? was_pristine - (uintptr_t)memory : 0;
    return memset(memory, 0, used < size ? used : size);
}

size_t malloc_usable_size(void *memory) { return memory ? block_of(memory)->size - HEADER : 0; }

void *realloc(void *memory, size_t wanted) {
    if (!memory) return malloc(wanted);
    size_t size = block_size(wanted);
    Block *block = block_of(memory), *above = offset(block, block->size);
    if (above == top) {
        extend_top(block, size);
        return memory;
    }
    if (size > block->size && above->is_free && can_join(block, above) && block->size + above->size >= size) {
        unlink_block(above);
        resize(block, block->size + above->size);
    }
    if (size <= block->size) {
        trim(block, size);
        return memory;
    }
    void *moved = memcpy(malloc(wanted), memory, block->size - HEADER);
    release(block);
    return moved;
}

// Filling a gap in the snapshot would copy a whole page for a few bytes, so tasks start at the top. That is moved to
// just below a huge page, where the snapshot's memory ends: a small task fits, and a larger one goes on in huge pages.
void heap_freeze(void) {
    for (int bin = 0; bin < BINS; bin++)
        while (bins[bin]) unlink_block(bins[bin]);
    size_t gap = -((uintptr_t)top + SMALL_TASK) % HUGE_PAGE & -ALIGNMENT;
    if (gap) extend_top(top, gap);
    task_start = (uintptr_t)top;
}

size_t heap_peak(void) { return pristine - task_start; }
