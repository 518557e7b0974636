// Recorders run a machine with tracing on, and keep something of each cycle in a stretch.
#pragma once

#include <algorithm>

#include "core/machine.hpp"
#include "leakage/features.hpp"

namespace leaklab {

class Recorder {
public:
    Recorder(uint64_t first_cycle, uint64_t end_cycle) : first_cycle(first_cycle), end_cycle(end_cycle) {}

    uint64_t first_cycle, end_cycle; // by the machine's own count

protected:
    // Runs for about `budget` cycles, or to the end of the stretch or of the pulse, and passes each run of
    // events that lies in the stretch to `keep(first, count)`.
    template <class Keep> void trace(Machine &machine, uint64_t budget, Keep keep) {
        const uint64_t until = std::min(machine.cycles + budget, end_cycle);
        machine.stop = Stop::budget;
        while (machine.cycles < until && machine.stop == Stop::budget) {
            const uint64_t began = machine.cycles;
            machine.run(int64_t(std::min<uint64_t>(until - began, Events::capacity)), &events);
            const uint64_t from = std::max(began, first_cycle), to = std::min(machine.cycles, end_cycle);
            if (from < to)
                keep(int(from - began), int(to - from));
        }
    }

    Events events{};
};

// Which instruction ran in each cycle, and which data address it touched.
class PathRecorder : public Recorder {
public:
    using Recorder::Recorder;
    static constexpr uint32_t no_address = 0xFFFFFFFF;

    // Both arrays need room for `budget + overshoot` values. Returns how many were written.
    size_t record(Machine &machine, uint64_t budget, uint32_t *pcs, uint32_t *addresses) {
        size_t written = 0;
        trace(machine, budget, [&](int first, int count) {
            for (int n = 0; n < count; ++n)
                pcs[written + n] = events.pc(first + n);
            for (int n = first; n < first + count; ++n)
                addresses[written++] =
                    events.tags[n] & Events::on_bus ? events.wires[bus_address][n] : no_address;
        });
        return written;
    }
};

class FeatureRecorder : public Recorder {
public:
    using Recorder::Recorder;

    // `out` needs room for the features of `budget + overshoot` cycles. Returns how many cycles were written.
    size_t record(Machine &machine, uint64_t budget, uint8_t *out) {
        size_t written = 0;
        trace(machine, budget, [&](int first, int count) {
            for (int n = first; n < first + count; ++n)
                features_of(out + feature_count * written++, events, n);
        });
        return written;
    }
};

} // namespace leaklab
