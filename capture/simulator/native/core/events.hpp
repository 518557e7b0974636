// What a core did in each clock cycle. This is all that execution tells the leakage model.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/inline.hpp"

namespace leaklab {

enum class Activity : uint32_t { idle, alu, branch, multiply, load, store };
constexpr int activity_count = 6;

// What the cores report of a cycle, in up to 32 bits each. leakage/features.hpp counts their set bits.
enum Wire { register_toggles, bus_data, bus_data_toggles, bus_address, bus_address_toggles, wire_count };

// No instruction takes this many cycles, so a run never overshoots its budget by as much.
constexpr int overshoot = 48;

// One array for each wire, so that the model can work on many cycles at once.
struct Events {
    static constexpr int capacity = 1024; // so that all arrays fit the first-level cache

    // A tag has the activity, then flags that say which wires are valid, and then the instruction's place.
    // Places are even, which leaves one more bit free. Up to a shift of 3, x86 makes a tag in one
    // instruction.
    static constexpr uint32_t activity_mask = 0x07, on_bus = 0x08;
    static constexpr int place_shift = 3;
    static_assert(activity_count <= activity_mask + 1 && on_bus < 2 << place_shift);

    alignas(64) uint32_t tags[capacity + overshoot];
    alignas(64) uint32_t wires[wire_count][capacity + overshoot];

    // A cycle of the instruction `op`, in which the register bits `toggles` changed.
    LEAKLAB_INLINE void note(int64_t cycle, const void *op, Activity activity, uint32_t toggles = 0,
                             uint32_t flags = 0) {
        tags[cycle] = place_of(op) + uint32_t(activity) + flags;
        wires[register_toggles][cycle] = toggles;
    }

    // The same for a cycle in which the bus is driven.
    LEAKLAB_INLINE void note_transfer(int64_t cycle, const void *op, Activity activity,
                                      uint32_t toggles = 0) {
        note(cycle, op, activity, toggles, on_bus);
    }

    // Plain cycles, for later notes to replace. It writes in fours, so it may spill past `count`.
    LEAKLAB_INLINE void fill(int64_t cycle, int count, const void *op, Activity activity) {
        using Four [[gnu::vector_size(16)]] = uint32_t;
        const Four none{}, four = none + (place_of(op) + uint32_t(activity));
        for (int n = 0; n < count; n += 4) {
            std::memcpy(tags + cycle + n, &four, sizeof four);
            std::memcpy(wires[register_toggles] + cycle + n, &none, sizeof none);
        }
    }

    // More register bits that changed in a cycle that is noted already.
    LEAKLAB_INLINE void toggle(int64_t cycle, uint32_t toggles) { wires[register_toggles][cycle] |= toggles; }

    // `ops` has one entry for each word of program memory.
    template <class Op> LEAKLAB_INLINE void set_origin(const Op *ops) {
        static_assert(sizeof(Op) >= 4 && (sizeof(Op) & (sizeof(Op) - 1)) == 0 && alignof(Op) % 2 == 0);
        origin = place_of(ops);
        shift = place_shift + __builtin_ctz(sizeof(Op) / 2);
    }

    // The byte address of the instruction that ran in a cycle.
    uint32_t pc(int cycle) const { return (tags[cycle] - origin) >> shift; }

private:
    // Where the decoded instruction lies in the host's memory, which the core has at hand.
    LEAKLAB_INLINE static uint32_t place_of(const void *op) {
        return uint32_t(reinterpret_cast<uintptr_t>(op)) << place_shift;
    }

    uint32_t origin, shift;
};

// The data and address buses hold their last values. They are kept up in untraced runs too, so that a trace
// is the same wherever tracing began.
struct Bus {
    uint32_t data = 0, address = 0;

    template <bool traced>
    LEAKLAB_INLINE void drive(Events *events, int64_t cycle, uint32_t to, uint32_t value) {
        if constexpr (traced) {
            const uint32_t data_toggles = value ^ data, address_toggles = to ^ address;
            events->wires[bus_data][cycle] = value;
            events->wires[bus_data_toggles][cycle] = data_toggles;
            events->wires[bus_address][cycle] = to;
            events->wires[bus_address_toggles][cycle] = address_toggles;
        }
        data = value;
        address = to;
    }
};

} // namespace leaklab
