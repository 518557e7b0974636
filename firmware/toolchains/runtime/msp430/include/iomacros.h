/* How TI's device headers declare a register: as a variable whose name, to the assembler, is its address. */
#ifndef _IOMACROS_H
#define _IOMACROS_H

#ifdef __ASSEMBLER__
#define __register(type, name, address) .set name, address
#else
#define __quoted(address) #address
#define __register(type, name, address) extern volatile type name __asm__(__quoted(address))
#endif

#define sfrb(name, address) __register(unsigned char, name, address)
#define sfrw(name, address) __register(unsigned int, name, address)
#define sfra(name, address) __register(unsigned long, name, address)
#define const_sfrb(name, address) __register(const unsigned char, name, address)
#define const_sfrw(name, address) __register(const unsigned int, name, address)

#endif
