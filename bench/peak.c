/* The most multiply-adds that a core can do with each x86 instruction set, for bench/peak.py. */
#include <stddef.h>
#include <string.h>

enum { REPEATS = 500000, CHAINS = 12 };

#define EACH_CHAIN(code)              \
    for (int i = 0; i < REPEATS; i++) \
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" code "\n.endr" ::)

/* Runs for a few milliseconds on registers that hold 0. Returns the multiply-adds that it did, or
 * 0 for an instruction set that it does not know. For AVX2's integers it is the exact form. */
__attribute__((visibility("default"))) double spin(const char *isa, int is_integer)
{
    double each = 0;
#ifdef __x86_64__
    if (strncmp(isa, "avx", 3) != 0)
        return 0;
    __asm__ volatile("vzeroall" ::
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                           "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    if (strcmp(isa, "avx512") == 0 && is_integer) {
        EACH_CHAIN("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n");
        each = 64;
    } else if (strcmp(isa, "avx512") == 0) {
        EACH_CHAIN("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\n");
        each = 16;
    } else if (!is_integer) {
        EACH_CHAIN("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\n");
        each = 8;
    } else if (strcmp(isa, "avxvnni") == 0) {
        EACH_CHAIN("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\n");
        each = 32;
    } else {
        EACH_CHAIN("vpmaddwd %%ymm14, %%ymm15, %%ymm13\nvpaddd %%ymm13, %%ymm\\n, %%ymm\\n");
        each = 16;
    }
    __asm__ volatile("vzeroupper" ::);
#else
    (void)isa;
    (void)is_integer;
#endif
    return each * REPEATS * CHAINS;
}
