// Adds traces to the sums of (x - origin)^1 .. (x - origin)^Powers of their groups.
#pragma once

#include "codes.hpp"
#include "parallel.hpp"
#include "widen.hpp"

#include <limits>

namespace leaklab {

constexpr size_t tile_columns = 16384; // long runs to stream, whose sums still stay in the cache

struct Group {
    std::vector<const void *> rows;
    bool fresh;     // it has no origin yet, and takes its first row for one
    double *origin; // [columns]
    double *sums;   // [powers][columns]
};

template <class Sample, int Powers> struct PowerSums {
    static constexpr size_t together = 16; // rows added for each load and store of the sums

    const std::vector<Group> &groups;
    size_t columns;

    // Some rows of one group.
    struct Band {
        const Sample *rows[together];
        size_t count;
        const double *origin;
        double *sums;
    };

    template <int Lanes> void run(size_t begin, size_t end) const {
        for (const Group &group : groups) {
            const size_t count = group.rows.size();
            if (!count)
                continue;
            const auto row = [&](size_t i) { return static_cast<const Sample *>(group.rows[i]); };
            if (group.fresh) {
                std::copy(row(0) + begin, row(0) + end, group.origin + begin);
                // They are zero already. But a new page that is read before it is written faults twice.
                for (int p = 0; p < Powers; ++p)
                    std::fill(group.sums + p * columns + begin, group.sums + p * columns + end, 0.0);
            }
            Sample converted[takes_codes<Lanes> ? tile_columns : 1];
            const Sample *codes = group.fresh ? row(0) + begin : converted;
            const bool as_codes =
                takes_codes<Lanes> && (group.fresh || to_codes(converted, group.origin + begin, end - begin));

            for (size_t first = 0; first < count; first += together) {
                Band band{{}, std::min(together, count - first), group.origin, group.sums};
                for (size_t r = 0; r < band.count; ++r)
                    band.rows[r] = row(first + r);
                size_t j = as_codes ? add_as_codes<Lanes>(band, codes, begin, end) : begin;
                for (; j + 2 * Lanes <= end; j += 2 * Lanes)
                    add<Lanes, 2>(band, j);
                for (; j < end; ++j)
                    add<1, 1>(band, j);
            }
        }
    }

    template <int Lanes> static constexpr bool takes_codes = Lanes >= 4 && Powers == 2 && sizeof(Sample) <= 2;

    // False if an earlier batch, of another type, left an origin that this type cannot hold.
    static bool to_codes(Sample *codes, const double *origin, size_t count) {
        constexpr double low = std::numeric_limits<Sample>::lowest(),
                         high = std::numeric_limits<Sample>::max();
        int64_t lost = 0;
        for (size_t j = 0; j < count; ++j) {
            codes[j] = Sample(std::min(high, std::max(low, origin[j])));
            lost |= codes[j] != origin[j];
        }
        return !lost;
    }

    // Goes as far as the integer path can, and returns that column.
    template <int Lanes>
    size_t add_as_codes([[maybe_unused]] const Band &band, [[maybe_unused]] const Sample *codes, size_t j,
                        [[maybe_unused]] size_t end) const {
#ifdef __x86_64__
        static_assert(together == code_rows);
        if constexpr (takes_codes<Lanes>)
            while (j + code_columns <= end &&
                   add_codes(band.rows, band.count, j, codes, band.sums + j, band.sums + columns + j))
                j += code_columns, codes += code_columns;
#endif
        return j;
    }

    // Takes `Chains` vectors of columns from `j` on, so that their additions overlap.
    template <int Lanes, int Chains> void add(const Band &band, size_t j) const {
        using Doubles = typename Vector<Lanes>::Doubles;
        using Unaligned = typename Vector<Lanes>::Unaligned;
        double *const sums = band.sums + j;
        const size_t stride = columns;
        Doubles origin[Chains], s[Chains][Powers];
        for (int c = 0; c < Chains; ++c) {
            origin[c] = *reinterpret_cast<const Unaligned *>(band.origin + j + c * Lanes);
            for (int p = 0; p < Powers; ++p)
                s[c][p] = *reinterpret_cast<Unaligned *>(sums + p * stride + c * Lanes);
        }
        for (size_t r = 0; r < band.count; ++r) {
            prefetch_after(band.rows[r] + j);
            for (int c = 0; c < Chains; ++c) {
                Doubles d;
                widen(d, band.rows[r] + j + c * Lanes);
                d -= origin[c];
                Doubles power = d;
                for (int p = 0; p < Powers; ++p, power *= d)
                    s[c][p] += power;
            }
        }
        for (int c = 0; c < Chains; ++c)
            for (int p = 0; p < Powers; ++p)
                *reinterpret_cast<Unaligned *>(sums + p * stride + c * Lanes) = s[c][p];
    }
};

} // namespace leaklab
