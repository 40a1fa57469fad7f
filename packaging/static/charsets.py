"""Prints the rows of CHARSETS in charsets.c: what this machine's iconv makes of each character of Ruby's encodings.

A table is deflated UTF-32LE, with 0 where there is no character. It has 256 places for single bytes, then 128 x 256 for
pairs whose first byte is over 127, and then as many for pairs that follow the byte 0x8F, as in EUC-JP.
"""
import ctypes
import zlib

SINGLE_BYTE = [
    *(f"ISO-8859-{part}" for part in range(1, 17) if part != 12),
    *(f"Windows-{page}" for page in (874, *range(1250, 1259))),
    *(f"IBM{page}" for page in (437, 775, 852, 855, 857, 860, 861, 862, 863, 864, 865, 866, 869)),
    *"CP737 CP850 CP852 CP855 KOI8-R KOI8-U TIS-620 MACINTOSH MAC-CYRILLIC MAC-CENTRALEUROPE MAC-IS MAC-UK".split(),
]
MULTIBYTE = "CP932 EUC-JP EUC-JP-MS EUC-JISX0213 EUC-KR CP949 EUC-TW GB2312 GBK GB18030 BIG5 BIG5-HKSCS".split()
ALIASES = {"CP932": ["Windows-31J"], "BIG5": ["CP950"]}

libc = ctypes.CDLL(None)
libc.iconv_open.restype = ctypes.c_ssize_t


class Converter:
    """From one encoding to UTF-32LE."""

    def __init__(self, name: str) -> None:
        self._handle = ctypes.c_void_p(libc.iconv_open(b"UTF-32LE", name.encode()))
        if self._handle.value == ctypes.c_void_p(-1).value:
            raise SystemExit(f"charsets.py: iconv does not know {name}; install glibc's gconv modules")
        self._result = ctypes.create_string_buffer(4)

    def character(self, sequence: bytes) -> bytes:
        """Zeros unless the sequence is exactly one character. The second call gives one that awaits an accent."""
        target, room = ctypes.c_void_p(ctypes.addressof(self._result)), ctypes.c_size_t(4)
        output = ctypes.byref(target), ctypes.byref(room)
        converted = libc.iconv(self._handle, ctypes.byref(ctypes.c_char_p(sequence)),
                               ctypes.byref(ctypes.c_size_t(len(sequence))), *output) >= 0
        flushed = libc.iconv(self._handle, None, None, *output) >= 0
        if not flushed:
            libc.iconv(self._handle, None, None, None, None)
        return self._result.raw if converted and flushed and room.value == 0 else bytes(4)


def table(name: str) -> bytes:
    sequences = [bytes([byte]) for byte in range(256)]
    pairs = [bytes([first, second]) for first in range(128, 256) for second in range(256)] if name in MULTIBYTE else []
    sequences += pairs + [b"\x8f" + pair for pair in pairs if name.startswith("EUC-J")]
    return b"".join(map(Converter(name).character, sequences))


def main() -> None:
    for name in SINGLE_BYTE + MULTIBYTE:
        deflated = zlib.compress(table(name))
        literal = "".join(f"\\x{byte:02x}" for byte in deflated)
        for alias in (name, *ALIASES.get(name, [])):
            print(f'{{"{alias}", {len(deflated)}, "{literal}"}},')


if __name__ == "__main__":
    main()
