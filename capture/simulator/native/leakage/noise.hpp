// Gaussian noise: sixteen xoshiro128++ generators side by side, and the Box-Muller transform.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/inline.hpp"
#include "leakage/kernels.hpp"

namespace leaklab::noise {

constexpr int lanes = 16;

template <class To, class From> LEAKLAB_INLINE To bit_cast(From value) {
    To result;
    std::memcpy(&result, &value, sizeof result);
    return result;
}

// SplitMix64's output function.
LEAKLAB_INLINE uint64_t mix(uint64_t z) {
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

LEAKLAB_INLINE uint32_t rotate(uint32_t x, int by) {
    return x << by | x >> (32 - by);
}

LEAKLAB_INLINE void uniform(uint32_t *__restrict out, uint64_t seed, uint64_t block, int count) {
    constexpr uint64_t step = 0x9E3779B97F4A7C15;
    const uint64_t key = mix(mix(seed + step) + block * step);
    uint32_t a[lanes], b[lanes], c[lanes], d[lanes];
    for (int n = 0; n < lanes; ++n) {
        const uint64_t low = mix(key + (2 * n + 1) * step), high = mix(key + (2 * n + 2) * step);
        a[n] = uint32_t(low), b[n] = uint32_t(low >> 32), c[n] = uint32_t(high), d[n] = uint32_t(high >> 32);
    }
    for (int row = 0; row < count; row += lanes) {
#pragma GCC unroll 1 // left as a loop, it is vectorised
        for (int n = 0; n < lanes; ++n) {
            out[row + n] = rotate(a[n] + d[n], 7) + a[n];
            const uint32_t shifted = b[n] << 9;
            c[n] ^= a[n];
            d[n] ^= b[n];
            b[n] ^= c[n];
            a[n] ^= d[n];
            c[n] ^= shifted;
            d[n] = rotate(d[n], 11);
        }
    }
}

// -2 ln u for u in (0, 1], from 31 bits. So the tail ends at 6.5 standard deviations.
LEAKLAB_INLINE float squared_radius(uint32_t random) {
    // u = m 2^e with m between 1/sqrt(2) and sqrt(2), and ln m = 2 atanh((m - 1) / (m + 1)).
    constexpr int32_t root_half = 0x3F3504F3;
    const int32_t bits = bit_cast<int32_t>(float(int32_t(random >> 1 | 1))) - root_half;
    const float m = bit_cast<float>((bits & 0x7FFFFF) + root_half), minus_e = float(31 - (bits >> 23));
    const float s = (m - 1) / (m + 1), s2 = s * s;
    return minus_e * 1.38629436f - s * (4 + s2 * (4.f / 3 + s2 * (4.f / 5 + s2 * (4.f / 7))));
}

// An angle within a quarter turn of zero.
LEAKLAB_INLINE float angle(uint32_t random) {
    return float(int32_t(random)) * (1.57079633f / 2147483648.f);
}

LEAKLAB_INLINE float sine(uint32_t random) {
    const float x = angle(random), x2 = x * x;
    return x * (1 + x2 * (-1.f / 6 + x2 * (1.f / 120 + x2 * (-1.f / 5040 + x2 * (1.f / 362880)))));
}

// The lowest bit mirrors the angle into the other half of the circle.
LEAKLAB_INLINE float cosine(uint32_t random) {
    const float x = angle(random), x2 = x * x;
    // The last term is adjusted to stand in for those left out.
    const float value = 1 + x2 * (-.5f + x2 * (1.f / 24 + x2 * (-1.f / 720 + x2 * (1.f / 41430))));
    return bit_cast<float>(bit_cast<uint32_t>(value) ^ random << 31);
}

// Short loops, as the processor overlaps more of their passes.
LEAKLAB_INLINE void fill(float *__restrict out, uint64_t seed, uint64_t block, int count) {
    constexpr int half = noise_block / 2;
    const int wanted = (count + lanes - 1) / lanes * lanes, pairs = std::min(wanted, half);
    alignas(64) uint32_t random[noise_block];
    uniform(random, seed, block, half + pairs);
    for (int n = 0; n < pairs; ++n)
        out[n] = squared_radius(random[n]);
    for (int n = 0; n < pairs; ++n)
        out[n] = std::sqrt(out[n]);
    for (int n = half; n < wanted; ++n)
        out[n] = out[n - half] * cosine(random[n]);
    for (int n = 0; n < pairs; ++n)
        out[n] *= sine(random[half + n]);
}

} // namespace leaklab::noise
