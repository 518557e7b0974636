/* There is no heap. */
#ifndef _STDLIB_H
#define _STDLIB_H

#include <stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1

int abs(int);
long labs(long);
void abort(void) __attribute__((__noreturn__));
void exit(int) __attribute__((__noreturn__));

#endif
