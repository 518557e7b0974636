// What a core did in each clock cycle. This is all that execution tells the leakage model.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/inline.hpp"

namespace leaklab {

// The order is that of `Levels` in model.py.
enum class Activity : uint32_t { idle, alu, branch, multiply, load, store };
constexpr int activity_count = 6;

// No instruction takes this many cycles, so a run never overshoots its budget by as much.
constexpr int overshoot = 48;

// One array for each field, so that the model can work on many cycles at once.
struct Events {
    static constexpr int capacity = 2048;
    static constexpr int activity_shift = 24;
    static constexpr uint32_t toggles_mask = (1u << activity_shift) - 1;
    static constexpr uint32_t on_bus = 1u << 31;

    // The register bits that changed, the activity, and `on_bus`.
    alignas(64) uint32_t core[capacity + overshoot];
    // Where the decoded instruction lies in the host's memory, which the core has at hand. See `pc`.
    alignas(64) uint32_t place[capacity + overshoot];
    // Valid only where `on_bus` is set: the bus's value in the low half, its changed bits in the high half.
    alignas(64) uint32_t data[capacity + overshoot];
    alignas(64) uint32_t address[capacity + overshoot];

    static constexpr uint32_t tag(Activity activity) { return uint32_t(activity) << activity_shift; }

    LEAKLAB_INLINE static uint32_t place_of(const void *op) {
        return uint32_t(reinterpret_cast<uintptr_t>(op));
    }

    // A cycle of the instruction `op`, in which the register bits `toggles` changed.
    LEAKLAB_INLINE void note(int64_t cycle, const void *op, Activity activity, uint32_t toggles = 0) {
        core[cycle] = tag(activity) | toggles;
        place[cycle] = place_of(op);
    }

    // The same for a cycle in which the bus is driven.
    LEAKLAB_INLINE void note_transfer(int64_t cycle, const void *op, Activity activity,
                                      uint32_t toggles = 0) {
        note(cycle, op, activity, toggles | on_bus);
    }

    // Plain cycles, for later notes to replace. It writes in fours, so it may spill past `count`.
    LEAKLAB_INLINE void fill(int64_t cycle, int count, const void *op, Activity activity) {
        using Four [[gnu::vector_size(16)]] = uint32_t;
        const Four tags = Four{} + tag(activity), places = Four{} + place_of(op);
        for (int n = 0; n < count; n += 4) {
            std::memcpy(core + cycle + n, &tags, sizeof tags);
            std::memcpy(place + cycle + n, &places, sizeof places);
        }
    }

    // More register bits that changed in a cycle that is noted already.
    LEAKLAB_INLINE void toggle(int64_t cycle, uint32_t toggles) { core[cycle] |= toggles; }

    // `ops` has one entry for each word of program memory.
    template <class Op> LEAKLAB_INLINE void set_origin(const Op *ops) {
        static_assert((sizeof(Op) & (sizeof(Op) - 1)) == 0);
        origin = place_of(ops);
        shift = __builtin_ctz(sizeof(Op) / 2);
    }

    // The byte address of the instruction that ran in a cycle.
    uint32_t pc(int cycle) const { return (place[cycle] - origin) >> shift; }

    uint32_t origin, shift;
};

// The data and address buses hold their last values. They are kept up in untraced runs too, so that a trace
// is the same wherever tracing began.
struct Bus {
    uint32_t data = 0, address = 0;

    template <bool traced>
    LEAKLAB_INLINE void drive(Events *events, int64_t cycle, uint32_t to, uint32_t value) {
        if constexpr (traced) {
            events->data[cycle] = value | (value ^ data) << 16;
            events->address[cycle] = to | (to ^ address) << 16;
        }
        data = value;
        address = to;
    }
};

} // namespace leaklab
