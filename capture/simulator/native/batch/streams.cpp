#include "batch/streams.hpp"

#include <algorithm>
#include <charconv>
#include <memory>

#include "batch/sha512.hpp"

namespace leaklab {
namespace {

constexpr int lanes = 32;                 // enough to hide the latency of a multiplication
constexpr int degree = 624, middle = 397; // of the Mersenne Twister MT19937

// A number in 32-bit words, the lowest first.
using Words = std::vector<uint32_t>;

Words to_words(const std::string &bytes, size_t count) {
    Words words(count);
    for (size_t n = 0; n < std::min(bytes.size(), 4 * count); ++n)
        words[n / 4] |= uint32_t(uint8_t(bytes[n])) << 8 * (n % 4);
    return words;
}

// One generator in each lane.
class Twisters {
public:
    Twisters() {
        unseeded[0] = 19650218;
        for (int i = 1; i < degree; ++i)
            unseeded[i] = 1812433253 * (unseeded[i - 1] ^ unseeded[i - 1] >> 30) + i;
    }

    // From texts of `size` bytes, each padded for SHA-512.
    void seed(const uint8_t *texts, size_t size) {
#ifdef __x86_64__
        if (__builtin_cpu_supports("avx2"))
            return seed_with_avx2(texts, size);
#endif
        seed_lanes(texts, size);
    }

    // The word at `position`, which it advances. Twisting a word at a time spares the words never asked for.
    uint32_t next(int lane, int &position) {
        const int i = position, far = i + middle - (i + middle < degree ? 0 : degree);
        position = i + 1 < degree ? i + 1 : 0;
        uint32_t y = (state[i][lane] & 0x80000000) | (state[position][lane] & 0x7FFFFFFF);
        y = state[i][lane] = state[far][lane] ^ y >> 1 ^ (-(y & 1) & 0x9908B0DF);
        y ^= y >> 11;
        y ^= y << 7 & 0x9D2C5680;
        y ^= y << 15 & 0xEFC60000;
        return y ^ y >> 18;
    }

private:
#ifdef __x86_64__
    [[gnu::target("avx2")]] void seed_with_avx2(const uint8_t *texts, size_t size) {
        seed_lanes(texts, size);
    }
#endif

    // Python's key is the text and then its digest, read as one big-endian number.
    LEAKLAB_INLINE void make_key(const uint8_t *texts, size_t size) {
        constexpr size_t digest_words = sha512::digest_bytes / 4;
        const size_t stride = sha512::padded_size(size);
        alignas(64) uint64_t digest[8][lanes];
        sha512::hash(digest, texts, stride);
        key.assign((digest_words + (size + 3) / 4) * lanes, 0);
        for (size_t word = 0; word < digest_words; ++word)
            for (int n = 0; n < lanes; ++n)
                key[word * lanes + n] = uint32_t(digest[7 - word / 2][n] >> 32 * (word % 2));
        for (size_t back = 0; back < size; ++back)
            for (int n = 0; n < lanes; ++n)
                key[(digest_words + back / 4) * lanes + n] |= uint32_t(texts[n * stride + size - 1 - back])
                                                              << 8 * (back % 4);
    }

    // The reference's `init_by_array`.
    LEAKLAB_INLINE void seed_lanes(const uint8_t *texts, size_t size) {
        make_key(texts, size);
        const uint32_t key_words = uint32_t(key.size() / lanes);
        alignas(64) uint32_t last[lanes];
        std::fill_n(last, lanes, unseeded[0]);
        uint32_t i = 1;
        for (uint32_t step = 0, j = 0; step < std::max<uint32_t>(degree, key_words); ++step) {
            uint32_t *__restrict row = state[i];
            const uint32_t *__restrict word = &key[j * lanes];
            if (step < degree - 1)
                std::fill_n(row, lanes, unseeded[i]);
#pragma GCC unroll 1 // left as a loop, it is vectorised
            for (int n = 0; n < lanes; ++n)
                row[n] = last[n] = (row[n] ^ (last[n] ^ last[n] >> 30) * 1664525) + word[n] + j;
            i = i + 1 < degree ? i + 1 : 1;
            j = j + 1 < key_words ? j + 1 : 0;
        }
        for (int step = 1; step < degree; ++step) {
            uint32_t *__restrict row = state[i];
#pragma GCC unroll 1
            for (int n = 0; n < lanes; ++n)
                row[n] = last[n] = (row[n] ^ (last[n] ^ last[n] >> 30) * 1566083941) - i;
            i = i + 1 < degree ? i + 1 : 1;
        }
        std::fill_n(state[0], lanes, 0x80000000);
    }

    alignas(64) uint32_t state[degree][lanes];
    uint32_t unseeded[degree];
    Words key; // words x lanes
};

class Drawer {
public:
    explicit Drawer(const Draw &draw)
        : size(draw.offset.size()), words((draw.bits + 31) / 32), unused_bits(-draw.bits % 32),
          value(std::max(words, (size + 3) / 4)), highest(to_words(draw.highest, value.size())),
          offset(to_words(draw.offset, value.size())) {}

    uint8_t *draw(uint8_t *out, Twisters &twisters, int lane, int &position) {
        do {
            for (size_t n = 0; n < words; ++n)
                value[n] = twisters.next(lane, position) >> (n + 1 < words ? 0 : unused_bits);
        } while (
            std::lexicographical_compare(highest.rbegin(), highest.rend(), value.rbegin(), value.rend()));
        uint64_t sum = 0;
        for (size_t n = 0; n < size; ++n, sum >>= 8) {
            if (n % 4 == 0)
                sum += uint64_t(value[n / 4]) + offset[n / 4];
            *out++ = uint8_t(sum);
        }
        return out;
    }

private:
    size_t size, words;
    uint32_t unused_bits; // of the top word
    Words value, highest, offset;
};

} // namespace

void draw_rows(uint8_t *out, const std::string &prefix, const int64_t *indices, size_t count,
               const std::vector<Draw> &draws) {
    const auto twisters = std::make_unique<Twisters>();
    std::vector<Drawer> drawers(draws.begin(), draws.end());
    std::vector<uint8_t> texts;
    for (size_t done = 0; done < count;) {
        // The lanes take the next indices for as long as they have equally many digits.
        size_t size = 0;
        int used = 0;
        for (; used < lanes && done < count; ++used, ++done) {
            char digits[20];
            char *end = std::to_chars(digits, digits + sizeof digits, indices[done]).ptr;
            if (used && size != prefix.size() + (end - digits))
                break;
            size = prefix.size() + (end - digits);
            texts.resize(lanes * sha512::padded_size(size));
            uint8_t *text = &texts[used * sha512::padded_size(size)];
            std::copy(digits, end, std::copy(prefix.begin(), prefix.end(), text));
            sha512::pad(text, size);
        }
        twisters->seed(texts.data(), size);
        for (int lane = 0; lane < used; ++lane) {
            int position = 0;
            for (Drawer &drawer : drawers)
                out = drawer.draw(out, *twisters, lane, position);
        }
    }
}

} // namespace leaklab
