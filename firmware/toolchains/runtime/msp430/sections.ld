/* What follows a chip's MEMORY and vectors in its linker script. */
ENTRY(_start)

SECTIONS
{
    /* GCC always links these two, which serve C++. */
    /DISCARD/ : { *crtbegin*.o(*) *crtend*.o(*) *(.fini_array* .eh_frame) }

    .text : { KEEP(*(.text.crt0)) *(.lowtext .text .text.* .lower.text* .either.text*) . = ALIGN(2); } > ROM
    .rodata : { *(.rodata* .const* .lower.rodata* .either.rodata*) . = ALIGN(2); } > ROM
    .persistent : { *(.persistent*) . = ALIGN(2); } > ROM

    .data : ALIGN(2)
    {
        __datastart = .;
        *(.data* .lower.data* .either.data*)
        . = ALIGN(2);
        __init_array_start = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*))) KEEP(*(.init_array))
        __init_array_end = .;
        __dataend = .;
    } > RAM AT > ROM
    __romdatastart = LOADADDR(.data);

    .bss (NOLOAD) :
    {
        __bssstart = .;
        *(.bss* .lower.bss* .either.bss* COMMON)
        . = ALIGN(2);
        __bssend = .;
    } > RAM
    .noinit (NOLOAD) : { *(.noinit*) . = ALIGN(2); } > RAM
    PROVIDE(end = .);
    __stack = ORIGIN(RAM) + LENGTH(RAM);

    /* The assembler splits each line table by function. */
    .debug_line 0 : { *(.debug_line .debug_line.* .debug_line_end) }
}
