/* A thin face on libsimavr's ATmegas, for ctypes. */
#include <simavr/avr_eeprom.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_io.h>
#include <stdlib.h>
#include <string.h>

enum { DDRC = 0x34, PORTC = 0x35, UCSR0A = 0x2B, UDR0 = 0x2C, RXC = 0x80, TXC_UDRE = 0x60, ROOM = 1 << 16 };

typedef struct {
    avr_t *avr;
    uint8_t input[ROOM], output[ROOM];
    int sent, taken, replied, vain_polls, high;
    uint64_t rose_at, pulse;
} chip_t;

/* The UART is ours, so that bytes move at once and the two simulators keep step. */
static uint8_t read_status(avr_t *avr, avr_io_addr_t address, void *context) {
    chip_t *chip = context;
    int ready = chip->taken < chip->sent;
    chip->vain_polls += !ready;
    return (avr->data[address] & 3) | TXC_UDRE | (ready ? RXC : 0);
}

static uint8_t read_data(avr_t *avr, avr_io_addr_t address, void *context) {
    chip_t *chip = context;
    (void)avr, (void)address;
    return chip->taken < chip->sent ? chip->input[chip->taken++] : 0;
}

static void write_data(avr_t *avr, avr_io_addr_t address, uint8_t value, void *context) {
    chip_t *chip = context;
    (void)avr, (void)address;
    chip->output[chip->replied++ % ROOM] = value;
    chip->vain_polls = 0;
}

static avr_irq_t *uart_line(avr_t *avr, int line) {
    return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), line);
}

static void hear(avr_irq_t *irq, uint32_t value, void *context) {
    (void)irq;
    write_data(NULL, 0, (uint8_t)value, context);
}

static void sleep_not(avr_t *avr, avr_cycle_count_t cycles) {
    (void)avr, (void)cycles;
}

chip_t *chip_new(const char *part, uint8_t *flash, int size, int own_uart) {
    chip_t *chip = calloc(1, sizeof *chip);
    avr_t *avr = chip->avr = avr_make_mcu_by_name(part);
    avr_init(avr);
    avr_loadcode(avr, flash, size, 0);
    memset(avr->data, 0, 32);
    memset(avr->data + avr->ioend + 1, 0, avr->ramend - avr->ioend);
    avr->sleep = sleep_not;
    if (!own_uart) {
        uint32_t flags = 0; /* no copy on the console, and no pause while the firmware polls */
        avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
        avr_irq_register_notify(uart_line(avr, UART_IRQ_OUTPUT), hear, chip);
        return chip;
    }
    avr->io[AVR_DATA_TO_IO(UCSR0A)].r.c = read_status;
    avr->io[AVR_DATA_TO_IO(UCSR0A)].r.param = chip;
    avr->io[AVR_DATA_TO_IO(UDR0)].r.c = read_data;
    avr->io[AVR_DATA_TO_IO(UDR0)].r.param = chip;
    avr->io[AVR_DATA_TO_IO(UDR0)].w.c = write_data;
    avr->io[AVR_DATA_TO_IO(UDR0)].w.param = chip;
    return chip;
}

void chip_free(chip_t *chip) {
    avr_terminate(chip->avr);
    free(chip->avr);
    free(chip);
}

/* Runs to the first instruction boundary at or after `cycle`, then gives r0 to r31, SREG, SP, PC and the
 * cycles. */
void chip_run_to(chip_t *chip, uint64_t cycle, uint64_t *state) {
    avr_t *avr = chip->avr;
    while (avr->cycle < cycle && avr->state == cpu_Running)
        avr_run(avr);
    state[32] = 0;
    for (int n = 0; n < 32; ++n)
        state[n] = avr->data[n];
    for (int n = 0; n < 8; ++n)
        state[32] |= (uint64_t)(avr->sreg[n] != 0) << n;
    state[33] = avr->data[R_SPL] | avr->data[R_SPH] << 8;
    state[34] = avr->pc;
    state[35] = avr->cycle;
}

void chip_send(chip_t *chip, const uint8_t *bytes, int size) {
    memcpy(chip->input, bytes, size);
    chip->sent = size;
    chip->taken = chip->vain_polls = 0;
}

/* Runs until the firmware waits for more input. Gives the length of its reply, or -1 if it has crashed. */
int chip_reply(chip_t *chip, uint8_t *reply) {
    avr_t *avr = chip->avr;
    while (chip->vain_polls < 16) {
        if (avr_run(avr) != cpu_Running)
            return -1;
        int high = avr->data[PORTC] & avr->data[DDRC] & 1;
        if (high == chip->high)
            continue;
        if (high)
            chip->rose_at = avr->cycle;
        else
            chip->pulse = avr->cycle - chip->rose_at;
        chip->high = high;
    }
    int size = chip->replied < ROOM ? chip->replied : ROOM;
    memcpy(reply, chip->output, size);
    chip->replied = 0;
    return size;
}

/* Runs up to `cycle`, and lists each entry into the first `vectors` but reset: its number, then its cycle. */
int chip_interrupts(chip_t *chip, uint64_t cycle, unsigned vectors, uint64_t *entries, int room) {
    avr_t *avr = chip->avr;
    int count = 0;
    while (avr->cycle < cycle && count < room && avr_run(avr) <= cpu_Sleeping)
        if (avr->pc && avr->pc < 4 * vectors) {
            entries[count++] = avr->pc / 4;
            entries[count++] = avr->cycle;
        }
    return count;
}

/* Through simavr's own UART: sends the bytes, runs for `cycles`, and gives the length of the reply. */
int chip_talk(chip_t *chip, const uint8_t *bytes, int size, uint64_t cycles, uint8_t *reply) {
    avr_t *avr = chip->avr;
    for (int n = 0; n < size; ++n)
        avr_raise_irq(uart_line(avr, UART_IRQ_INPUT), bytes[n]);
    chip->replied = 0;
    for (cycles += avr->cycle; avr->cycle < cycles && avr_run(avr) <= cpu_Sleeping;) {
    }
    size = chip->replied < ROOM ? chip->replied : ROOM;
    memcpy(reply, chip->output, size);
    return size;
}

void chip_eeprom(chip_t *chip, uint8_t *bytes, int start, int size, int write) {
    avr_eeprom_desc_t part = {.ee = bytes, .offset = start, .size = size};
    avr_ioctl(chip->avr, write ? AVR_IOCTL_EEPROM_SET : AVR_IOCTL_EEPROM_GET, &part);
}

uint64_t chip_pulse(chip_t *chip) {
    return chip->pulse;
}

uint8_t *chip_memory(chip_t *chip) {
    return chip->avr->data;
}
