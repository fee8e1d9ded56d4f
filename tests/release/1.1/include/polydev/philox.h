// The definition of Polydev's random numbers, for the host and for kernels: it compiles as C, as
// C++ and as OpenCL C. Compile it with -ffp-contract=off, or the values differ in their last bit.
//
// A draw with a seed and an offset takes the blocks offset, offset + 1, ... of Philox4x32-10. The
// key is the seed's low and high half; a counter is the block number's low and high half, and two
// zeroes. A block gives four values of 32 bits, or two of 64.
//
// The functions for callers are polydev_philox, polydev_philox_at, polydev_draw_width and
// polydev_draw_block. The others may change.
#ifndef POLYDEV_PHILOX_H_
#define POLYDEV_PHILOX_H_

#ifdef __OPENCL_C_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#define POLYDEV_SQRT_f32 sqrt
#define POLYDEV_SQRT_f64 sqrt
typedef uint polydev_u32;
typedef ulong polydev_u64;
#else
#include <stdint.h>
#define POLYDEV_SQRT_f32 __builtin_sqrtf
#define POLYDEV_SQRT_f64 __builtin_sqrt
typedef uint32_t polydev_u32;
typedef uint64_t polydev_u64;
#endif

// What a draw gives.
enum {
  POLYDEV_DRAW_BITS = 0,  // Of 32 bits.
  POLYDEV_DRAW_UNIFORM_F32 = 1,
  POLYDEV_DRAW_NORMAL_F32 = 2,
  POLYDEV_DRAW_UNIFORM_F64 = 3,
  POLYDEV_DRAW_NORMAL_F64 = 4
};

// The bytes of one value.
static inline polydev_u32 polydev_draw_width(polydev_u32 kind) {
  return kind >= POLYDEV_DRAW_UNIFORM_F64 ? 8 : 4;
}

typedef struct polydev_philox_block {
  polydev_u32 word[4];
} polydev_philox_block;

static inline polydev_philox_block polydev_philox(polydev_philox_block counter, polydev_u64 key) {
  polydev_u32 key0 = (polydev_u32)key;
  polydev_u32 key1 = (polydev_u32)(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const polydev_u64 first = (polydev_u64)0xD2511F53U * counter.word[0];
    const polydev_u64 second = (polydev_u64)0xCD9E8D57U * counter.word[2];
    counter.word[0] = (polydev_u32)(second >> 32) ^ counter.word[1] ^ key0;
    counter.word[1] = (polydev_u32)second;
    counter.word[2] = (polydev_u32)(first >> 32) ^ counter.word[3] ^ key1;
    counter.word[3] = (polydev_u32)first;
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return counter;
}

static inline polydev_philox_block polydev_philox_at(polydev_u64 seed, polydev_u64 number) {
  const polydev_philox_block counter = {{(polydev_u32)number, (polydev_u32)(number >> 32), 0, 0}};
  return polydev_philox(counter, seed);
}

// Defines, for one floating-point type with `kDigits` bits of precision:
//
//   polydev_uniform_T(bits, shift, scale, most)  min(shift + scale * u, most), for u in [0, 1)
//   polydev_normal_T(bits, more_bits, pair)      two standard normal values, by Box and Muller's
//   method
//
// The logarithm, sine and cosine are their series, so that no library's rounding enters.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define POLYDEV_DEFINE_VALUES(T, Real, Bits, kBits, kDigits, kTerms)                        \
  static inline Real polydev_unit_##T(Bits bits) {                                          \
    return (Real)(bits >> ((kBits) - (kDigits))) * (1 / (Real)((Bits)1 << (kDigits)));      \
  }                                                                                         \
  static inline Real polydev_uniform_##T(Bits bits, Real shift, Real scale, Real most) {    \
    const Real scaled = scale * polydev_unit_##T(bits);                                     \
    const Real value = shift + scaled;                                                      \
    return value < most ? value : most;                                                     \
  }                                                                                         \
  static inline void polydev_normal_##T(Bits bits, Bits more_bits, Real* pair) {            \
    Real mantissa = 1 - polydev_unit_##T(bits);                                             \
    Real halvings = 0;                                                                      \
    while (mantissa < (Real)0.70703125F) {                                                  \
      mantissa *= 2;                                                                        \
      halvings += 1;                                                                        \
    }                                                                                       \
    const Real ratio = (mantissa - 1) / (mantissa + 1);                                     \
    const Real angle = (polydev_unit_##T(more_bits) - (Real)0.5F) * POLYDEV_HALF_PI_##T;    \
    Real series = 0;                                                                        \
    Real sine = 1;                                                                          \
    Real cosine = 1;                                                                        \
    _Pragma("GCC unroll 16") for (int k = (kTerms); k > 0; --k) {                           \
      series = series * (ratio * ratio) + 1 / (Real)(2 * k - 1);                            \
      sine = 1 - sine * (angle * angle) * (1 / (Real)(2 * k * (2 * k + 1)));                \
      cosine = 1 - cosine * (angle * angle) * (1 / (Real)(2 * k * (2 * k - 1)));            \
    }                                                                                       \
    Real radius = POLYDEV_SQRT_##T(2 * (halvings * POLYDEV_LN_2_##T - 2 * ratio * series)); \
    sine *= angle;                                                                          \
    /* The two lowest bits turn it by a quarter and by a half. */                           \
    if ((more_bits & 2) != 0) radius = -radius;                                             \
    pair[0] = radius * ((more_bits & 1) != 0 ? -sine : cosine);                             \
    pair[1] = radius * ((more_bits & 1) != 0 ? cosine : sine);                              \
  }
// NOLINTEND(bugprone-macro-parentheses)

#define POLYDEV_HALF_PI_f32 1.57079632679F
#define POLYDEV_LN_2_f32 0.69314718056F
POLYDEV_DEFINE_VALUES(f32, float, polydev_u32, 32, 24, 5)

// Turns a block into the four values of a draw of that kind. For a uniform one, see above; a normal
// one is `shift + scale * z`.
static inline void polydev_values_f32(polydev_philox_block block, polydev_u32 kind, float shift,
                                      float scale, float most, float* values) {
  if (kind == POLYDEV_DRAW_UNIFORM_F32) {
    for (int i = 0; i < 4; ++i) values[i] = polydev_uniform_f32(block.word[i], shift, scale, most);
    return;
  }
  for (int i = 0; i < 4; i += 2) polydev_normal_f32(block.word[i], block.word[i + 1], values + i);
  for (int i = 0; i < 4; ++i) values[i] = shift + scale * values[i];
}

#if !defined(__OPENCL_C_VERSION__) || defined(cl_khr_fp64)
#define POLYDEV_HAS_F64
#define POLYDEV_HALF_PI_f64 1.5707963267948966
#define POLYDEV_LN_2_f64 0.6931471805599453
POLYDEV_DEFINE_VALUES(f64, double, polydev_u64, 64, 53, 11)

// The same with two values.
static inline void polydev_values_f64(polydev_philox_block block, polydev_u32 kind, double shift,
                                      double scale, double most, double* values) {
  const polydev_u64 first = (polydev_u64)block.word[1] << 32 | block.word[0];
  const polydev_u64 second = (polydev_u64)block.word[3] << 32 | block.word[2];
  if (kind == POLYDEV_DRAW_UNIFORM_F64) {
    values[0] = polydev_uniform_f64(first, shift, scale, most);
    values[1] = polydev_uniform_f64(second, shift, scale, most);
    return;
  }
  polydev_normal_f64(first, second, values);
  for (int i = 0; i < 2; ++i) values[i] = shift + scale * values[i];
}
#endif

// A block of a draw, as the bytes that are stored.
typedef union polydev_drawn {
  polydev_philox_block bits;
  float f32[4];
  polydev_u64 u64[2];
#ifdef POLYDEV_HAS_F64
  double f64[2];
#endif
} polydev_drawn;

// `shift`, `scale` and `most` hold the bits of a number of the kind's own type.
static inline polydev_drawn polydev_draw_block(polydev_u64 seed, polydev_u64 number,
                                               polydev_u32 kind, polydev_u64 shift,
                                               polydev_u64 scale, polydev_u64 most) {
  polydev_drawn drawn;
  polydev_drawn given[3];
  drawn.bits = polydev_philox_at(seed, number);
  given[0].u64[0] = shift;
  given[1].u64[0] = scale;
  given[2].u64[0] = most;
  if (kind == POLYDEV_DRAW_UNIFORM_F32 || kind == POLYDEV_DRAW_NORMAL_F32) {
    polydev_values_f32(drawn.bits, kind, given[0].f32[0], given[1].f32[0], given[2].f32[0],
                       drawn.f32);
  }
#ifdef POLYDEV_HAS_F64
  if (kind >= POLYDEV_DRAW_UNIFORM_F64)
    polydev_values_f64(drawn.bits, kind, given[0].f64[0], given[1].f64[0], given[2].f64[0],
                       drawn.f64);
#endif
  return drawn;
}

#undef POLYDEV_DEFINE_VALUES
#undef POLYDEV_HAS_F64
#undef POLYDEV_SQRT_f32
#undef POLYDEV_SQRT_f64
#undef POLYDEV_HALF_PI_f32
#undef POLYDEV_HALF_PI_f64
#undef POLYDEV_LN_2_f32
#undef POLYDEV_LN_2_f64

#endif  // POLYDEV_PHILOX_H_
