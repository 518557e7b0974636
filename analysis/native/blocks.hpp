// Aligning rows with a shape block by block, where a row may jump; `_native.pyi` has the contract.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

namespace leaklab {

struct Blocks {
    static constexpr size_t width = 16; // frames in a block
    static constexpr size_t drift = 2;  // lags by which one block may be off the last without a jump
    static constexpr size_t spare = 32; // frames that a vector may read past a row
    static constexpr float never = 1e30f;

    const float *rows, *shape;
    size_t blocks;
    int lags;
    float slip, jump, stride, ceiling;
    int64_t *paths;
    float *errors;

    template <int Lanes> void run(size_t begin, size_t end) const {
        const size_t room = lags + 2 * drift, length = blocks * width + lags - 1;
        std::vector<float> table((blocks + 1) * room, never), frames(length + spare),
            energies(length + spare);
        std::vector<float> costs(lags + spare);
        std::vector<int> cheapest(blocks + 1, lags / 2); // a jump starts from there
        const auto totals = [&](size_t block) { return table.data() + block * room + drift; };
        for (int lag = 0; lag < lags; ++lag) // among near equals, the middle one
            totals(0)[lag] = jump * std::abs(lag - cheapest[0]) / lags;
        for (size_t row = begin; row < end; ++row) {
            std::copy_n(rows + row * length, length, frames.begin());
            for (size_t at = 0; at < length; ++at)
                energies[at] = dot(&frames[at], &frames[at]);
            for (size_t block = 0, at = 0; block < blocks; ++block, at += width) {
                errors_at<Lanes>(&frames[at], &energies[at], shape + at, costs.data());
                cheapest[block + 1] = step(costs.data(), totals(block), cheapest[block], totals(block + 1));
            }
            for (int block = blocks, lag = cheapest[blocks]; block--;) {
                const float *wanted = shape + block * width, *before = totals(block);
                const size_t at = block * width + lag;
                paths[row * blocks + block] = lag - lags / 2;
                errors[row * blocks + block] =
                    std::max(0.0f, energies[at] + dot(wanted, wanted) - 2 * dot(&frames[at], wanted)) / width;
                int from = cheapest[block];
                float least = before[from] + jump + stride * std::abs(lag - from);
                for (const int move : {0, -1, 1, -2, 2})
                    if (const float total = before[lag + move] + slip * std::abs(move); total < least)
                        least = total, from = lag + move;
                lag = from;
            }
        }
    }

    // Of one block at every lag, and at a few more.
    template <int Lanes>
    void errors_at(const float *frames, const float *energies, const float *wanted, float *costs) const {
        typedef float Vector __attribute__((vector_size(8 * Lanes), aligned(4), may_alias));
        constexpr int lanes = 2 * Lanes;
        const float own = dot(wanted, wanted);
        for (int lag = 0; lag < lags; lag += lanes) {
            Vector sums[2] = {};
#pragma GCC unroll 16
            for (size_t i = 0; i < width; ++i)
                sums[i & 1] += *reinterpret_cast<const Vector *>(frames + lag + i) * wanted[i];
            *reinterpret_cast<Vector *>(costs + lag) =
                (*reinterpret_cast<const Vector *>(energies + lag) + own - 2 * (sums[0] + sums[1])) /
                float(width);
        }
    }

    // Adds them to the cheapest way to each lag. Returns the cheapest lag.
    int step(const float *__restrict costs, const float *__restrict before, int from,
             float *__restrict after) const {
        const float one = slip, two = 2 * slip, leap = before[from] + jump, each = stride, most = ceiling;
        const int count = lags;
        int32_t lowest = INT32_MAX; // positive floats order as their bits do, and so the loops are vectorised
        for (int lag = 0; lag < count; ++lag) {
            const float *near = before + lag;
            const float slipped = lesser(lesser(near[-1], near[1]) + one, lesser(near[-2], near[2]) + two);
            const float moved = lesser(slipped, leap + each * std::abs(lag - from));
            after[lag] = lesser(near[0], moved) + lesser(std::abs(costs[lag]), most);
            lowest = std::min(lowest, bits(after[lag]));
        }
        int first = count;
        for (int lag = 0; lag < count; ++lag)
            first = std::min(first, bits(after[lag]) == lowest ? lag : count);
        return std::min(first, count - 1);
    }

    static float dot(const float *one, const float *other) {
        float sum = 0;
#pragma GCC unroll 16
        for (size_t i = 0; i < width; ++i)
            sum += one[i] * other[i];
        return sum;
    }

    static float lesser(float a, float b) { return a < b ? a : b; }

    static int32_t bits(float value) {
        int32_t word;
        std::memcpy(&word, &value, sizeof word);
        return word;
    }
};

} // namespace leaklab
