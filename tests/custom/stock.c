/* A target that touches the registers of ChipWhisperer's XMEGA HAL, in that HAL's order. `k` sets a key of
 * KEY_BYTES, `p` adds it to a text under the trigger, and `n` counts the texts.
 * `q` is `p` without the answer. VERSION is 10, 11 or 21. */
#include <avr/io.h>
#include <stdint.h>

#define KEY_BYTES 8

static uint8_t key[KEY_BYTES], frame[64], texts;

static void start_up(void) {
    OSC.XOSCCTRL = 0;
    OSC.PLLCTRL = 0;
    OSC.CTRL |= OSC_XOSCEN_bm;
    loop_until_bit_is_set(OSC.STATUS, OSC_XOSCRDY_bp);
    CCP = CCP_IOREG_gc;
    CLK.CTRL = CLK_SCLKSEL_XOSC_gc;
    OSC.CTRL = OSC_XOSCEN_bm;

    PORTA.DIRSET = 0x60; /* LEDs */
    PORTA.OUTSET = 0x60;
    PORTC.DIRSET = 0x08; /* the UART */
    PORTC.DIRCLR = 0x04;
    USARTC0.CTRLC = USART_CHSIZE_8BIT_gc;
    USARTC0.BAUDCTRLA = VERSION == 21 ? 1 : 11;
    USARTC0.BAUDCTRLB = 0;
    USARTC0.CTRLB |= USART_RXEN_bm;
    USARTC0.CTRLB |= USART_TXEN_bm;
    PORTA.DIRSET = 0x01; /* the trigger */
}

static uint8_t get(void) {
    loop_until_bit_is_set(USARTC0.STATUS, USART_RXCIF_bp);
    return USARTC0.DATA;
}

static void put(uint8_t byte) {
    loop_until_bit_is_set(USARTC0.STATUS, USART_DREIF_bp);
    USARTC0.DATA = byte;
}

/* Both versions leave the command in frame[0], the length in frame[2] and the data after it. */
#if VERSION < 21
#define ACK 'z'

static uint8_t nibble(uint8_t digit) {
    return (digit & 15) + 9 * (digit > '9');
}

static void receive(void) {
    frame[0] = get();
    frame[2] = 0;
    for (uint8_t high; (high = get()) != '\n';)
        frame[3 + frame[2]++] = nibble(high) << 4 | nibble(get());
}

static void send(uint8_t letter, const uint8_t *data, uint8_t length) {
    put(letter);
    for (uint8_t i = 0; i < 2 * length; i++)
        put("0123456789ABCDEF"[data[i / 2] >> (i % 2 ? 0 : 4) & 15]);
    put('\n');
}

#else
#define ACK 'e'

static void receive(void) {
    uint8_t *next = frame;
    for (uint8_t run; (run = get()) != 0; *next++ = 0)
        while (--run)
            *next++ = get();
}

static void send(uint8_t letter, const uint8_t *data, uint8_t length) {
    uint8_t body[KEY_BYTES + 4] = {letter, length}, crc = 0;
    for (uint8_t i = 0; i < length + 2; i++) {
        crc ^= body[i] = i < 2 ? body[i] : data[i - 2];
        for (uint8_t bit = 0; bit < 8; bit++)
            crc = crc << 1 ^ (crc >> 7) * 0x4D;
    }
    body[length + 2] = crc;
    for (uint8_t from = 0, to = 0; to < length + 4; to++)
        if (body[to] == 0) {
            put(to - from + 1);
            while (from++ < to)
                put(body[from - 1]);
        }
    put(0);
}
#endif

static uint8_t serve(uint8_t *data, uint8_t length) {
    if (frame[0] == 'n') {
        send('r', &texts, 1);
    } else if (length != KEY_BYTES) {
        return 4;
    } else if (frame[0] == 'k') {
        for (uint8_t i = 0; i < KEY_BYTES; i++)
            key[i] = data[i];
    } else {
        PORTA.OUTSET = 0x01;
        for (uint8_t i = 0; i < KEY_BYTES; i++)
            ((volatile uint8_t *)data)[i] += ((volatile uint8_t *)key)[i]; /* LEAKS */
        PORTA.OUTCLR = 0x01;
        texts++;
        if (frame[0] == 'p')
            send('r', data, KEY_BYTES);
    }
    return 0;
}

int main(void) {
    start_up();
    for (const char *greeting = "hello\n"; *greeting; greeting++)
        put(*greeting);
    for (;;) {
        receive();
        uint8_t status = serve(frame + 3, frame[2]);
        if (VERSION > 10)
            send(ACK, &status, 1);
    }
}
