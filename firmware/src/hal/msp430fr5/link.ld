/* Variables that would leave the stack less than the architecture's stack_reserve go to FRAM, after the program. */
INCLUDE msp430/sections.ld

SECTIONS
{
    .bss (__ram_bss_end + SIZEOF(.bss) + 128 <= LL_RAM_END ? __ram_bss_end : __program_end) (NOLOAD)
        : AT(ADDR(.bss))
    {
        __bss_start = .;
        *(.bss* .lower.bss* COMMON)
        . = ALIGN(2);
        __bss_end = .;
    }
}
