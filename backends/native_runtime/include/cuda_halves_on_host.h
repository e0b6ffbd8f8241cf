// CUDA's 16-bit floats and their pairs. Each operation rounds, as it does on a GPU.
#pragma once
#include "cuda_types_on_host.h"

namespace cuda_on_host {

template <bool is_brain> struct Narrow {
    uint16_t bits;
    Narrow() = default;
    template <class T> requires std::is_convertible_v<T, float> Narrow(T given) {
        float value = given;
        uint32_t wide = same_bits<uint32_t>(value);
        if (!is_brain) bits = same_bits<uint16_t>(_Float16(value));
        else bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    CUDA_INLINE operator float() const {
        return is_brain ? same_bits<float>(uint32_t(bits) << 16) : float(same_bits<_Float16>(bits));
    }
    // Converts to torch's c10::Half and c10::BFloat16.
    template <class T> requires requires { T::from_bits(); } operator T() const { return T(float(*this)); }
};

template <class T> struct alignas(4) Pair { T x, y; };

template <bool is_brain> Narrow<is_brain> operator-(Narrow<is_brain> a) { return -float(a); }
template <class T> Pair<T> operator-(Pair<T> a) { return {-a.x, -a.y}; }

#define CUDA_OPERATOR(sign)                                                                   \
    template <bool is_brain> Narrow<is_brain> operator sign(Narrow<is_brain> a, Narrow<is_brain> b) { \
        return float(a) sign float(b);                                                        \
    }                                                                                         \
    template <bool is_brain> CUDA_INLINE Narrow<is_brain>& operator sign##=(Narrow<is_brain>& a, float b) { \
        return a = float(a) sign b;                                                           \
    }                                                                                         \
    template <class T> Pair<T> operator sign(Pair<T> a, Pair<T> b) { return {a.x sign b.x, a.y sign b.y}; } \
    template <class T> CUDA_INLINE Pair<T>& operator sign##=(Pair<T>& a, Pair<T> b) { return a = a sign b; }
CUDA_OPERATOR(+)
CUDA_OPERATOR(-)
CUDA_OPERATOR(*)
CUDA_OPERATOR(/)

}  // namespace cuda_on_host

using __half = cuda_on_host::Narrow<false>;
using __nv_bfloat16 = cuda_on_host::Narrow<true>;
using __half2 = cuda_on_host::Pair<__half>;
using __nv_bfloat162 = cuda_on_host::Pair<__nv_bfloat16>;
using half = __half;
using half2 = __half2;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDA_BINARY(name, T, result)                                                    \
    inline T name(T narrow_a, T narrow_b) {                                             \
        float a = narrow_a, b = narrow_b;                                               \
        return result;                                                                  \
    }
#define CUDA_BINARY_WITH_PAIRS(name, suffix, T, result)                                 \
    CUDA_BINARY(name##suffix, T, result)                                                \
    inline cuda_on_host::Pair<T> name##2##suffix(cuda_on_host::Pair<T> a, cuda_on_host::Pair<T> b) { \
        return {name##suffix(a.x, b.x), name##suffix(a.y, b.y)};                        \
    }
#define CUDA_COMPARISON(name, T, sign) inline bool name(T a, T b) { return float(a) sign float(b); }

// Defines the functions of one 16-bit type. `name` is the type as the conversions spell it.
#define CUDA_NARROW_FUNCTIONS(name, T, T2)                                              \
    inline T __float2##name(float value) { return value; }                              \
    inline T __float2##name##_rn(float value) { return value; }                         \
    inline T __double2##name(double value) { return value; }                            \
    inline T __int2##name##_rn(int value) { return value; }                             \
    inline float __##name##2float(T value) { return value; }                            \
    inline T __ushort_as_##name(unsigned short bits) { return cuda_on_host::same_bits<T>(bits); } \
    inline T __short_as_##name(short bits) { return cuda_on_host::same_bits<T>(bits); } \
    inline unsigned short __##name##_as_ushort(T value) { return value.bits; }          \
    inline short __##name##_as_short(T value) { return value.bits; }                    \
    inline T2 make_##name##2(T x, T y) { return {x, y}; }                               \
    inline T2 __halves2##name##2(T x, T y) { return {x, y}; }                           \
    inline T2 __##name##2##name##2(T value) { return {value, value}; }                  \
    inline T2 __float2##name##2_rn(float value) { return {value, value}; }              \
    inline T2 __floats2##name##2_rn(float x, float y) { return {x, y}; }                \
    inline T2 __float22##name##2_rn(float2 pair) { return {pair.x, pair.y}; }           \
    inline float2 __##name##22float2(T2 pair) { return {pair.x, pair.y}; }              \
    inline T __low2##name(T2 pair) { return pair.x; }                                   \
    inline T __high2##name(T2 pair) { return pair.y; }                                  \
    inline float __low2float(T2 pair) { return pair.x; }                                \
    inline float __high2float(T2 pair) { return pair.y; }                               \
    CUDA_BINARY_WITH_PAIRS(__hadd, , T, a + b)                                          \
    CUDA_BINARY_WITH_PAIRS(__hsub, , T, a - b)                                          \
    CUDA_BINARY_WITH_PAIRS(__hmul, , T, a * b)                                          \
    CUDA_BINARY_WITH_PAIRS(__hmax, , T, max(a, b))                                      \
    CUDA_BINARY_WITH_PAIRS(__hmin, , T, min(a, b))                                      \
    CUDA_BINARY_WITH_PAIRS(__hmax, _nan, T, a != a || b != b ? NAN : max(a, b))         \
    CUDA_BINARY_WITH_PAIRS(__hmin, _nan, T, a != a || b != b ? NAN : min(a, b))         \
    CUDA_BINARY(__hdiv, T, a / b)                                                       \
    inline T2 __h2div(T2 a, T2 b) { return a / b; }                                     \
    inline T __hfma(T a, T b, T c) { return fmaf(a, b, c); }                            \
    inline T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
    inline T __hneg(T value) { return -value; }                                         \
    inline T __habs(T value) { return fabsf(value); }                                   \
    inline T hsqrt(T value) { return sqrtf(value); }                                    \
    inline T hrcp(T value) { return 1 / float(value); }                                 \
    inline bool __hisnan(T value) { return isnan(float(value)); }                       \
    inline int __hisinf(T value) { return !isinf(float(value)) ? 0 : float(value) > 0 ? 1 : -1; } \
    CUDA_COMPARISON(__hgt, T, >)                                                        \
    CUDA_COMPARISON(__hge, T, >=)                                                       \
    CUDA_COMPARISON(__hlt, T, <)                                                        \
    CUDA_COMPARISON(__hle, T, <=)                                                       \
    CUDA_COMPARISON(__heq, T, ==)                                                       \
    CUDA_COMPARISON(__hneu, T, !=)
CUDA_NARROW_FUNCTIONS(half, __half, __half2)
CUDA_NARROW_FUNCTIONS(bfloat16, __nv_bfloat16, __nv_bfloat162)

#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
