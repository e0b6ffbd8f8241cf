/* Checks exported cases on a board with no link. Compile a program that is written for poolcert.h
 * with -DPC_RUNNER, and its pc_serve does this instead. It prints through PC_WRITE. */
#include "poolcert.h"
#ifndef POOLCERT_RUNNER_H
#define POOLCERT_RUNNER_H
#include "cases.h"

static const char *const *pc_piece, *pc_next;
static size_t pc_zeros;

/* Cases are strings, in which byte 1 and then n stands for n zeros, or for a 1 if n is 255. */
static int pc_unpack(void *to, size_t bytes) {
    for (unsigned char *at = (unsigned char *)to; bytes; bytes--, at++) {
        if (!pc_zeros && !*pc_next) pc_next = *++pc_piece;
        if (!pc_zeros && (*at = (unsigned char)*pc_next++) == 1) pc_zeros = (unsigned char)*pc_next++ % 255;
        if (pc_zeros) *at = 0, pc_zeros--;
    }
    return 1;
}

/* An element as an integer in the same order, so that no floating point is needed. NaN is highest. */
static int64_t pc_rank(const void *element, const char *dtype) {
    size_t width = pc_width(dtype);
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * width - 1);
    pc_copy(&bits, element, width);
    if (*dtype == 'u' || *dtype == 'i') return (int64_t)(*dtype == 'u' ? bits : (bits ^ sign) - sign);
    uint64_t infinity = *dtype == 'b' ? 0x7f80 : width == 2 ? 0x7c00 : width == 4 ? 0x7f800000 : (uint64_t)0x7ff << 52;
    if ((bits & ~sign) > infinity) return INT64_MAX;
    return bits & sign ? -(int64_t)(bits & ~sign) : (int64_t)bits;
}

/* For each output: a byte that is 1 if it has bounds, then each element, or its lowest and highest. */
static int pc_is_right(const pc_call *call) {
    for (const pc_array *y = call->outputs; y < call->outputs + call->output_count; y++) {
        unsigned char bounded = 0, ends[16];
        size_t width = pc_width(y->dtype);
        pc_unpack(&bounded, 1);
        for (size_t at = 0; at < y->bytes; at += width) {
            int64_t got = pc_rank((const char *)y->data + at, y->dtype);
            pc_unpack(ends, width << bounded);
            if (got < pc_rank(ends, y->dtype) || got > pc_rank(ends + width * bounded, y->dtype)) return 0;
        }
    }
    return 1;
}

/* What follows `word` if the text begins with it, and otherwise null. */
static const char *pc_after(const char *text, const char *word) {
    while (*text == ' ') text++;
    while (*word && *text == *word) text++, word++;
    return !*word && *text <= ' ' ? text : 0;
}

static int pc_lists(const char *greeting, const char *key, const char *word, const char *otherwise) {
    const char *line = 0;
    for (const char *at = greeting; *at && !line; at++)
        if (at == greeting || at[-1] == '\n') line = pc_after(at, key);
    for (const char *at = line; at && *at >= ' '; at++)
        if (*at == ' ' && pc_after(at, word)) return 1;
    return !*word || (!line && pc_is(word, otherwise));
}

static int64_t pc_number(const char **text) {
    int64_t number = 0, sign = 1;
    for (; **text == ' ' || **text == '-'; ++*text) sign = **text == '-' ? -1 : 1;
    if (**text == 'i') number = INT64_MAX;
    for (; **text >= '0' && **text <= '9'; ++*text) number = 10 * number + (**text - '0');
    while (**text > ' ') ++*text;
    return sign * number;
}

/* The greeting's dtypes, layouts and limits. Limits on doubles are not looked at. */
static int pc_is_offered(const pc_call *call, const char *greeting) {
    for (const char *line = greeting; *line; line++) {
        const char *rest = pc_after(line, "limit");
        const unsigned char *field = call->fields;
        for (size_t n = 0; rest && n < call->field_count; n++, field += PC_NAME + 8 + 8 * pc_word(field + PC_NAME + 4)) {
            const char *name = (const char *)field, *numbers = pc_after(rest, name);
            if (!numbers || pc_word(field + PC_NAME) != 1) continue;
            int64_t low = pc_number(&numbers), high = pc_number(&numbers);
            for (size_t index = 0; index < pc_count(call, name); index++)
                if (pc_int(call, name, index) < low || pc_int(call, name, index) > high) return 0;
        }
    }
    return pc_lists(greeting, "layouts", pc_text(call, "layout"), "BCHW") &&
           pc_lists(greeting, "dtypes", call->inputs[pc_is(call->inputs->dtype, "bool")].dtype, "float32");
}

/* Returns 0 if some case passed and none failed. */
static inline int pc_check(const pc_op *ops, const char *greeting) {
    static unsigned char head[2048];
    size_t passed = 0, failed = 0, skipped = 0, slot;
    for (const char *const *const *op = pc_cases; *op; op++) {
        for (pc_piece = *op; *pc_piece; pc_piece++) {
            const char *id = *pc_piece;
            pc_call call;
            pc_next = "", pc_zeros = 0;
            pc_unpack(head, 8);
            size_t bytes = pc_word(head + 4);
            int fits = bytes <= sizeof head && pc_unpack(head, bytes) && pc_lay_out(head, &call, pc_unpack);
            int status = fits && pc_is_offered(&call, greeting) ? pc_run(ops, &call, &slot) : (int)PC_REFUSED;
            if (status == PC_REFUSED) skipped++;
            else if (status == PC_DONE && pc_is_right(&call)) passed++;
            else failed++, pc_say("failed: "), pc_say(id), pc_say("\n");
            while (*pc_piece) pc_piece++;
        }
    }
    pc_say_number(passed), pc_say(" passed, "), pc_say_number(failed), pc_say(" failed, ");
    pc_say_number(skipped), pc_say(" skipped\n");
    return failed || !passed;
}

#define pc_serve pc_check
#endif
