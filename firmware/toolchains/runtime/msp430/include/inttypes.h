/* Without printf, the types are all that is of use. */
#include <stdint.h>
