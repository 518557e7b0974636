// The UART. Bytes move at once, but those that come in request interrupts no faster than the line carries
// them: else a handler would overrun its buffer before the main loop could look at it.
#include <bitset>

#include "msp430/msp430.hpp"

namespace leaklab::msp430 {
namespace {

constexpr uint8_t SWRST = 1, UCTXCPTIFG = 8;
constexpr uint8_t received_number = 2, ready_number = 4; // in UCAxIV
constexpr Bits usart_receiver{4, 0x40}, usart_transmitter{4, 0x80}, usart_8_bits{0x70, 0x10};
constexpr int bits_a_byte = 10;

} // namespace

bool Msp430::uart_works(bool receiving) const {
    const UartLayout &port = family->uart;
    const bool usart_on = is_set(receiving ? usart_receiver : usart_transmitter) && is_set(usart_8_bits);
    return !(memory[port.control] & SWRST) && is_set(port.clock_select) && !is_set(family->pins_locked) &&
           is_set(receiving ? port.rx_pin : port.tx_pin) && (port.kind != Serial::usart || usart_on);
}

uint8_t Msp430::read_uart_flags() {
    const UartLayout &port = family->uart;
    uint8_t flags = memory[port.flags] & ~(port.rx_mask | port.tx_mask);
    if (ready_to_send)
        flags |= port.tx_mask;
    if (port.kind == Serial::eusci)
        flags |= UCTXCPTIFG;
    if (uart.has_byte() && uart_works(true))
        return flags | port.rx_mask;
    if (uart.polled_in_vain(pc, cycles) && !rest_noted)
        rest();
    return flags;
}

uint8_t Msp430::read_uart_byte() {
    if (!uart_works(true))
        return 0;
    if (uart.has_byte()) {
        next_byte_at = cycles + uint64_t(bits_a_byte * cycles_per_bit());
        waiting.restart(cycles);
        ++bytes_moved;
    }
    return uart.receive();
}

uint8_t Msp430::read_uart_vector() {
    if (next_byte_interrupt() <= cycles)
        return received_number;
    if (!requests_to_send())
        return 0;
    ready_to_send = false;
    return ready_number;
}

void Msp430::after_uart_write(uint32_t address, uint8_t value) {
    const UartLayout &port = family->uart;
    if (address == port.tx_buffer && uart_works(false)) {
        uart.transmit(value);
        waiting.sent(cycles);
        ++bytes_moved;
    }
    if (address == port.tx_buffer || (address == port.control && value & SWRST))
        ready_to_send = true;
    else if (address == port.flags && (value | memory[port.enable]) & port.tx_mask)
        ready_to_send = value & port.tx_mask;
}

uint64_t Msp430::next_byte_interrupt() const {
    const UartLayout &port = family->uart;
    return memory[port.enable] & port.rx_mask && uart.has_byte() && uart_works(true) ? next_byte_at : never;
}

bool Msp430::requests_to_send() const {
    const UartLayout &port = family->uart;
    return memory[port.enable] & port.tx_mask && ready_to_send && !(memory[port.control] & SWRST);
}

double Msp430::cycles_per_bit() const {
    const UartLayout &port = family->uart;
    const auto eighths = [](uint8_t pattern) { return double(std::bitset<8>(pattern).count()) / 8; };
    const double whole = word_at(port.divisor);
    const uint8_t modulation = memory[port.modulation];
    const bool oversampled = modulation & 1;
    if (port.kind == Serial::usart)
        return whole + eighths(modulation);
    if (port.kind == Serial::usci) {
        const double prescaler = whole + (modulation >> 1 & 7) / 8.;
        return oversampled ? 16 * prescaler + (modulation >> 4) : prescaler;
    }
    return (oversampled ? 16 * whole + (modulation >> 4) : whole) + eighths(memory[port.modulation + 1]);
}

double Msp430::baud(double clock_hz) const {
    const double divisor = uart_works(true) || uart_works(false) ? cycles_per_bit() : 0;
    return divisor ? clock_hz / divisor : 0;
}

} // namespace leaklab::msp430
