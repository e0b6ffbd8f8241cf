// CUDA's vector types, 16-bit floats and math intrinsics, in plain C++.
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

#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN

struct dim3 {
    unsigned x, y, z;
    // A template, since CUDA's compiler lets braces narrow a size.
    template <class X = int, class Y = int, class Z = int>
    constexpr dim3(X x = 1, Y y = 1, Z z = 1) : x(x), y(y), z(z) {}
};

// Without CUDA's alignment, since arrays that end at a guard page do not have it.
#define CUDA_VECTORS(name, T)                                                   \
    struct name##2 { T x, y; };                                                 \
    struct name##3 { T x, y, z; };                                              \
    struct name##4 { T x, y, z, w; };                                           \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                  \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }          \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CUDA_VECTORS(float, float)
CUDA_VECTORS(double, double)
CUDA_VECTORS(int, int)
CUDA_VECTORS(uint, unsigned)

namespace cuda_on_host {

template <class To, class From> To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <bool is_brain> struct Narrow {
    uint16_t bits;
    Narrow() = default;
    Narrow(float value) {
        uint32_t wide = same_bits<uint32_t>(value);
        if (!is_brain) bits = same_bits<uint16_t>(_Float16(value));
        else bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    operator float() const {
        return is_brain ? same_bits<float>(uint32_t(bits) << 16) : float(same_bits<_Float16>(bits));
    }
    Narrow& operator+=(float other) { return *this = *this + other; }
    Narrow& operator-=(float other) { return *this = *this - other; }
    Narrow& operator*=(float other) { return *this = *this * other; }
    Narrow& operator/=(float other) { return *this = *this / other; }
};

template <class A, class B>
using Common = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>;

}  // namespace cuda_on_host

using __half = cuda_on_host::Narrow<false>;
using __nv_bfloat16 = cuda_on_host::Narrow<true>;
using half = __half;
using nv_bfloat16 = __nv_bfloat16;
struct __half2 { __half x, y; };
using half2 = __half2;

inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline __nv_bfloat16 __float2bfloat16(float value) { return value; }
inline float __half2float(__half value) { return value; }
inline float __bfloat162float(__nv_bfloat16 value) { return value; }
inline float2 __half22float2(__half2 pair) { return {pair.x, pair.y}; }
inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
template <class T> T __hadd(T a, T b) { return a + b; }
template <class T> T __hsub(T a, T b) { return a - b; }
template <class T> T __hmul(T a, T b) { return a * b; }
template <class T> T __hdiv(T a, T b) { return a / b; }
template <class T> T __hmax(T a, T b) { return fmaxf(a, b); }
template <class T> T __hmin(T a, T b) { return fminf(a, b); }
template <class T> bool __hgt(T a, T b) { return a > b; }
template <class T> bool __hlt(T a, T b) { return a < b; }
inline __half2 __hadd2(__half2 a, __half2 b) { return {a.x + b.x, a.y + b.y}; }
inline __half2 __hmax2(__half2 a, __half2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }

// For floats these ignore NaN, as CUDA's do. std::max is a better match where both are visible.
template <class A, class B> cuda_on_host::Common<A, B> max(A a, B b) { return b > a || a != a ? b : a; }
template <class A, class B> cuda_on_host::Common<A, B> min(A a, B b) { return b < a || a != a ? b : a; }

template <class T> T __ldg(const T* address) { return *address; }
inline int __float_as_int(float value) { return cuda_on_host::same_bits<int>(value); }
inline unsigned __float_as_uint(float value) { return __float_as_int(value); }
inline float __int_as_float(int bits) { return cuda_on_host::same_bits<float>(bits); }
inline float __uint_as_float(unsigned bits) { return __int_as_float(bits); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float value) { return 1 / value; }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
#define __expf expf
#define __logf logf
#define __powf powf
