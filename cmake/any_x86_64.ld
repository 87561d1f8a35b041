/* The C library's start-up file comes from a distribution that requires x86-64-v2, and says so in a
   note for which the loader would refuse the program on older processors. */
SECTIONS { /DISCARD/ : { *(.note.gnu.property) } } INSERT AFTER .text;
