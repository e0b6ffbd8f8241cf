// CUDA's vector types and math intrinsics, in plain C++.
#pragma once
#include <math.h>

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "device_on_host.h"

// A function that touches memory or waits is always inlined, so that a report has the line of its caller.
// The unoptimised build for coverage does not inline it, since its branches would count as the caller's.
#ifdef __OPTIMIZE__
#define CUDA_INLINE inline __attribute__((always_inline))
#else
#define CUDA_INLINE inline
#endif

#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_INF double(INFINITY)
#define CUDART_NAN double(NAN)
#define CUDART_MAX_NORMAL_F FLT_MAX

#define CUDA_VECTORS(name, T)                                                   \
    struct name##1 { T x; };                                                    \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                          \
    struct name##3 { T x, y, z; };                                              \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                  \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }          \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CUDA_VECTORS(float, float)
CUDA_VECTORS(double, double)
CUDA_VECTORS(char, signed char)
CUDA_VECTORS(uchar, unsigned char)
CUDA_VECTORS(short, short)
CUDA_VECTORS(ushort, unsigned short)
CUDA_VECTORS(int, int)
CUDA_VECTORS(uint, unsigned)
CUDA_VECTORS(long, long)
CUDA_VECTORS(ulong, unsigned long)
CUDA_VECTORS(longlong, long long)
CUDA_VECTORS(ulonglong, unsigned long long)

struct dim3 {
    unsigned x, y, z;
    // This is a template because CUDA's compiler lets braces narrow a size.
    template <class X = int, class Y = int, class Z = int>
    constexpr dim3(X x = 1, Y y = 1, Z z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 sizes) : dim3(sizes.x, sizes.y, sizes.z) {}
};

namespace cuda_on_host {

template <class To, class From> To same_bits(From from) { return __builtin_bit_cast(To, from); }

template <class A, class B>
using Common = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>;

// Converts to an integer as a GPU does, which saturates, and gives 0 for NaN.
template <class Integer> Integer saturated(double value) {
    using limits = std::numeric_limits<Integer>;
    if (value != value) return 0;
    return value >= double(limits::max()) ? limits::max() : Integer(std::max(value, double(limits::min())));
}

}  // namespace cuda_on_host

// For floats these ignore NaN, as CUDA's do. The plain ones also take c10::Half.
template <class A, class B> cuda_on_host::Common<A, B> max(A a, B b) { return b > a || a != a ? b : a; }
template <class A, class B> cuda_on_host::Common<A, B> min(A a, B b) { return b < a || a != a ? b : a; }
inline float max(float a, float b) { return b > a || a != a ? b : a; }
inline float min(float a, float b) { return b < a || a != a ? b : a; }

#define CUDA_LOAD(name)                                       \
    template <class T> CUDA_INLINE T name(const T* address) { \
        poolcert_require_global(address);                     \
        return *address;                                      \
    }
CUDA_LOAD(__ldg)
CUDA_LOAD(__ldca)
CUDA_LOAD(__ldcg)
CUDA_LOAD(__ldcs)
CUDA_LOAD(__ldcv)
CUDA_LOAD(__ldlu)
#define CUDA_STORE(name) template <class T, class U> CUDA_INLINE void name(T* address, U value) { *address = value; }
CUDA_STORE(__stcg)
CUDA_STORE(__stcs)
CUDA_STORE(__stwb)
CUDA_STORE(__stwt)

#define CUDA_SAME_BITS(name, From, To) inline To name(From value) { return cuda_on_host::same_bits<To>(value); }
CUDA_SAME_BITS(__float_as_int, float, int)
CUDA_SAME_BITS(__float_as_uint, float, unsigned)
CUDA_SAME_BITS(__int_as_float, int, float)
CUDA_SAME_BITS(__uint_as_float, unsigned, float)
CUDA_SAME_BITS(__double_as_longlong, double, long long)
CUDA_SAME_BITS(__longlong_as_double, long long, double)

#define CUDA_ROUNDINGS(name, Integer)                                                               \
    inline Integer name##_rn(double value) { return cuda_on_host::saturated<Integer>(rint(value)); }  \
    inline Integer name##_rz(double value) { return cuda_on_host::saturated<Integer>(trunc(value)); } \
    inline Integer name##_rd(double value) { return cuda_on_host::saturated<Integer>(floor(value)); } \
    inline Integer name##_ru(double value) { return cuda_on_host::saturated<Integer>(ceil(value)); }
CUDA_ROUNDINGS(__float2int, int)
CUDA_ROUNDINGS(__float2uint, unsigned)
CUDA_ROUNDINGS(__float2ll, long long)
CUDA_ROUNDINGS(__double2int, int)
inline float __int2float_rn(int value) { return value; }
inline float __uint2float_rn(unsigned value) { return value; }
inline float __ll2float_rn(long long value) { return value; }
inline double __int2double_rn(int value) { return value; }
inline float __double2float_rn(double value) { return value; }

#define CUDA_ARITHMETIC(prefix, T)                                        \
    inline T prefix##add_rn(T a, T b) { return a + b; }                   \
    inline T prefix##sub_rn(T a, T b) { return a - b; }                   \
    inline T prefix##mul_rn(T a, T b) { return a * b; }                   \
    inline T prefix##div_rn(T a, T b) { return a / b; }                   \
    inline T prefix##rcp_rn(T value) { return 1 / value; }                \
    inline T prefix##sqrt_rn(T value) { return sqrt(value); }
CUDA_ARITHMETIC(__f, float)
CUDA_ARITHMETIC(__d, double)
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __saturatef(float value) { return min(max(value, 0.f), 1.f); }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline float __frsqrt_rn(float value) { return rsqrtf(value); }
template <class T> T rsqrt(T value) { return 1 / sqrt(value); }
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf

inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return __uint128_t(a) * b >> 64; }
inline int __mul24(int a, int b) { return int64_t(a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(uint64_t bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
