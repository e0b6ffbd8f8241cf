/* The start of a Cortex-M55 on QEMU's mps3-an547 board, with the host's streams as its link. */
enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT_EXTENDED = 0x20, APPLICATION_EXIT = 0x20026 };

static long host(long call, long first, long second, long third) {
    long arguments[] = {first, second, third};
    register long r0 __asm__("r0") = call;
    register long *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* Both calls return the number of bytes that they did not move. */
static long input, output;
#define PC_READ(to, bytes) ((bytes) - host(SYS_READ, input, (long)(to), bytes))
#define PC_WRITE(from, bytes) ((bytes) - host(SYS_WRITE, output, (long)(from), bytes))

int main(void);

void reset(void) {
    *(volatile unsigned *)0xe000ed88 |= 0xfu << 20; /* turns the vector unit on */
    __asm__ volatile("dsb; isb");
    input = host(SYS_OPEN, (long)":tt", 0, 3), output = host(SYS_OPEN, (long)":tt", 4, 3);
    host(SYS_EXIT_EXTENDED, APPLICATION_EXIT, main(), 0);
}

static void fault(void) { host(SYS_EXIT_EXTENDED, APPLICATION_EXIT, 3, 0); }

__attribute__((used, section(".vectors"))) static void (*const vectors[])(void) = {
    (void (*)(void))0x20080000, reset, fault, fault};
