// What an access to a peripheral's address reaches.
#include "msp430/msp430.hpp"

namespace leaklab::msp430 {
namespace {

[[noreturn]] void refuse(const char *access, uint32_t address) {
    fail("%s 0x%04x, which is neither memory nor a register that the simulator models", access, address);
}

uint32_t part_of(uint32_t word, uint32_t address, bool byte) {
    return byte ? uint8_t(word >> 8 * (address & 1)) : word;
}

uint32_t merged(uint32_t word, uint32_t address, uint32_t value, bool byte) {
    const int shift = 8 * (address & 1);
    return byte ? (word & ~(0xFF << shift)) | value << shift : value;
}

} // namespace

void Msp430::reset_peripherals() {
    constexpr uint8_t SWRST = 1;
    memory[family->uart.control] = SWRST;
    memory[family->pins_locked.address] |= family->pins_locked.mask;
    for (size_t n = 0; n < family->timers.size(); ++n)
        timers[n] = Timer(family->timers[n]);
    retime();
}

size_t Msp430::timer_at(uint32_t address) const {
    size_t n = 0;
    while (n < family->timers.size() && !timers[n].owns(address & ~1u))
        ++n;
    return n;
}

uint8_t Msp430::peek(uint32_t address) const {
    if (address >= memory_size)
        fail("0x%x is not in memory", address);
    if (address >= family->registers_stop)
        return memory[address];
    if (const size_t n = timer_at(address); n < family->timers.size()) {
        Timer timer = timers[n];
        timer.advance(cycles);
        return uint8_t(part_of(timer.peek(address & ~1u), address, true));
    }
    if ((address & ~1u) == family->watchdog.control)
        return uint8_t(part_of(watchdog.read(), address, true));
    return memory[address];
}

uint32_t Msp430::read_peripheral(uint32_t address, bool byte, uint64_t now) {
    if (const size_t n = timer_at(address); n < family->timers.size()) {
        timers[n].advance(now);
        unsteady_until = now + Uart::tight_loop;
        return part_of(timers[n].read(address & ~1u), address, byte);
    }
    if ((address & ~1u) == family->watchdog.control)
        return part_of(watchdog.read(), address, byte);
    if (family->is_plain(address)) {
        const uint32_t low = read_register(address);
        return byte ? low : low | read_register(address + 1) << 8;
    }
    if (!tolerates(address, false))
        refuse("a read of", address);
    unsteady_until = now + Uart::tight_loop;
    const uint32_t held = address < memory_size ? word_at(address & ~1u) : 0;
    return part_of(held ^ 0x0101 * guess(address, 0), address, byte);
}

void Msp430::write_peripheral(uint32_t address, uint32_t value, bool byte, uint64_t now) {
    catch_up(now);
    if (const size_t n = timer_at(address); n < family->timers.size()) {
        const uint32_t word = merged(timers[n].peek(address & ~1u), address, value, byte);
        if (!timers[n].write(address & ~1u, word) && !tolerates(address, true))
            fail("a write to 0x%04x asks Timer_A for a clock or a capture from a pin, and SMCLK, ACLK and "
                 "captures by software are all that the simulator models",
                 address);
    } else if ((address & ~1u) == family->watchdog.control) {
        watchdog.write(value);
    } else if (family->is_plain(address) || (address < family->registers_stop && tolerates(address, true))) {
        write_register(address, uint8_t(value));
        if (!byte)
            write_register(address + 1, uint8_t(value >> 8));
    } else {
        refuse("a write to", address);
    }
    retime();
    rest_noted = false;
    if (stop == Stop::rise || stop == Stop::fall)
        waiting.restart(cycles);
}

uint8_t Msp430::read_register(uint32_t address) {
    constexpr Bits usart_empty{0x71, 1};
    const UartLayout &port = family->uart;
    if (address == port.rx_buffer)
        return read_uart_byte();
    if (address == port.flags)
        return read_uart_flags();
    if (port.iv && address == port.iv)
        return read_uart_vector();
    const bool sent = port.kind == Serial::usart && address == usart_empty.address;
    return memory[address] | (sent ? usart_empty.mask : 0);
}

void Msp430::write_register(uint32_t address, uint8_t value) {
    memory[address] = value;
    after_uart_write(address, value);
    const Pin &wire = family->trigger;
    drive_trigger(memory[wire.out] & memory[wire.direction] & wire.mask && !is_set(family->pins_locked));
}

} // namespace leaklab::msp430
