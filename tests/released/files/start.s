; Start-up for an ATxmega128D4, so that the stored images hold no library's code.
    .section .vectors, "ax"
    .global __do_copy_data, __do_clear_bss
    clr r1
    ldi r28, 0xff
    ldi r29, 0x3f
    out 0x3d, r28
    out 0x3e, r29
__do_copy_data:
    ldi r26, lo8(__data_start)
    ldi r27, hi8(__data_start)
    ldi r30, lo8(__data_load_start)
    ldi r31, hi8(__data_load_start)
1:  cpi r26, lo8(__data_end)
    breq __do_clear_bss
    lpm r0, Z+
    st X+, r0
    rjmp 1b
__do_clear_bss:
    cpi r26, lo8(__bss_end)
    breq 2f
    st X+, r1
    rjmp __do_clear_bss
2:  call main
3:  rjmp 3b
