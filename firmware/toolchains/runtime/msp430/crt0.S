; Start-up for users' programs. The linker script gives the symbols.

    .section .text.crt0, "ax", @progbits
    .balign 2
    .global _start
    .type _start, @function
_start:
    mov #__stack, sp
    mov #0x5A80, &__watchdog ; WDTPW | WDTHOLD, since portable code does not know of it

    mov #__datastart, r12
    mov #__romdatastart, r13
    jmp 2f
1:  mov @r13+, 0(r12)
    incd r12
2:  cmp #__dataend, r12
    jne 1b

    mov #__bssstart, r12
    jmp 2f
1:  clr 0(r12)
    incd r12
2:  cmp #__bssend, r12
    jne 1b

    mov #__init_array_start, r4
    jmp 2f
1:  call @r4+
2:  cmp #__init_array_end, r4
    jne 1b

    clr r12 ; argc
    call #main
    .size _start, . - _start

    .weak exit
    .type exit, @function
exit:
    dint
    nop
1:  jmp 1b
    .size exit, . - exit

    .section .resetvec, "a", @progbits
    .word _start
