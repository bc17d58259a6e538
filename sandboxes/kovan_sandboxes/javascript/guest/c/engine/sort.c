// Timsort, asking the comparator the same questions in the same order as V8. Any stable sort agrees on a sound
// comparator, but users write ones that give a boolean, NaN or never zero, and rely on the order that they get.
#define GALLOP_AFTER 7

typedef struct {
    ValueSlot *start;
    ptrdiff_t length;
} Run;

typedef struct {
    struct array_sort_context *comparison;
    ValueSlot *spare;
    int gallop_after, run_count;
    Run runs[64];
} Sorter;

static inline bool precedes(Sorter *sorter, ValueSlot *a, ValueSlot *b) {
    return js_array_cmp_generic(a, b, sorter->comparison) < 0;
}

// Whether `key` belongs after `slot`. Among equals it goes last with `after_equals`, or else first.
static inline bool goes_after(Sorter *sorter, ValueSlot *key, ValueSlot *slot, bool after_equals) {
    return after_equals ? !precedes(sorter, key, slot) : precedes(sorter, slot, key);
}

static ptrdiff_t bisect(Sorter *sorter, ValueSlot *key, ValueSlot *slots, ptrdiff_t low, ptrdiff_t high,
                        bool after_equals) {
    while (low < high) {
        ptrdiff_t middle = low + (high - low) / 2;
        if (goes_after(sorter, key, slots + middle, after_equals)) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Where `key` belongs in a run, by steps that double away from `hint`.
static ptrdiff_t gallop(Sorter *sorter, ValueSlot *key, Run run, ptrdiff_t hint, bool after_equals) {
    bool is_after = goes_after(sorter, key, run.start + hint, after_equals);
    ptrdiff_t near = 0, far = 1, limit = is_after ? run.length - hint : hint + 1;
    while (far < limit &&
           goes_after(sorter, key, run.start + hint + (is_after ? far : -far), after_equals) == is_after) {
        near = far;
        far = far * 2 + 1;
    }
    if (far > limit) far = limit;
    return is_after ? bisect(sorter, key, run.start, hint + near + 1, hint + far, after_equals)
                    : bisect(sorter, key, run.start, hint - far + 1, hint - near, after_equals);
}

// A merge fills `gap` from one end. `held` is the shorter run, set aside, and `resting` is the other, in place.
typedef struct {
    Run gap, held, resting;
    bool from_the_top;
} Merge;

static inline ValueSlot *next_of(Merge *merge, Run *run) {
    return run->start + (merge->from_the_top ? run->length - 1 : 0);
}

static inline ValueSlot *consume(Merge *merge, Run *run, ptrdiff_t count) {
    run->length -= count;
    return merge->from_the_top ? run->start + run->length : (run->start += count) - count;
}

// Moves slots into the gap, and says whether the merge needs no more comparisons.
static inline bool place(Merge *merge, Run *run, ptrdiff_t count) {
    ValueSlot *to = consume(merge, &merge->gap, count), *from = consume(merge, run, count);
    if (count == 1) *to = *from;
    else memmove(to, from, count * sizeof *to);
    return merge->held.length <= 1 || merge->resting.length == 0;
}

// How many slots of `run` come before the next of `other`.
static ptrdiff_t lead(Sorter *sorter, Merge *merge, Run *run, Run *other, bool is_lower_run) {
    ptrdiff_t index = gallop(sorter, next_of(merge, other), *run, next_of(merge, run) - run->start, is_lower_run);
    return merge->from_the_top ? run->length - index : index;
}

static void interleave(Sorter *sorter, Merge *merge) {
    Run *lower = merge->from_the_top ? &merge->resting : &merge->held;
    Run *upper = merge->from_the_top ? &merge->held : &merge->resting;
    if (place(merge, &merge->resting, 1)) return;
    while (true) {
        Run *leader = NULL;
        for (int streak = 0; streak < sorter->gallop_after;) {
            Run *winner =
                precedes(sorter, next_of(merge, upper), next_of(merge, lower)) ? &merge->resting : &merge->held;
            if (place(merge, winner, 1)) return;
            streak = winner == leader ? streak + 1 : 1;
            leader = winner;
        }
        sorter->gallop_after++;
        ptrdiff_t lower_lead, upper_lead;
        do {
            sorter->gallop_after = max_int(1, sorter->gallop_after - 1);
            if (place(merge, lower, lower_lead = lead(sorter, merge, lower, upper, true)) || place(merge, upper, 1))
                return;
            if (place(merge, upper, upper_lead = lead(sorter, merge, upper, lower, false)) || place(merge, lower, 1))
                return;
        } while (lower_lead >= GALLOP_AFTER || upper_lead >= GALLOP_AFTER);
        sorter->gallop_after++;
    }
}

static void merge_runs(Sorter *sorter, int index) {
    Run lower = sorter->runs[index], upper = sorter->runs[index + 1];
    sorter->runs[index].length += upper.length;
    if (index + 2 < sorter->run_count--) sorter->runs[index + 1] = sorter->runs[index + 2];

    ptrdiff_t settled = gallop(sorter, upper.start, lower, 0, true);
    lower = (Run){lower.start + settled, lower.length - settled};
    if (!lower.length || !(upper.length = gallop(sorter, upper.start - 1, upper, upper.length - 1, false))) return;

    bool from_the_top = lower.length > upper.length;
    Run shorter = from_the_top ? upper : lower;
    Run held = {memcpy(sorter->spare, shorter.start, shorter.length * sizeof(ValueSlot)), shorter.length};
    Merge merge = {{lower.start, lower.length + upper.length}, held, from_the_top ? lower : upper, from_the_top};
    interleave(sorter, &merge);
    place(&merge, &merge.resting, merge.resting.length);
    place(&merge, &merge.held, merge.held.length);
}

static void merge_pending(Sorter *sorter, bool is_last) {
    Run *runs = sorter->runs;
    while (sorter->run_count > 1) {
        int n = sorter->run_count - 2;
        bool is_lopsided = (n > 0 && runs[n - 1].length <= runs[n].length + runs[n + 1].length) ||
                           (n > 1 && runs[n - 2].length <= runs[n - 1].length + runs[n].length);
        if (is_last || is_lopsided) merge_runs(sorter, n - (n > 0 && runs[n - 1].length < runs[n + 1].length));
        else if (runs[n].length <= runs[n + 1].length) merge_runs(sorter, n);
        else return;
    }
}

// The run at the start of `rest`, turned round if it descends, and lengthened to `shortest` by insertion.
static Run next_run(Sorter *sorter, Run rest, ptrdiff_t shortest) {
    if (rest.length == 1) return rest;
    ValueSlot *slots = rest.start;
    bool descends = precedes(sorter, slots + 1, slots);
    ptrdiff_t length = 2;
    while (length < rest.length && precedes(sorter, slots + length, slots + length - 1) == descends) length++;
    for (ValueSlot *low = slots, *high = slots + length - 1; descends && low < high; low++, high--) {
        ValueSlot swapped = *low;
        *low = *high;
        *high = swapped;
    }
    for (; length < shortest && length < rest.length; length++) {
        ValueSlot key = slots[length];
        ptrdiff_t index = bisect(sorter, &key, slots, 0, length, true);
        for (ptrdiff_t i = length; i > index; i--) slots[i] = slots[i - 1];
        slots[index] = key;
    }
    return (Run){slots, length};
}

static void sort_as_v8(JSContext *ctx, void *slots, size_t count, void *comparison) {
    Sorter sorter = {comparison, js_malloc(ctx, (count / 2 + 1) * sizeof(ValueSlot)), GALLOP_AFTER};
    size_t shortest = count, remainder = 0;
    for (; shortest >= 64; shortest /= 2) remainder |= shortest & 1;
    for (Run rest = {slots, count}; rest.length;) {
        Run run = sorter.runs[sorter.run_count++] = next_run(&sorter, rest, shortest + remainder);
        rest = (Run){rest.start + run.length, rest.length - run.length};
        merge_pending(&sorter, false);
    }
    merge_pending(&sorter, true);
    js_free(ctx, sorter.spare);
}
