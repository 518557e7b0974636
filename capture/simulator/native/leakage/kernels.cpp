#include "leakage/kernels.hpp"

#include <algorithm>

#include "leakage/noise.hpp"

namespace leaklab {
namespace {

// The number of set bits. Only AVX-512 has a vector instruction for it.
template <bool in_hardware> LEAKLAB_INLINE uint32_t ones(uint32_t x) {
    if (in_hardware)
        return __builtin_popcount(x);
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    x = (x + (x >> 4)) & 0x0F0F0F0F;
    x += x >> 8;
    return (x + (x >> 16)) & 0x3F;
}

template <bool popcount>
LEAKLAB_INLINE void power(int32_t *__restrict out, const Events &events, int first, int count, Weights w) {
    const uint32_t *tags = events.tags + first;
    for (int n = 0; n < count; ++n) {
        int32_t level = 0; // masks vectorise where a table or a chain of conditions does not
        for (uint32_t each = 0; each < activity_count; ++each)
            level |= w[each] & -int32_t((tags[n] & Events::activity_mask) == each);
        out[n] = level;
    }
    for (int feature = activity_count; feature < feature_count; ++feature) {
        const WireFeature &counted = wire_features[feature - activity_count];
        const uint32_t *wire = events.wires[counted.wire] + first, flags = counted.flags;
        if (const int32_t weight = w[feature])
            for (int n = 0; n < count; ++n)
                out[n] += int32_t(ones<popcount>(wire[n])) * (weight & -int32_t((tags[n] & flags) == flags));
    }
}

LEAKLAB_INLINE int64_t sum(const int32_t *values, int count) {
    int64_t total = 0;
    for (int n = 0; n < count; ++n)
        total += values[n];
    return total;
}

LEAKLAB_INLINE void filter(float *__restrict out, const int32_t *in, int count, const float *taps,
                           int tap_count) {
    for (int n = 0; n < count; ++n)
        out[n] = taps[0] * float(in[n]);
    for (int back = 1; back < tap_count; ++back)
        for (int n = 0; n < count; ++n)
            out[n] += taps[back] * float(in[n - back]);
}

LEAKLAB_INLINE void digitise(int16_t *__restrict out, const float *signal, const float *noise, int count,
                             float sigma, float offset) {
    for (int n = 0; n < count; ++n)
        out[n] = int16_t(std::clamp(int32_t(signal[n] + sigma * noise[n] + (offset + .5f)), 0, 1023));
}

#define KERNELS(set, popcount, ...)                                                                          \
    struct set {                                                                                             \
        __VA_ARGS__ static void power(int32_t *out, const Events &e, int first, int count,                   \
                                      const Weights &w) {                                                    \
            leaklab::power<popcount>(out, e, first, count, w);                                               \
        }                                                                                                    \
        __VA_ARGS__ static int64_t sum(const int32_t *values, int count) {                                   \
            return leaklab::sum(values, count);                                                              \
        }                                                                                                    \
        __VA_ARGS__ static void filter(float *out, const int32_t *in, int count, const float *taps, int n) { \
            leaklab::filter(out, in, count, taps, n);                                                        \
        }                                                                                                    \
        __VA_ARGS__ static void noise(float *out, uint64_t seed, uint64_t block, int count) {                \
            noise::fill(out, seed, block, count);                                                            \
        }                                                                                                    \
        __VA_ARGS__ static void digitise(int16_t *out, const float *signal, const float *noise, int count,   \
                                         float sigma, float offset) {                                        \
            leaklab::digitise(out, signal, noise, count, sigma, offset);                                     \
        }                                                                                                    \
        static Kernels table() { return {#set, power, sum, filter, noise, digitise}; }                       \
    }

KERNELS(baseline, false, );
#ifdef __x86_64__
KERNELS(avx2, false, [[gnu::target("avx2")]]);
KERNELS(avx512, true, [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq")]]);
#endif

std::vector<Kernels> detect() {
    std::vector<Kernels> found;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vpopcntdq"))
        found.push_back(avx512::table());
    if (__builtin_cpu_supports("avx2"))
        found.push_back(avx2::table());
#endif
    found.push_back(baseline::table());
    return found;
}

} // namespace

const std::vector<Kernels> &available_kernels() {
    static const std::vector<Kernels> found = detect();
    return found;
}

} // namespace leaklab
