/* Serves kernels to poolcert over standard input and output, in version 1 of its protocol.
 *
 * Include it first, and in one file. It is C99 and C++, for a little-endian processor. Write a
 * function for each op, and return pc_serve(ops, greeting) from main. Before it, you may define:
 *   PC_READ(to, bytes), PC_WRITE(from, bytes)   the link; they return how many bytes they moved
 *   PC_BYTES                                    the room for a call's arrays
 *   PC_PAGES 0                                  canaries alone, even where there are pages
 *   PC_RUNNER                                   check the cases of `poolcert export --format c` instead
 */
#ifndef POOLCERT_H
#define POOLCERT_H

#ifndef PC_PAGES
#if defined(__unix__) || defined(__APPLE__)
#define PC_PAGES 1
#else
#define PC_PAGES 0
#endif
#endif
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE 1
#endif
#include <stddef.h>
#include <stdint.h>
#if PC_PAGES
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#ifndef PC_READ
#include <stdio.h>
#include <unistd.h>
#define PC_READ(to, bytes) read(0, to, bytes)
#define PC_WRITE(from, bytes) (fflush(stdout), write(1, from, bytes)) /* so a stray print shows */
#endif
#ifndef PC_BYTES
#if PC_PAGES
#define PC_BYTES 67108864
#else
#define PC_BYTES 32768
#endif
#endif

#if defined(__aarch64__)
#define PC_PROCESSOR "aarch64"
#elif defined(__ARM_FEATURE_MVE)
#define PC_PROCESSOR "Cortex-M with Helium"
#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define PC_PROCESSOR "Cortex-M"
#elif defined(__arm__)
#define PC_PROCESSOR "arm"
#elif defined(__riscv)
#define PC_PROCESSOR "riscv"
#elif defined(__x86_64__)
#define PC_PROCESSOR "x86_64"
#else
#define PC_PROCESSOR "unknown"
#endif

enum { PC_DONE, PC_REFUSED, PC_FAILED, PC_STRAYED }; /* an op's function returns one of the first three */
enum { PC_ARRAYS = 8, PC_RANK = 8, PC_NAME = 32, PC_CANARY = 32, PC_POISON = 0x7f, PC_MAGIC = 0x31524350 };

typedef struct {
    void *data; /* row-major. An output starts out poisoned */
    const char *dtype;
    size_t bytes, rank, shape[PC_RANK];
} pc_array;

typedef struct {
    const char *op;
    pc_array *inputs, *outputs;
    size_t input_count, output_count, field_count;
    const unsigned char *fields;
} pc_call;

typedef struct {
    const char *name;
    int (*function)(const pc_call *);
} pc_op;

typedef struct {
    int size, outputs, kernel, stride, dilation, before, after;
} pc_axis;

/* ---- For an op's function ---- */

static inline int pc_is(const char *text, const char *other) {
    while (*text && *text == *other) text++, other++;
    return *text == *other;
}

static inline void pc_copy(void *to, const void *from, size_t bytes) {
    while (bytes--) ((char *)to)[bytes] = ((const char *)from)[bytes];
}

static inline size_t pc_word(const unsigned char *at) {
    return at[0] | (size_t)at[1] << 8 | (size_t)at[2] << 16 | (size_t)at[3] << 24;
}

/* A field's values, or null if the call has no such field. */
static inline const unsigned char *pc_field(const pc_call *call, const char *name) {
    const unsigned char *at = call->fields;
    for (size_t n = 0; n < call->field_count; n++, at += PC_NAME + 8 + 8 * pc_word(at + PC_NAME + 4))
        if (pc_is((const char *)at, name)) return at + PC_NAME + 8;
    return 0;
}

static inline size_t pc_count(const pc_call *call, const char *name) {
    const unsigned char *values = pc_field(call, name);
    return values ? pc_word(values - 4) : 0;
}

/* These give 0 or "" for what the call lacks. */
static inline int64_t pc_int(const pc_call *call, const char *name, size_t index) {
    int64_t value = 0;
    if (index < pc_count(call, name)) pc_copy(&value, pc_field(call, name) + 8 * index, 8);
    return value;
}

static inline double pc_double(const pc_call *call, const char *name) {
    double value = 0;
    if (pc_count(call, name)) pc_copy(&value, pc_field(call, name), 8);
    return value;
}

static inline const char *pc_text(const pc_call *call, const char *name) {
    return pc_count(call, name) ? (const char *)pc_field(call, name) : "";
}

/* A spatial axis of a sliding window, counted in (D, H, W) order: in 2-D, 0 is H and 1 is W. */
static inline pc_axis pc_axis_of(const pc_call *call, size_t axis) {
    pc_axis one = {(int)pc_int(call, "input_size", axis), (int)pc_int(call, "output_size", axis),
                   (int)pc_int(call, "kernel", axis),     (int)pc_int(call, "stride", axis),
                   (int)pc_int(call, "dilation", axis),   (int)pc_int(call, "pads", 2 * axis),
                   (int)pc_int(call, "pads", 2 * axis + 1)};
    return one;
}

/* ---- The link ---- */

static int pc_receive(void *to, size_t bytes) {
    for (long got; bytes; bytes -= (size_t)got, to = (char *)to + got)
        if ((got = (long)PC_READ(to, bytes)) <= 0) return 0;
    return 1;
}

static void pc_send(const void *from, size_t bytes) {
    for (long sent; bytes; bytes -= (size_t)sent, from = (const char *)from + sent)
        if ((sent = (long)PC_WRITE(from, bytes)) <= 0) return;
}

static size_t pc_length(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

static void pc_say(const char *text) { pc_send(text, pc_length(text)); }

static void pc_begin_reply(int status, size_t bytes) {
    uint32_t words[3] = {PC_MAGIC, (uint32_t)status, (uint32_t)bytes};
    pc_send(words, sizeof words);
}

static void pc_reply(int status, const char *text, const char *more) {
    pc_begin_reply(status, pc_length(text) + pc_length(more));
    pc_say(text), pc_say(more);
}

/* ---- Memory: each array lies between canaries, or against a guard page where there are pages ---- */

static pc_array pc_arrays[PC_ARRAYS];
static unsigned char *pc_starts[PC_ARRAYS], *pc_ends[PC_ARRAYS]; /* of an array with its canaries */
static size_t pc_inputs;

static const char *pc_title(size_t slot) { return slot < pc_inputs ? "an input" : "an output"; }

#if PC_PAGES
enum { PC_GUARD = 1 << 20, PC_ROOM = (PC_BYTES / 65536 + 2) * 65536 };
static unsigned char *pc_rooms[PC_ARRAYS];

static void pc_on_fault(int number, siginfo_t *info, void *context) {
    (void)context;
    for (size_t slot = 0; slot < PC_ARRAYS; slot++) {
        uintptr_t at = (uintptr_t)info->si_addr + PC_GUARD - (uintptr_t)pc_rooms[slot];
        if (pc_rooms[slot] && at < (uintptr_t)PC_ROOM + 2 * PC_GUARD) {
            pc_reply(PC_STRAYED, at < PC_GUARD ? "touched memory before " : "touched memory past the end of ", pc_title(slot));
            _exit(1);
        }
    }
    signal(number, SIG_DFL);
}

static unsigned char *pc_place(size_t slot, size_t bytes, int at_end) {
    static struct sigaction action;
    if (!pc_rooms[slot]) {
        void *all = mmap(0, (size_t)PC_ROOM + 2 * PC_GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
        pc_rooms[slot] = (unsigned char *)all + PC_GUARD;
        mprotect(pc_rooms[slot], PC_ROOM, PROT_READ | PROT_WRITE);
        action.sa_sigaction = pc_on_fault, action.sa_flags = SA_SIGINFO;
        sigaction(SIGSEGV, &action, 0), sigaction(SIGBUS, &action, 0);
    }
    pc_starts[slot] = pc_rooms[slot] + (at_end ? PC_ROOM - bytes - PC_CANARY : 0);
    pc_ends[slot] = pc_starts[slot] + bytes + PC_CANARY;
    return pc_starts[slot] + (at_end ? PC_CANARY : 0);
}
#else
static unsigned char *pc_place(size_t slot, size_t bytes, int at_end) {
    static uint64_t room[(PC_BYTES + PC_ARRAYS * (2 * PC_CANARY + 8)) / 8 + 1];
    (void)at_end;
    pc_starts[slot] = slot ? pc_ends[slot - 1] : (unsigned char *)room;
    pc_ends[slot] = pc_starts[slot] + (bytes + 7) / 8 * 8 + 2 * PC_CANARY;
    return pc_starts[slot] + PC_CANARY;
}
#endif

static void pc_poison(unsigned char *at, const unsigned char *end) {
    while (at < end) *at++ = PC_POISON;
}

static uint32_t pc_checksum(const unsigned char *at, const unsigned char *end) {
    uint32_t sum = 0;
    for (; end - at >= 4; at += 4) sum = (sum << 5) + sum + (uint32_t)pc_word(at);
    while (at < end) sum = (sum << 5) + sum + *at++;
    return sum;
}

/* Of all that a kernel must leave alone: the canaries, and an input too. */
static uint32_t pc_seal(size_t slot) {
    const unsigned char *data = (const unsigned char *)pc_arrays[slot].data;
    if (slot < pc_inputs) return pc_checksum(pc_starts[slot], pc_ends[slot]);
    return pc_checksum(pc_starts[slot], data) + 3 * pc_checksum(data + pc_arrays[slot].bytes, pc_ends[slot]);
}

/* ---- Counts, in the copy that is built with gcc's counters ---- */

#ifdef PC_COUNTED
#ifdef __cplusplus
extern "C" {
#endif
#include <gcov.h>
extern const struct gcov_info *const __start_gcov_info[], *const __stop_gcov_info[];
#ifdef __cplusplus
}
#endif
#define PC_UNCOUNTED __attribute__((no_profile_instrument_function))
static unsigned char pc_counts[PC_PAGES ? 1 << 22 : 1 << 13];
static size_t pc_counted, pc_counts_start;

PC_UNCOUNTED static void pc_on_counts(const void *data, unsigned bytes, void *unused) {
    (void)unused;
    for (unsigned n = 0; n < bytes && pc_counted < sizeof pc_counts; n++)
        pc_counts[pc_counted++] = ((const unsigned char *)data)[n];
}

PC_UNCOUNTED static void pc_on_file(const char *path, void *unused) {
    uint32_t length = (uint32_t)pc_length(path);
    pc_on_counts(&length, 4, unused), pc_on_counts(path, length, unused);
    pc_on_counts(&length, 4, unused); /* is filled in later */
    pc_counts_start = pc_counted;
}

static void pc_send_counts(void) {
    const struct gcov_info *const *info = __start_gcov_info;
    __asm__("" : "+r"(info)); /* or the compiler takes the two ends for different arrays */
    for (pc_counted = 0; info != __stop_gcov_info; info++) {
        __gcov_info_to_gcda(*info, pc_on_file, pc_on_counts, 0, 0);
        uint32_t length = (uint32_t)(pc_counted - pc_counts_start);
        pc_copy(pc_counts + pc_counts_start - 4, &length, 4);
    }
    if (pc_counted == sizeof pc_counts) pc_reply(PC_FAILED, "pc_counts is too small", "");
    else pc_begin_reply(PC_DONE, pc_counted), pc_send(pc_counts, pc_counted);
}
#else
static void pc_send_counts(void) { pc_reply(PC_REFUSED, "it was built without PC_COUNTED", ""); }
#endif

/* ---- The server ---- */

static size_t pc_width(const char *dtype) {
    size_t bits = 0;
    for (; *dtype; dtype++) bits = *dtype >= '0' && *dtype <= '9' ? 10 * bits + (size_t)(*dtype - '0') : 0;
    return bits ? bits / 8 : 1;
}

/* Reads the inputs that a request's head describes. */
static int pc_lay_out(const unsigned char *head, pc_call *call, int (*receive)(void *, size_t)) {
    const unsigned char *at = call->fields = head + PC_NAME + 16;
    call->op = (const char *)head, call->field_count = pc_word(head + PC_NAME);
    pc_inputs = call->input_count = pc_word(head + PC_NAME + 4);
    call->output_count = pc_word(head + PC_NAME + 8);
    call->inputs = pc_arrays, call->outputs = pc_arrays + pc_inputs;
    if (pc_inputs + call->output_count > PC_ARRAYS || pc_int(call, "bytes", 0) > PC_BYTES) return 0;
    for (size_t n = 0; n < call->field_count; n++) at += PC_NAME + 8 + 8 * pc_word(at + PC_NAME + 4);
    for (size_t slot = 0; slot < pc_inputs + call->output_count; slot++) {
        pc_array *array = pc_arrays + slot;
        array->dtype = (const char *)at, array->bytes = pc_width(array->dtype);
        if ((array->rank = pc_word(at += PC_NAME)) > PC_RANK) return 0;
        for (size_t axis = 0; axis < array->rank; axis++) array->bytes *= array->shape[axis] = pc_word(at += 4);
        at += 4;
        array->data = pc_place(slot, array->bytes, pc_word(head + PC_NAME + 12) & 1);
        unsigned char *data = (unsigned char *)array->data;
        pc_poison(pc_starts[slot], data), pc_poison(data + (slot < pc_inputs) * array->bytes, pc_ends[slot]);
        if (slot < pc_inputs && !receive(array->data, array->bytes)) return 0;
    }
    return 1;
}

/* Returns a reply's status. For PC_STRAYED, `slot` is the array. */
static int pc_run(const pc_op *op, const pc_call *call, size_t *slot) {
    size_t arrays = pc_inputs + call->output_count;
    uint32_t seals[PC_ARRAYS];
    while (op->name && !pc_is(op->name, call->op)) op++;
    for (*slot = 0; *slot < arrays; ++*slot) seals[*slot] = pc_seal(*slot);
    int status = op->name ? op->function(call) : (int)PC_REFUSED;
    for (*slot = 0; *slot < arrays; ++*slot)
        if (seals[*slot] != pc_seal(*slot)) return PC_STRAYED;
    return status == PC_DONE || status == PC_REFUSED ? status : (int)PC_FAILED;
}

static void pc_answer(const pc_op *ops, const pc_call *call) {
    size_t slot, bytes = 0;
    int status = pc_run(ops, call, &slot);
    if (status == PC_STRAYED) {
        pc_reply(status, slot < pc_inputs ? "wrote into or beside " : "wrote outside ", pc_title(slot));
    } else if (status != PC_DONE) {
        pc_reply(status, call->op, " did not return PC_DONE");
    } else {
        for (slot = 0; slot < call->output_count; slot++) bytes += call->outputs[slot].bytes;
        uint32_t small[PC_PAGES ? 1024 : 16];
        if (call->output_count == 1 && bytes <= sizeof small - 12) { /* in one write, which wakes the reader once */
            small[0] = PC_MAGIC, small[1] = PC_DONE, small[2] = (uint32_t)bytes;
            pc_copy(small + 3, call->outputs->data, bytes), pc_send(small, 12 + bytes);
            return;
        }
        pc_begin_reply(PC_DONE, bytes);
        for (slot = 0; slot < call->output_count; slot++) pc_send(call->outputs[slot].data, call->outputs[slot].bytes);
    }
}

static void pc_say_number(size_t number) {
    char digit[2] = {(char)('0' + number % 10), 0};
    if (number > 9) pc_say_number(number / 10);
    pc_say(digit);
}

/* `ops` ends with a null name. `greeting` has further lines, each with its newline, such as
 * "dtypes int8\n" or "limit dilation 1 1\n". Returns when the input ends. */
static inline int pc_serve(const pc_op *ops, const char *greeting) {
    static unsigned char head[PC_PAGES ? 1 << 22 : 2048];
    pc_call call;
    pc_say("poolcert 1\nprocessor " PC_PROCESSOR "\nlimit arrays 0 8\nlimit rank 0 8\nlimit bytes 0 ");
    pc_say_number(PC_BYTES), pc_say("\nops");
    for (const pc_op *op = ops; op->name; op++) pc_say(" "), pc_say(op->name);
    pc_say("\n"), pc_say(greeting), pc_say("\n");
    while (pc_receive(head, 8)) {
        size_t bytes = pc_word(head + 4);
        if (pc_word(head) == 2) {
            pc_send_counts();
        } else if (bytes <= sizeof head && pc_receive(head, bytes) && pc_lay_out(head, &call, pc_receive)) {
            pc_answer(ops, &call);
        } else {
            pc_reply(PC_FAILED, "a request is too large; give \"elements\" a limit", "");
            return 2;
        }
    }
    return 0;
}

#ifdef PC_RUNNER
#include "runner.h"
#endif
#endif
