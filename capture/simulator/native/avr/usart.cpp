// The USARTs. One is the host's line; the others send to nobody and receive nothing.
//
// Bytes move at once, except into a receiver with its interrupt on. That gets them at its baud rate, since a
// handler that ran for all of them in a row would overflow its buffer.
#include <cmath>

#include "avr/avr.hpp"

namespace leaklab::avr {
namespace {

constexpr int bits_per_byte = 10;         // with start and stop
constexpr uint32_t polls_of_a_sender = 3; // the most times that it reads the status for one byte

} // namespace

uint64_t Avr::update_receiver() {
    const Wiring::Usart &usart = wiring->usarts[wiring->host_usart];
    if (!(memory[usart.control] & RXEN && uart.has_byte()))
        byte_arrives_at = never;
    else if (!field(usart.rx_interrupt))
        byte_arrives_at = cycles;
    else if (byte_arrives_at == never)
        byte_arrives_at = cycles + uint64_t(bits_per_byte * cycles_per_bit());
    const bool arrived = byte_arrives_at <= cycles;
    memory[usart.status] = uint8_t((memory[usart.status] & ~RXC) | (arrived ? RXC : 0));
    return arrived ? never : byte_arrives_at;
}

uint8_t Avr::read_usart_status(size_t unit) {
    update_receiver();
    const Wiring::Usart &usart = wiring->usarts[unit];
    const uint8_t status = memory[usart.status] | TXC;
    if (status & RXC || rehearsing)
        return status;
    const bool time_counts =
        enabled || eeprom_is_busy() ||
        std::any_of(timers.begin(), timers.end(), [](const Timer &timer) { return timer.divisor; });
    if (!time_counts && unit == wiring->host_usart)
        poll_uart(false);
    if (stop == Stop::budget && !field(usart.rx_interrupt) && ++vain_polls > polls_of_a_sender)
        note_look();
    return status;
}

void Avr::write_usart_status(size_t unit, uint8_t value) {
    const uint8_t settings = xmega ? 0 : 3;
    uint8_t &status = memory[wiring->usarts[unit].status];
    status = uint8_t((status & ~settings & ~(value & TXC)) | (value & settings));
    if (enabled)
        attend_soon();
}

uint8_t Avr::read_usart_data(size_t unit) {
    const Wiring::Usart &usart = wiring->usarts[unit];
    if (unit != wiring->host_usart || !(memory[usart.control] & RXEN))
        return 0;
    update_receiver();
    if (!(memory[usart.status] & RXC))
        return uart.last_received();
    byte_arrives_at = never;
    vain_polls = 0;
    waiting.restart(cycles);
    if (enabled)
        attend_soon();
    return uart.receive();
}

void Avr::write_usart_data(size_t unit, uint8_t value) {
    const Wiring::Usart &usart = wiring->usarts[unit];
    if (!(memory[usart.control] & TXEN))
        return;
    memory[usart.status] |= TXC;
    if (unit == wiring->host_usart && (!usart.tx_pin.mask || field(usart.tx_pin)))
        uart.transmit(value);
    vain_polls = 0;
    saw_time_pass = true; // so a loop that sends is never proved idle
    waiting.sent(cycles);
    if (enabled)
        attend_soon();
}

double Avr::cycles_per_bit() const {
    const Wiring::Usart &usart = wiring->usarts[wiring->host_usart];
    const int select = (memory[usart.baud_high] & 15) << 8 | memory[usart.baud_low];
    const int scale = xmega ? int8_t(memory[usart.baud_high]) >> 4 : 0;
    const double divisor = scale < 0 ? std::ldexp(select, scale) + 1 : std::ldexp(select + 1, scale);
    return (field(usart.double_speed) ? 8 : 16) * divisor;
}

double Avr::baud(double clock_hz) const {
    using namespace xmega_register;
    if (!(memory[wiring->usarts[wiring->host_usart].control] & (RXEN | TXEN)))
        return 0;
    if (!xmega)
        return clock_hz / cycles_per_bit();
    const double pll_inputs[] = {2e6, 0, 8e6, clock_hz};
    const double pll = pll_inputs[memory[OSC_PLLCTRL] >> 6] * (memory[OSC_PLLCTRL] & 31);
    const double sources[8] = {2e6, 32e6, 32768, clock_hz, pll};
    constexpr int second_stage[] = {1, 2, 4, 4};
    const int first_stage = 1 << ((memory[CLK_PSCTRL] >> 2 & 31) + 1) / 2;
    return sources[memory[CLK_CTRL] & 7] / first_stage / second_stage[memory[CLK_PSCTRL] & 3] /
           cycles_per_bit();
}

} // namespace leaklab::avr
