// Interrupts. The core knows nothing of them: it is run up to the next deadline of a peripheral, and an
// instruction that changes what is due ends its run.
#include "avr/avr.hpp"
#include "avr/flags.hpp"

namespace leaklab::avr {
namespace {

using namespace xmega_register;
using Cause = Wiring::Cause;

constexpr uint8_t ROUND_ROBIN = 0x80;
constexpr uint32_t vector_words = 2, more_than_any_vector = 256;

} // namespace

void Avr::execute(int64_t budget, Events *events) {
    const uint64_t began = cycles, end = began + budget;
    if (enabled)
        attend_soon(); // the host may have sent a byte
    if (uart.sends != sends_seen) {
        sends_seen = uart.sends;
        waiting.restart(cycles);
    }
    unwatched.start = rehearsing ? ram.stop : triggered ? ram.start : std::max(ram.start, watched_stop);
    while (cycles < end && stop == Stop::budget) {
        if (cycles >= due) {
            attend();
        } else if (stall) {
            run_core(Step::stall, began, cycles, events);
        } else if (hold_one) {
            hold_one = false;
            run_core(Step::instructions, began, cycles + 1, events);
        } else if (pending < 0 || !(sreg & Flags::I) || rehearsing) {
            run_core(Step::instructions, began, std::min(end, due), events);
        } else if (cycles < held_until || resumes_from_breakpoint() || pc == 2 * program->host_word) {
            run_core(Step::instructions, began, cycles + 1, events);
        } else {
            run_core(Step::interrupt, began, cycles, events);
        }
    }
    if (stop == Stop::rise || stop == Stop::fall)
        waiting.restart(cycles);
}

// Brings the peripherals whose interrupts are on up to date, and finds when that is next needed.
void Avr::attend() {
    due = update_receiver();
    const uint64_t before = std::exchange(enabled, 0);
    uint32_t updated = 0;
    for (size_t n = 0; n < wiring->sources.size(); ++n) {
        const Wiring::Source &source = wiring->sources[n];
        if (!(memory[source.enable.address] & source.enable.mask))
            continue;
        enabled |= uint64_t(1) << n;
        if (source.cause == Cause::timer && !(updated >> source.unit & 1)) {
            updated |= 1u << source.unit;
            update_timer(source.unit);
            due = std::min(due, timer_deadline(source.unit));
        } else if (source.cause == Cause::eeprom_ready && eeprom_is_busy()) {
            due = std::min(due, eeprom_ready_at);
        }
    }
    saw_time_pass |= enabled != before;
    choose_interrupt();
    if (rehearsing || !(enabled || vain_polls))
        return;
    if (cycles >= waiting.next_proof)
        try_to_prove_idle();
    due = std::min(due, waiting.next_proof);
}

// The lowest vector wins. On the XMEGA the level comes first, and must be on and above those being served;
// its low level starts after the vector in INTPRI.
void Avr::choose_interrupt() {
    pending = -1;
    uint32_t best = ~0u;
    for (uint64_t left = enabled; left; left &= left - 1) {
        const int n = __builtin_ctzll(left);
        const Wiring::Source &source = wiring->sources[n];
        if (source.cause == Cause::eeprom_ready ? eeprom_is_busy() : !field(source.flag))
            continue;
        uint32_t rank = source.vector;
        if (xmega) {
            const uint32_t level = field(source.enable);
            if (!(memory[PMIC_CTRL] >> (level - 1) & 1) || memory[PMIC_STATUS] >> (level - 1))
                continue;
            rank += more_than_any_vector * (3 - level + (level == 1 && source.vector <= memory[PMIC_INTPRI]));
        }
        if (rank < best) {
            best = rank;
            pending = n;
        }
    }
}

uint32_t Avr::accept_interrupt() {
    const Wiring::Source &source = wiring->sources[pending];
    if (source.cause == Cause::timer || source.cause == Cause::sent)
        memory[source.flag.address] &= uint8_t(~source.flag.mask);
    if (xmega) {
        const uint32_t level = field(source.enable);
        memory[PMIC_STATUS] |= uint8_t(1 << (level - 1));
        if (level == 1 && memory[PMIC_CTRL] & ROUND_ROBIN)
            memory[PMIC_INTPRI] = uint8_t(source.vector);
    } else {
        sreg &= uint8_t(~Flags::I);
    }
    asleep_at = nowhere;
    attend_soon();
    return vector_words * source.vector;
}

// One instruction of the interrupted program always runs before the next interrupt.
bool Avr::end_interrupt() {
    if (!xmega)
        sreg |= Flags::I;
    else if (uint8_t &running = memory[PMIC_STATUS]; running)
        running ^= uint8_t(1 << (31 - __builtin_clz(running)));
    if (enabled)
        attend_soon();
    return hold_one = enabled;
}

// Whether an interrupt is pending, or one will be without more input.
bool Avr::can_be_interrupted() const {
    if (!(sreg & Flags::I) || (xmega && !(memory[PMIC_CTRL] & 7)))
        return false;
    for (uint64_t left = enabled; left; left &= left - 1) {
        const Wiring::Source &source = wiring->sources[__builtin_ctzll(left)];
        if (source.cause == Cause::timer ? timers[source.unit].divisor != 0
                                         : source.cause == Cause::eeprom_ready)
            return true;
    }
    return pending >= 0 || is_receiving();
}

bool Avr::is_receiving() const {
    return byte_arrives_at != never && byte_arrives_at > cycles;
}

} // namespace leaklab::avr
