// QuickJS's regular expressions, with a look at the next character before each choice.
//
// Its matcher tries one way at every `|`, `*`, `+`, `?` and starting position, and saves the other for later. After a
// pattern is compiled, each such split gets the Latin-1 characters with which each way can begin. A way that cannot
// begin is then never tried or saved, and a loop over one class of characters becomes a loop in C.
#include "guest.h"

typedef struct {
    uint8_t bits[32];
} CharacterSet;

typedef struct __attribute__((packed)) {
    int32_t first_way, second_way; // from this guide
    CharacterSet begins_first, begins_second;
    CharacterSet repeated; // by a pattern that starts with `x+`: if it fails at one of a run, it fails at the rest
    CharacterSet skipped;  // for which all that the split can do is to consume the character and come back
} Guide;

struct DynBuf;
static void add_guides(struct DynBuf *code, bool is_unicode);

static inline bool contains(const CharacterSet *set, uint32_t character) {
    return set->bits[character / 8] >> character % 8 & 1;
}

static __attribute__((noinline)) const uint8_t *skip_set(const CharacterSet *set, const uint8_t *at, const uint8_t *end,
                                                         bool is_wide) {
    if (is_wide)
        while (at < end && !at[1] && contains(set, *at)) at += 2;
    else
        while (at < end && contains(set, *at)) at++;
    return at;
}

// The character at `at`, or -1 if a guide knows nothing about it.
static inline int latin1_at(const uint8_t *at, const uint8_t *end, bool is_wide) {
    return at == end || (is_wide && at[1]) ? -1 : *at;
}

#include "libregexp.c"

#define IN_ORDER(a, b, c, d) \
    (FOLLOWS(REOP_##a, 1, REOP_##b) && FOLLOWS(REOP_##b, 1, REOP_##c) && FOLLOWS(REOP_##c, 1, REOP_##d))
static_assert(IN_ORDER(char, char_i, char32, char32_i) && IN_ORDER(dot, any, space, not_space) &&
                  IN_ORDER(range, range_i, range32, range32_i) &&
                  IN_ORDER(match, lookahead_match, negative_lookahead_match, save_start) &&
                  IN_ORDER(back_reference, back_reference_i, backward_back_reference, backward_back_reference_i) &&
                  IN_ORDER(loop, loop_split_goto_first, loop_split_next_first, loop_check_adv_split_goto_first) &&
                  FOLLOWS(REOP_loop, 4, REOP_loop_check_adv_split_next_first),
              "the analysis knows each kind of instruction by its range");
static_assert(REOP_COUNT == 46, "the analysis steps over an instruction that it does not know");

// How many instructions one question about a way may follow. Past that, anything may begin it.
#define STEP_BUDGET 64

typedef struct {
    const uint8_t *code;
    bool is_unicode;
    int steps_left;
} Analysis;

static void add_range(CharacterSet *set, uint32_t low, uint32_t high) {
    for (uint32_t character = low; character <= high && character <= 0xff; character++) {
        if (character % 8 == 0 && character + 7 <= high) set->bits[character / 8] = 0xff, character += 7;
        else set->bits[character / 8] |= 1 << character % 8;
    }
}

static void add_folded_range(CharacterSet *set, uint32_t low, uint32_t high, bool is_unicode) {
    static uint16_t folded[2][256];
    uint16_t *table = folded[is_unicode];
    if (!table[0xff])
        for (int character = 0; character <= 0xff; character++)
            table[character] = lre_canonicalize(character, is_unicode);
    for (int character = 0; character <= 0xff; character++)
        if (table[character] >= low && table[character] <= high) set->bits[character / 8] |= 1 << character % 8;
}

static int instruction_size(const uint8_t *at) {
    int size = reopcode_info[*at].size;
    if (*at == REOP_range || *at == REOP_range_i) return size + 4 * get_u16(at + 1);
    if (*at == REOP_range32 || *at == REOP_range32_i) return size + 8 * get_u16(at + 1);
    return *at >= REOP_back_reference && *at <= REOP_backward_back_reference_i ? size + at[1] : size;
}

// Every instruction that jumps ends with the distance.
static int jump_target(const uint8_t *code, int position) {
    int next = position + instruction_size(code + position);
    return next + (int32_t)get_u32(code + next - 4);
}

// If this instruction matches exactly one character, adds those that it matches.
static bool add_matched(CharacterSet *set, const uint8_t *at, bool is_unicode) {
    int opcode = *at, count = 1;
    bool is_long =
        opcode == REOP_char32 || opcode == REOP_char32_i || opcode == REOP_range32 || opcode == REOP_range32_i;
    bool folds = opcode == REOP_char_i || opcode == REOP_char32_i || opcode == REOP_range_i || opcode == REOP_range32_i;
    bool is_range = opcode >= REOP_range && opcode <= REOP_range32_i;
    if (opcode >= REOP_dot && opcode <= REOP_not_space) {
        CharacterSet listed = {0};
        if (opcode == REOP_dot) add_range(&listed, '\n', '\n'), add_range(&listed, '\r', '\r');
        else if (opcode != REOP_any)
            add_range(&listed, '\t', '\r'), add_range(&listed, ' ', ' '), add_range(&listed, 0xa0, 0xa0);
        for (int i = 0; i < 32; i++) set->bits[i] |= opcode == REOP_space ? listed.bits[i] : ~listed.bits[i];
        return true;
    }
    if (!is_range && (opcode < REOP_char || opcode > REOP_char32_i)) return false;
    if (is_range) count = get_u16(at + 1), at += 2;
    for (at++; count--; at += is_long ? 8 : 4) {
        uint32_t low = is_long ? get_u32(at) : get_u16(at), high = !is_range ? low
                                                                   : is_long ? get_u32(at + 4)
                                                                             : get_u16(at + 2);
        if (low > 0x3ff) break; // no Latin-1 character folds to one above
        if (folds) add_folded_range(set, low, high, is_unicode);
        else add_range(set, low, high);
    }
    return true;
}

// Adds at least every character at which a match from `position` can succeed.
static void add_beginnings(Analysis *analysis, CharacterSet *set, int position) {
    while (analysis->steps_left-- > 0) {
        const uint8_t *at = analysis->code + position;
        if (add_matched(set, at, analysis->is_unicode) || *at == REOP_line_end) return;
        if (*at == REOP_line_end_m) return add_range(set, '\n', '\r');
        if (*at == REOP_prev || (*at >= REOP_match && *at <= REOP_negative_lookahead_match) ||
            (*at >= REOP_back_reference && *at <= REOP_backward_back_reference_i))
            break;
        bool only_jumps = *at == REOP_goto || *at == REOP_lookahead || *at == REOP_negative_lookahead;
        bool may_jump = *at == REOP_split_goto_first || *at == REOP_split_next_first ||
                        (*at >= REOP_loop && *at <= REOP_loop_check_adv_split_next_first);
        if (may_jump) add_beginnings(analysis, set, jump_target(analysis->code, position));
        position = only_jumps ? jump_target(analysis->code, position) : position + instruction_size(at);
    }
    add_range(set, 0, 0xff);
}

static CharacterSet beginnings(const uint8_t *code, int position, bool is_unicode) {
    CharacterSet set = {0};
    add_beginnings(&(Analysis){code, is_unicode, STEP_BUDGET}, &set, position);
    return set;
}

// Whether the way at `position` matches one character, and returns to `split`.
static bool is_simple_loop(const uint8_t *code, int position, int split) {
    int next = position + instruction_size(code + position);
    return (next == split || (code[next] == REOP_goto && jump_target(code, next) == split)) &&
           add_matched(&(CharacterSet){0}, code + position, false);
}

static bool always_matches(const uint8_t *at) {
    while (*at == REOP_save_end) at += instruction_size(at);
    return *at == REOP_match;
}

static Guide guide_for(const uint8_t *code, int split, bool is_unicode) {
    int next = split + instruction_size(code + split), target = jump_target(code, split);
    int first = code[split] == REOP_split_next_first ? next : target, second = next + target - first;
    Guide guide = {first, second, beginnings(code, first, is_unicode), beginnings(code, second, is_unicode)};
    int opening = split == RE_HEADER_LEN ? first + instruction_size(code + first) : 0;
    if (opening && code[opening] != REOP_match) {
        int closing = opening + instruction_size(code + opening);
        if (code[closing] == REOP_split_goto_first && jump_target(code, closing) == opening)
            add_matched(&guide.repeated, code + opening, is_unicode);
    }
    // The second way of the first split tries the next starting position, which `^` makes futile.
    if (opening && code[opening] == REOP_line_start) {
        guide.begins_second = (CharacterSet){0};
    } else if (is_simple_loop(code, first, split)) {
        bool never_gives_back = always_matches(code + second);
        for (int i = 0; i < 32; i++)
            guide.skipped.bits[i] =
                guide.begins_first.bits[i] & (never_gives_back ? 0xff : ~guide.begins_second.bits[i]);
    } else if (is_simple_loop(code, second, split)) {
        for (int i = 0; i < 32; i++) guide.skipped.bits[i] = guide.begins_second.bits[i] & ~guide.begins_first.bits[i];
    }
    return guide;
}

// The guides follow the instructions. Each split becomes a `guided_split`, whose distance leads to its guide.
static void add_guides(DynBuf *code, bool is_unicode) {
    int end = code->size;
    for (int position = RE_HEADER_LEN; position < end; position += instruction_size(code->buf + position)) {
        if (code->buf[position] != REOP_split_goto_first && code->buf[position] != REOP_split_next_first) continue;
        Guide guide = guide_for(code->buf, position, is_unicode);
        guide.first_way -= code->size;
        guide.second_way -= code->size;
        dbuf_put(code, (const uint8_t *)&guide, sizeof guide);
    }
    for (int position = RE_HEADER_LEN, guide = end; position < end;
         position += instruction_size(code->buf + position)) {
        if (code->buf[position] != REOP_split_goto_first && code->buf[position] != REOP_split_next_first) continue;
        code->buf[position] = REOP_guided_split;
        put_u32(code->buf + position + 1, guide - (position + 1));
        guide += sizeof(Guide);
    }
}
