/* The little of the C library that portable code needs. It is all weak, so a program may bring its own.
 * As in any C library, the comparisons end at the first difference. */
#include <stdlib.h>
#include <string.h>

#define WEAK __attribute__((weak))

WEAK void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

WEAK void *memmove(void *to, const void *from, size_t size) {
    char *out = to;
    const char *in = from;
    if (out < in)
        while (size--)
            *out++ = *in++;
    else
        while (size--)
            out[size] = in[size];
    return to;
}

WEAK void *memset(void *to, int value, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = (char)value;
    return to;
}

WEAK int memcmp(const void *a, const void *b, size_t size) {
    for (const unsigned char *x = a, *y = b; size--; x++, y++)
        if (*x != *y)
            return *x - *y;
    return 0;
}

WEAK void *memchr(const void *bytes, int value, size_t size) {
    for (const unsigned char *x = bytes; size--; x++)
        if (*x == (unsigned char)value)
            return (void *)x;
    return NULL;
}

WEAK size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

WEAK int strncmp(const char *a, const char *b, size_t most) {
    for (; most--; a++, b++)
        if (*a != *b || !*a)
            return (unsigned char)*a - (unsigned char)*b;
    return 0;
}

WEAK int strcmp(const char *a, const char *b) {
    return strncmp(a, b, (size_t)-1);
}

WEAK char *strcpy(char *restrict to, const char *restrict from) {
    return memcpy(to, from, strlen(from) + 1);
}

WEAK char *strncpy(char *restrict to, const char *restrict from, size_t size) {
    for (size_t i = 0; i < size; i++)
        to[i] = *from ? *from++ : 0;
    return to;
}

WEAK char *strchr(const char *text, int letter) {
    return memchr(text, letter, strlen(text) + 1);
}

WEAK int abs(int value) {
    return value < 0 ? -value : value;
}

WEAK long labs(long value) {
    return value < 0 ? -value : value;
}

/* It halts here and not in `exit`, so that the simulator's message names it. */
WEAK void abort(void) {
    __asm__ volatile("dint\n\tnop");
    for (;;) {
    }
}
