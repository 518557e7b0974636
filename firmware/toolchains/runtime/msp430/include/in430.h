/* TI's intrinsics. The compiler itself has __delay_cycles and the two that end in _on_exit. */
#ifndef _IN430_H
#define _IN430_H

/* The user's guides ask for a NOP beside each change of GIE. */
#define __bis_SR_register(bits) __asm__ volatile("nop\n\tbis %0, sr\n\tnop" : : "ri"(bits) : "memory")
#define __bic_SR_register(bits) __asm__ volatile("bic %0, sr\n\tnop" : : "ri"(bits) : "memory")
#define __enable_interrupt() __bis_SR_register(8)
#define __disable_interrupt() __bic_SR_register(8)
#define __no_operation() __asm__ volatile("nop")
#define __even_in_range(value, most) (value)
#define __swap_bytes(value) __builtin_bswap16(value)
#define __get_SR_register()                                                                                  \
    __extension__({                                                                                          \
        unsigned __status;                                                                                   \
        __asm__ volatile("mov sr, %0" : "=r"(__status));                                                     \
        __status;                                                                                            \
    })

#define _BIS_SR __bis_SR_register
#define _BIC_SR __bic_SR_register
#define _BIS_SR_IRQ __bis_SR_register_on_exit
#define _BIC_SR_IRQ __bic_SR_register_on_exit
#define _EINT __enable_interrupt
#define _DINT __disable_interrupt
#define _NOP __no_operation

#endif
