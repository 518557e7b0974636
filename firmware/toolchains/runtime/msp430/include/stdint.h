/* The compiler's own <stdint.h> looks for a C library's, and has a whole one beside it. */
#include <stdint-gcc.h>
