// The timers' registers and modes. Their output pins, input capture and outside clocks are not modelled.
#include "avr/avr.hpp"

namespace leaklab::avr {
namespace {

using Mode = Counter::Mode;
constexpr uint8_t top = Counter::at_top, bottom = Counter::at_bottom;
constexpr int8_t fixed = -1, channel_a = 0, period = Counter::period, reserved = -2;

constexpr Mode normal(int8_t value, uint16_t most = 0) {
    return {false, value, most, 0, 0};
}
constexpr Mode fast(int8_t value, uint16_t most = 0) {
    return {false, value, most, top, bottom};
}
constexpr Mode dual(int8_t value, uint16_t most = 0, uint8_t updates = top, uint8_t overflows = bottom) {
    return {true, value, most, overflows, updates};
}

// By the waveform generation mode.
// clang-format off
constexpr Mode narrow_modes[] = {
    normal(fixed, 0xFF), dual(fixed, 0xFF), normal(channel_a), fast(fixed, 0xFF),
    normal(reserved),    dual(channel_a),   normal(reserved),  fast(channel_a)};
constexpr Mode wide_modes[] = {
    normal(fixed, 0xFFFF),   dual(fixed, 0xFF),          dual(fixed, 0x1FF), dual(fixed, 0x3FF),
    normal(channel_a),       fast(fixed, 0xFF),          fast(fixed, 0x1FF), fast(fixed, 0x3FF),
    dual(period, 0, bottom), dual(channel_a, 0, bottom), dual(period),       dual(channel_a),
    normal(period),          normal(reserved),           fast(period),       fast(channel_a)};
constexpr Mode xmega_modes[] = {
    fast(period),     fast(channel_a),              normal(reserved),                      fast(period),
    normal(reserved), dual(period, 0, bottom, top), dual(period, 0, bottom, top | bottom), dual(period, 0, bottom)};
// clang-format on

// An XMEGA timer's registers, from its first.
constexpr uint32_t CTRLD = 3, CTRLE = 4, CTRLFSET = 9, CTRLGCLR = 10, CTRLGSET = 11, INTFLAGS = 12;
constexpr uint8_t DIRECTION = 1, LOCK_UPDATE = 2;
enum Command { none, update, restart, reset };

} // namespace

void Avr::reset_timers() {
    for (size_t unit = 0; unit < wiring->timers.size(); ++unit) {
        Timer &timer = timers[unit];
        timer.most = wiring->timers[unit].width == 16 ? 0xFFFF : 0xFF;
        timer.value[period] = timer.buffer[period] = xmega ? 0xFFFF : 0;
        configure_timer(unit);
    }
}

// The prescaler runs all the time, so the first tick after a start comes early.
void Avr::update_timer(size_t unit) {
    Timer &timer = timers[unit];
    if (timer.divisor) {
        const int shift = __builtin_ctz(timer.divisor);
        uint32_t happened =
            timer.advance(((cycles - timer.origin) >> shift) - ((timer.seen - timer.origin) >> shift));
        for (; happened; happened &= happened - 1) {
            const Bits flag = wiring->timers[unit].flags[__builtin_ctz(happened)];
            memory[flag.address] |= flag.mask;
        }
    }
    timer.seen = cycles;
}

void Avr::update_timers() {
    for (size_t unit = 0; unit < wiring->timers.size(); ++unit)
        update_timer(unit);
}

// The first cycle at which a timer that is up to date may set a flag.
uint64_t Avr::timer_deadline(size_t unit) const {
    const Timer &timer = timers[unit];
    if (!timer.divisor)
        return never;
    const uint64_t last_tick = cycles - ((cycles - timer.origin) & (timer.divisor - 1));
    return last_tick + (uint64_t(timer.quiet_ticks()) + 1) * timer.divisor;
}

bool Avr::configure_timer(size_t unit) {
    const Wiring::Timer &wired = wiring->timers[unit];
    Timer &timer = timers[unit];
    uint32_t number = 0;
    for (size_t bit = 0; bit < wired.mode.size(); ++bit)
        number |= field(wired.mode[bit]) << bit;
    const Mode mode = xmega               ? xmega_modes[number & 7]
                      : wired.width == 16 ? wide_modes[number]
                                          : narrow_modes[number & 7];
    const uint32_t select = memory[wired.select] & (xmega ? 15 : 7);
    const bool events_or_bytes =
        xmega && (memory[wired.select + CTRLD] & 0xE0 || memory[wired.select + CTRLE] & 3);
    // The mode is spread over two registers, so firmware passes through reserved ones. The old mode then
    // stays.
    if (mode.top_value != reserved)
        timer.mode = mode;
    timer.divisor =
        select && select <= wired.divisors.size() && !events_or_bytes ? wired.divisors[select - 1] : 0;
    timer.down &= timer.mode.dual_slope;
    if (!timer.mode.updates)
        timer.update();
    return timer.divisor || !select;
}

uint8_t Avr::read_timer(Register reg, uint32_t address) {
    saw_time_pass = true;
    if (reg.role == Role::timer_flags) {
        update_timers();
        return memory[address];
    }
    update_timer(reg.unit);
    Timer &timer = timers[reg.unit];
    if (reg.role == Role::timer_temp)
        return timer.temp;
    if (reg.role == Role::timer_command) {
        const bool valid_buffers = address - wiring->timers[reg.unit].select >= CTRLGCLR;
        return valid_buffers ? uint8_t((timer.buffered & 15) << 1 | timer.buffered >> period) : timer.down;
    }
    // Firmware on an ATmega sees a channel's buffer, and reads it without the temporary register.
    const bool direct = !xmega && reg.word < Counter::channels;
    const uint16_t word = reg.word == count_word               ? timer.count
                          : direct || reg.word >= buffer_words ? timer.buffer[reg.word % buffer_words]
                                                               : timer.value[reg.word];
    if (reg.role == Role::timer_high)
        return direct ? uint8_t(word >> 8) : timer.temp;
    if (!direct)
        timer.temp = uint8_t(word >> 8);
    return uint8_t(word);
}

void Avr::write_timer(Register reg, uint32_t address, uint8_t value) {
    saw_time_pass = true;
    update_timers();
    if (enabled)
        attend_soon();
    Timer &timer = timers[reg.unit];
    if (reg.role == Role::timer_flags) {
        memory[address] &= uint8_t(~value);
    } else if (reg.role == Role::prescaler_reset) {
        memory[address] = value;
        for (size_t unit = 0; unit < wiring->timers.size(); ++unit) {
            const Bits bit = wiring->timers[unit].reset;
            timers[unit].origin = value & bit.mask ? cycles : timers[unit].origin;
            memory[address] &= uint8_t(~bit.mask);
        }
    } else if (reg.role == Role::timer_control) {
        memory[address] = value;
        if (!configure_timer(reg.unit))
            lack("a timer that counts pins, events or single bytes", address, value);
    } else if (reg.role == Role::timer_command) {
        command_timer(reg.unit, address, value);
    } else if (reg.role == (xmega ? Role::timer_high : Role::timer_low)) {
        write_timer_word(reg,
                         uint16_t(xmega ? value << 8 | timer.temp : timer.temp << 8 | value) & timer.most);
    } else {
        timer.temp = value;
    }
}

void Avr::write_timer_word(Register reg, uint16_t value) {
    Timer &timer = timers[reg.unit];
    if (reg.word == count_word) {
        timer.count = value;
        timer.blocked = !xmega;
        return;
    }
    const int n = reg.word % buffer_words;
    const bool waits = xmega ? reg.word >= buffer_words : n < Counter::channels && timer.mode.updates;
    if (waits || !xmega)
        timer.buffer[n] = value;
    if (waits)
        timer.buffered |= uint8_t(1 << n);
    else
        timer.value[n] = value;
}

void Avr::command_timer(size_t unit, uint32_t address, uint8_t value) {
    const uint32_t start = wiring->timers[unit].select, offset = address - start;
    Timer &timer = timers[unit];
    if (offset >= CTRLGCLR) {
        const uint8_t buffers = uint8_t((value >> 1 & 15) | (value & 1) << period);
        timer.buffered = offset == CTRLGSET ? timer.buffered | buffers : timer.buffered & ~buffers;
    }
    if (offset != CTRLFSET)
        return;
    if (value & (DIRECTION | LOCK_UPDATE))
        lack("a timer that counts down or locks its buffers", address, value);
    const int command = value >> 2 & 3;
    if (command == update) {
        timer.update();
    } else if (command == restart) {
        timer.count = 0;
        timer.down = false;
    } else if (command == reset && !timer.divisor) {
        std::fill(&memory[start], &memory[start + INTFLAGS + 1], 0);
        timer = {};
        timer.most = timer.value[period] = timer.buffer[period] = 0xFFFF;
        configure_timer(unit);
    }
}

} // namespace leaklab::avr
