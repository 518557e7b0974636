#include "leakage/kernels.hpp"

#include <algorithm>

#ifdef __x86_64__
#include <immintrin.h>
#endif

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

#ifdef __x86_64__
// The same, twice as fast as the compiler makes it: AVX2 can look up levels, and the bits of a nibble.
[[gnu::target("avx2")]] void power_by_lookup(int32_t *out, const Events &events, int first, int count,
                                             const Weights &w) {
    constexpr int lanes = 8;
    static_assert(Events::activity_mask == lanes - 1 && feature_count >= lanes);
    const bool short_weights =
        std::all_of(w.begin() + activity_count, w.end(), [](int32_t each) { return each == int16_t(each); });
    const int whole = short_weights ? count / lanes * lanes : 0;

    const __m256i levels = _mm256_loadu_si256(reinterpret_cast<const __m256i *>(w.data()));
    const __m256i nibble = _mm256_set1_epi8(0x0F), one = _mm256_set1_epi8(1);
    const __m256i bits_of =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i weights[feature_count];
    for (int feature = activity_count; feature < feature_count; ++feature)
        weights[feature] = _mm256_set1_epi16(int16_t(w[feature]));
    const Weights used = w; // a copy, which `out` cannot be

    for (int n = 0; n < whole; n += lanes) {
        const __m256i tags = _mm256_loadu_si256(reinterpret_cast<const __m256i *>(events.tags + first + n));
        __m256i total = _mm256_permutevar8x32_epi32(levels, tags);
#pragma GCC unroll 64 // so that the table of features folds away
        for (int feature = activity_count; feature < feature_count; ++feature) {
            if (!used[feature])
                continue;
            const WireFeature &counted = wire_features[feature - activity_count];
            const __m256i x =
                _mm256_loadu_si256(reinterpret_cast<const __m256i *>(events.wires[counted.wire] + first + n));
            const __m256i by_byte =
                _mm256_add_epi8(_mm256_shuffle_epi8(bits_of, x & nibble),
                                _mm256_shuffle_epi8(bits_of, _mm256_srli_epi32(x, 4) & nibble));
            __m256i term = _mm256_madd_epi16(_mm256_maddubs_epi16(by_byte, one), weights[feature]);
            if (const __m256i flags = _mm256_set1_epi32(int32_t(counted.flags)); counted.flags)
                term &= _mm256_cmpeq_epi32(tags & flags, flags);
            total = _mm256_add_epi32(total, term);
        }
        _mm256_storeu_si256(reinterpret_cast<__m256i *>(out + n), total);
    }
    if (whole < count)
        power<false>(out + whole, events, first + whole, count - whole, w);
}
#endif

LEAKLAB_INLINE int64_t sum(const int32_t *values, int count) {
    int64_t total = 0;
    for (int n = 0; n < count; ++n)
        total += values[n];
    return total;
}

// A few samples at a time, whose sums then stay in registers.
LEAKLAB_INLINE void filter(float *__restrict out, const int32_t *in, int count, const float *taps,
                           int tap_count) {
    using Floats [[gnu::vector_size(32)]] = float;
    using Integers [[gnu::vector_size(32)]] = int32_t;
    constexpr int lanes = sizeof(Floats) / sizeof(float), vectors = filter_width / lanes;
    for (int first = 0; first < count; first += filter_width) {
        Floats sums[vectors]{};
        for (int back = 0; back < tap_count; ++back)
            for (int n = 0; n < vectors; ++n) {
                Integers some;
                std::memcpy(&some, in + first + n * lanes - back, sizeof some);
                sums[n] += taps[back] * __builtin_convertvector(some, Floats);
            }
        for (int n = 0; n < vectors; ++n) {
            const Floats sum = sums[n];
            std::memcpy(out + first + n * lanes, &sum, sizeof sum);
        }
    }
}

LEAKLAB_INLINE void digitise(int16_t *__restrict out, const float *signal, const float *noise, int count,
                             float sigma, float offset) {
    for (int n = 0; n < count; ++n)
        out[n] = int16_t(std::clamp(int32_t(signal[n] + sigma * noise[n] + (offset + .5f)), 0, 1023));
}

#define KERNELS(set, weigh, ...)                                                                             \
    struct set {                                                                                             \
        __VA_ARGS__ static void power(int32_t *out, const Events &e, int first, int count,                   \
                                      const Weights &w) {                                                    \
            weigh(out, e, first, count, w);                                                                  \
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

KERNELS(baseline, leaklab::power<false>, );
#ifdef __x86_64__
KERNELS(avx2, power_by_lookup, [[gnu::target("avx2")]]);
KERNELS(avx512, leaklab::power<true>, [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq")]]);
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
