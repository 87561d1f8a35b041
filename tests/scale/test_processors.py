"""One binary has to suit every x86-64 processor."""

import struct

PT_GNU_PROPERTY = 0x6474E553


def test_the_program_asks_the_loader_for_no_level_of_instruction_set(binary):
    image = binary.read_bytes()
    (table,) = struct.unpack_from("<Q", image, 32)
    entry_size, entries = struct.unpack_from("<HH", image, 54)
    kinds = [struct.unpack_from("<I", image, table + at * entry_size)[0] for at in range(entries)]
    assert kinds
    assert PT_GNU_PROPERTY not in kinds
