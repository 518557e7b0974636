/* A target with a text console. After a prompt, `k` and 4 bytes in hex set a key; `x` and 4 raw bytes add it
 * to them under the trigger. AFTERWARDS says what follows an answer, and LOWERS whether the trigger ever
 * falls. */
#include "hal/hal.h"

static volatile uint8_t key[4], text[4], blinks;

static void print(const char *words) {
    while (*words)
        hal_send(*words++);
}

static uint8_t digit(void) {
    uint8_t letter = hal_receive();
    hal_send(letter);
    return (letter & 15) + 9 * (letter > '9');
}

int main(void) {
    hal_init();
    print("A console, whose greeting is too long for the serial buffer of a scope, which holds a mere ");
    print(
        "two hundred bytes. A host that is to see the prompt must therefore read while the target starts, ");
    print("and not only afterwards.\r\n");
    for (;;) {
        print("> ");
        uint8_t command = hal_receive();
        for (uint8_t i = 0; i < 4; i++)
            if (command == 'k') {
                key[i] = digit() << 4;
                key[i] |= digit();
            } else {
                text[i] = hal_receive();
            }
        while (hal_receive() != '\n') {
        }
        if (command == 'k')
            continue;
        hal_trigger_high();
        for (uint8_t i = 0; i < 4; i++)
            text[i] += key[i];
        if (LOWERS)
            hal_trigger_low();
        print("sum=");
        for (uint8_t i = 0; i < 8; i++)
            hal_send("0123456789ABCDEF"[text[i / 2] >> (i % 2 ? 0 : 4) & 15]);
        print("\r\n");
        AFTERWARDS;
    }
}
