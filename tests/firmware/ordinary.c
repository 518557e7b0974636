/* What ordinary C expects of a compiler and its library. */
#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static_assert(INT_MAX == INT16_MAX && sizeof(size_t) == 2, "16 bits");

uint8_t initialised[3] = {1, 2, 3}, zeroed[5], constructed;
const char constant[] = "flash";
uint64_t a, b, unsigned_results[12];
int64_t signed_results[6];
char text[16];
int answers[9];

__attribute__((constructor)) static void construct(void) {
    constructed = initialised[2] + 4;
}

#define THREE(out, type)                                                                                     \
    ((out)[0] = (type)a * (type)b, (out)[1] = (type)a / (type)b, (out)[2] = (type)a % (type)b)

void compute(void) {
    THREE(unsigned_results, uint16_t);
    THREE(unsigned_results + 3, uint32_t);
    THREE(unsigned_results + 6, uint64_t);
    unsigned_results[9] = (uint64_t)(uint32_t)a * (uint32_t)b;
    unsigned_results[10] = a << (b & 63);
    unsigned_results[11] = a >> (b & 63);
    signed_results[0] = (int32_t)(int16_t)a * (int16_t)b;
    signed_results[1] = (int64_t)(int32_t)a * (int32_t)b;
    signed_results[2] = (int32_t)a / (int32_t)b;
    signed_results[3] = (int64_t)a / (int64_t)b;
    signed_results[4] = (int64_t)a % (int64_t)b;
    signed_results[5] = (int32_t)((float)(int16_t)a * 0.5f * 4);
}

void handle_text(size_t four) {
    memset(text, 'x', 3 * four);
    strcpy(text, constant);                /* flash.xxxxxx */
    memmove(text + 1, text, four);         /* fflas.xxxxxx */
    memmove(text, text + 2, four);         /* las.s.xxxxxx */
    memcpy(text + 6, constant, four - 2);  /* las.s.flxxxx */
    strncpy(text + 8, text + 4, four - 1); /* las.s.fls..x */
    answers[0] = memcmp(text, "las\x80", four) < 0;
    answers[1] = memcmp(text + 6, constant, four - 2);
    answers[2] = strlen(text);
    answers[3] = strcmp(text + 6, constant) > 0;
    answers[4] = strncmp(text + 6, constant, four - 2);
    answers[5] = strchr(text, 's') - text;
    answers[6] = (char *)memchr(text, 'f', 3 * four) - text;
    answers[7] = !memchr(text, 'f', four) && !strchr(text, 'f');
    answers[8] = abs(-(int)four) + labs(-(long)four);
    assert(four == 4);
}

int main(void) {
    return EXIT_SUCCESS;
}
