/* Linked into each counting build: the door to libgcov, and the operands of comparisons. */

#if __GNUC__ < 12
#error "counting needs gcc 12 or later"
#endif

/* The flags that instrument the library apply to this file too. */
#define PLAIN __attribute__((no_profile_instrument_function, no_sanitize_coverage))
#define PUBLIC __attribute__((visibility("default")))
#define PRIVATE __attribute__((visibility("hidden")))
#define SLOTS 4096

void __gcov_dump(void);
void __gcov_reset(void);
extern PRIVATE void *__gcov_root; /* it starts with the list of units */

/* One for each comparison that was reached. comparisons.py reads them. */
struct nearest {
    long long address, left, right;
    unsigned long long distance;
};

PUBLIC struct nearest poolcert_nearest[SLOTS];
PUBLIC int poolcert_tracing;

PLAIN PUBLIC void poolcert_dump(void) {
    __gcov_dump();
    __gcov_reset();
}

/* At exit libgcov would write the units' files once more, into the build's folder. */
PLAIN __attribute__((destructor)) static void forget_units(void) { __gcov_root = 0; }

/* Threads may race here. That can only misguide the search, never change a count. */
PLAIN static void note(long long address, long long left, long long right) {
    unsigned long long high = left > right ? left : right, low = left > right ? right : left;
    unsigned tries;
    for (tries = 0; tries < SLOTS; tries++) {
        struct nearest *slot = &poolcert_nearest[((unsigned long long)address + tries) % SLOTS];
        if (slot->address && slot->address != address) {
            continue;
        }
        if (!slot->address || high - low < slot->distance) {
            slot->address = address;
            slot->left = left;
            slot->right = right;
            slot->distance = high - low;
        }
        return;
    }
}

#define CALLBACK(name, type, first, second)                                       \
    PLAIN PRIVATE void __sanitizer_cov_trace_##name(type first, type second) {    \
        if (poolcert_tracing) {                                                   \
            note((long long)__builtin_return_address(0), left, right);            \
        }                                                                         \
    }
/* gcc passes a constant first, wherever it was written. */
#define CALLBACKS(bytes, type)              \
    CALLBACK(cmp##bytes, type, left, right) \
    CALLBACK(const_cmp##bytes, type, right, left)

CALLBACKS(1, signed char)
CALLBACKS(2, short)
CALLBACKS(4, int)
CALLBACKS(8, long long)

PLAIN PRIVATE void __sanitizer_cov_trace_cmpf(float left, float right) {}
PLAIN PRIVATE void __sanitizer_cov_trace_cmpd(double left, double right) {}
PLAIN PRIVATE void __sanitizer_cov_trace_switch(long long value, long long *cases) {}
