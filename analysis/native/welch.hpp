// Welch's t from two classes' power sums. Order 1 compares x, order 2 (x - mean)^2, and order 3
// ((x - mean) / deviation)^3, each class with its own mean and deviation.
#pragma once

#include "parallel.hpp"

#include <cmath>
#include <limits>

namespace leaklab {

struct ClassSums {
    double count;
    const double *counts; // [columns], which take the place of `count` if `Ragged`
    const double *origin; // [columns]
    const double *sums;   // [powers][columns]
    double *error;        // out, [columns] or null: the squared standard error of this class
};

template <int Order, bool Ragged> struct Welch {
    ClassSums classes[2];
    size_t columns;
    double least_variance; // of a sample
    double *t;             // out, [columns]

    struct Estimate {
        double base, rest; // their sum is the mean; kept apart so that a large offset costs no digits
        double error;
    };

    // Unlike std::max, these pass a NaN in `value` on by plain comparison, and vectorise.
    static double at_least(double value, double floor) { return value < floor ? floor : value; }

    Estimate estimate(const ClassSums &of, size_t j) const {
        const double n = Ragged ? of.counts[j] : of.count, share = 1 / n, unbiased = n / (n - 1);
        const auto raw = [&](int power) { return of.sums[(power - 1) * columns + j] * share; };
        const double a = raw(1), a2 = a * a, m2 = raw(2) - a2;
        if constexpr (Order == 1) {
            return {of.origin[j], a, at_least(m2 * unbiased, least_variance) * share};
        } else if constexpr (Order == 2) {
            const double m4 = raw(4) - 4 * a * raw(3) + 6 * a2 * raw(2) - 3 * a2 * a2;
            const double rounding = 1e-14 * m4; // what the subtraction leaves of a constant
            const double floor = at_least(rounding, least_variance * least_variance);
            return {0, m2, at_least((m4 - m2 * m2) * unbiased, floor) * share};
        } else {
            const double m3 = raw(3) - 3 * a * raw(2) + 2 * a2 * a;
            const double m6 = raw(6) - 6 * a * raw(5) + 15 * a2 * raw(4) - 20 * a2 * a * raw(3) +
                              15 * a2 * a2 * raw(2) - 5 * a2 * a2 * a2;
            const double variance = at_least(at_least(m2, least_variance / unbiased), 1e-100);
            const double scale = 1 / (variance * variance * variance);
            return {0, m3 * std::sqrt(scale), at_least((m6 - m3 * m3) * scale * unbiased, 0) * share};
        }
    }

    template <bool Errors> void fill(size_t begin, size_t end) const {
        const Welch self = *this; // a copy, which no store below can alias
#pragma GCC ivdep
        for (size_t j = begin; j < end; ++j) {
            const Estimate a = self.estimate(self.classes[0], j), b = self.estimate(self.classes[1], j);
            const double difference = (a.base - b.base) + (a.rest - b.rest);
            // Floats without any noise: 0 / 0 becomes 0, and d / 0 a t of about 10^15.
            const double least =
                at_least(1e-30 * difference * difference, std::numeric_limits<double>::min());
            const double error = at_least(a.error + b.error, least);
            self.t[j] = difference / std::sqrt(error) + 0 * error; // an overflow gives NaN, not 0
            if constexpr (Errors) {
                self.classes[0].error[j] = at_least(a.error, least / 2);
                self.classes[1].error[j] = at_least(b.error, least / 2);
            }
        }
    }

    template <int Lanes> void run(size_t begin, size_t end) const {
        classes[0].error ? fill<true>(begin, end) : fill<false>(begin, end);
    }
};

} // namespace leaklab
