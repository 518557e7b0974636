#include "leakage/scope.hpp"

namespace leaklab {
namespace {

constexpr size_t chunk = Events::capacity + overshoot + filter_width;

// The filter has a finite memory, so starting this far before the window gives the samples of a whole trace.
uint64_t first_slot(const ScopeSettings &s) {
    const uint64_t slot = s.first_sample / s.taps.size();
    return slot - std::min<uint64_t>(slot, s.taps.at(0).size() - 1);
}

uint64_t end_slot(const ScopeSettings &s) {
    return (s.end_sample + s.taps.size() - 1) / s.taps.size();
}

} // namespace

Scope::Scope(const ScopeSettings &settings)
    : Recorder(0, 0), s(settings), kernels(available_kernels().at(s.kernels)), phases(s.taps.size()),
      history(s.taps.at(0).size() - 1), power(chunk), slots(history + chunk), phase(chunk),
      signal(chunk * phases), noise(noise_block) {}

void Scope::start(uint64_t origin, uint64_t noise_seed) {
    first_cycle = origin + first_slot(s) * s.cycles_per_slot;
    end_cycle = origin + end_slot(s) * s.cycles_per_slot;
    seed = noise_seed;
    next_sample = first_slot(s) * phases;
    noise_end = partial_cycles = partial_sum = 0;
    std::fill_n(slots.begin(), history, s.weights[size_t(Activity::alu)]);
}

uint64_t Scope::samples_until(uint64_t cycle) const {
    const uint64_t whole_slots =
        (std::clamp(cycle, first_cycle, end_cycle) - first_cycle) / s.cycles_per_slot;
    return std::clamp((first_slot(s) + whole_slots) * phases, s.first_sample, s.end_sample) - s.first_sample;
}

size_t Scope::record(Machine &machine, uint64_t budget, int16_t *out) {
    int16_t *end = out;
    trace(machine, budget, [&](int first, int count) {
        if (const int filled = fill_slots(first, count)) {
            filter(filled);
            end = digitise(end, filled * phases, !machine.triggered);
        }
    });
    return size_t(end - out);
}

int Scope::fill_slots(int first, int count) {
    if (s.cycles_per_slot == 1) {
        kernels.power(slots.data() + history, events, first, count, s.weights);
        return count;
    }
    kernels.power(power.data(), events, first, count, s.weights);
    int filled = 0;
    for (int done = 0; done < count;) {
        const int taken = int(std::min<uint64_t>(count - done, s.cycles_per_slot - partial_cycles));
        partial_sum += kernels.sum(power.data() + done, taken);
        partial_cycles += taken;
        done += taken;
        if (partial_cycles == s.cycles_per_slot) {
            slots[history + filled++] = int32_t(double(partial_sum) / double(partial_cycles) + .5);
            partial_sum = partial_cycles = 0;
        }
    }
    return filled;
}

void Scope::filter(int count) {
    for (size_t p = 0; p < phases; ++p) {
        float *out = phases == 1 ? signal.data() : phase.data();
        kernels.filter(out, slots.data() + history, count, s.taps[p].data(), int(history) + 1);
        if (phases > 1)
            for (int n = 0; n < count; ++n)
                signal[n * phases + p] = phase[n];
    }
    std::copy_n(slots.begin() + count, history, slots.begin());
}

// A short trace needs little of a block of noise, so no more is made than the `last` samples take.
int16_t *Scope::digitise(int16_t *out, uint64_t count, bool last) {
    const uint64_t base = next_sample, end = std::min(base + count, s.end_sample);
    next_sample += count;
    for (uint64_t at = std::max(base, s.first_sample); at < end;) {
        const uint64_t within = at % noise_block, taken = std::min(end - at, noise_block - within);
        if (at + taken > noise_end && s.sigma != 0) {
            noise_end = std::min(at - within + noise_block, last ? end : s.end_sample);
            kernels.noise(noise.data(), seed, at / noise_block, int(noise_end - (at - within)));
        }
        kernels.digitise(out, &signal[at - base], &noise[within], int(taken), s.sigma, s.offset);
        out += taken;
        at += taken;
    }
    return out;
}

} // namespace leaklab
