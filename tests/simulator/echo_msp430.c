/* Takes 4 bytes by interrupt, one at a time, and under the trigger answers each plus its place, also by
 * interrupt. PAUSE is how the main loop waits. With TICKS a timer runs, and the answer is held back by so
 * many. */
#include <msp430.h>
#include <stdint.h>

#include "hal/hal.h"

#define HANDLER(vector) __attribute__((interrupt(vector))) static void on_##vector(void)

static volatile uint8_t mailbox, full, answer[4], sent = sizeof answer;
static volatile uint16_t ticks;

#if defined(USART0RX_VECTOR)
#define ENABLES IE1
enum { RECEIVE = URXIE0, SEND = UTXIE0 };
#define RXBUF U0RXBUF
#define TXBUF U0TXBUF
#else
#define RXBUF UCA0RXBUF
#define TXBUF UCA0TXBUF
enum { RECEIVE = 1, SEND = 2 };
#ifdef USCI_A0_VECTOR
#define ENABLES UCA0IE
#else
#define ENABLES IE2
#endif
#endif

static void receive(void) {
    mailbox = RXBUF;
    full = 1;
}

static void send(void) {
    TXBUF = answer[sent++];
    if (sent == sizeof answer)
        ENABLES &= ~SEND;
}

// clang-format off
#if defined(USART0RX_VECTOR)
HANDLER(USART0RX_VECTOR) { receive(); LPM0_EXIT; }
HANDLER(USART0TX_VECTOR) { send(); }
#elif defined(USCIAB0RX_VECTOR)
HANDLER(USCIAB0RX_VECTOR) { receive(); LPM0_EXIT; }
HANDLER(USCIAB0TX_VECTOR) { send(); }
#else
HANDLER(USCI_A0_VECTOR) { __even_in_range(UCA0IV, 4) == 2 ? receive() : send(); LPM0_EXIT; }
#endif

#ifdef TIMER0_A0_VECTOR
HANDLER(TIMER0_A0_VECTOR) { ticks++; LPM0_EXIT; }
#else
HANDLER(TIMERA0_VECTOR) { ticks++; LPM0_EXIT; }
#endif
// clang-format on

int main(void) {
    hal_init();
    ENABLES |= RECEIVE;
    if (TICKS) {
        TA0CCR0 = 327;
        TA0CCTL0 = CCIE;
        TA0CTL = TASSEL_1 | MC_1;
    }
    __enable_interrupt();
    for (;;) {
        for (uint8_t i = 0; i < sizeof answer; i++) {
            while (!full)
                PAUSE;
            answer[i] = mailbox + i;
            full = 0;
        }
        hal_trigger_high();
        for (ticks = 0; ticks != TICKS;)
            PAUSE;
        hal_trigger_low();
        sent = 0;
        ENABLES |= SEND;
    }
}
