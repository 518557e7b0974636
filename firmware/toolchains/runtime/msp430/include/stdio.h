/* There is no input or output. This lets code build that includes the header and calls nothing in it. */
#include <stddef.h>
