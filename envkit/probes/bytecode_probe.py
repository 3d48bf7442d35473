"""Give Python sources their bytecode, as hard links into a store that environments share."""

import contextlib
import hashlib
import importlib.util
import json
import os
import py_compile
import shutil
import sys
import warnings
import zlib

# Sources are hard links, whose mtime a later install changes. Hash-checked bytecode survives
# that. Python 3.6 can only check the mtime, and so shares no bytecode.
IS_SHAREABLE = hasattr(py_compile, "PycInvalidationMode")


def seal_of(content: bytes) -> bytes:
    """Compute the checksum that is appended to bytecode. Python ignores what follows the code."""
    return zlib.crc32(content).to_bytes(4, "little")


def is_sound(stored: str) -> bool:
    """Tell whether a file in the store still matches its checksum."""
    with open(stored, "rb") as file:
        content = file.read()
    return len(content) > 4 and content[-4:] == seal_of(content[:-4])


def store_compiled(source: str, stored: str) -> None:
    """Compile a source file into the store, atomically."""
    temporary = f"{stored}.{os.getpid()}"
    # Python puts the source's real path in when it loads the code.
    mode = py_compile.PycInvalidationMode.CHECKED_HASH
    py_compile.compile(source, temporary, "<source>", doraise=True, invalidation_mode=mode)
    with open(temporary, "rb+") as file:
        file.write(seal_of(file.read()))
    os.replace(temporary, stored)


def provide(source: str, store: str, is_thorough: bool) -> None:
    """Link a source file's bytecode from the store, and compile it first if necessary."""
    if not IS_SHAREABLE:
        py_compile.compile(source, doraise=True)
        return
    with open(source, "rb") as file:
        stored = os.path.join(store, hashlib.sha256(file.read()).hexdigest())
    if not os.path.exists(stored) or (is_thorough and not is_sound(stored)):
        store_compiled(source, stored)
    cached = importlib.util.cache_from_source(source)
    with contextlib.suppress(FileExistsError):
        os.mkdir(os.path.dirname(cached))
    with contextlib.suppress(FileNotFoundError):
        os.unlink(cached)
    try:
        os.link(stored, cached)
    except OSError:
        # A file system without hard links. Half a copy would stop the import.
        shutil.copyfile(stored, f"{cached}.draft")
        os.replace(f"{cached}.draft", cached)


def main() -> None:
    """Provide bytecode for each source file that the request lists."""
    request = json.loads(sys.argv[1])
    store = os.path.join(request["store"], importlib.util.MAGIC_NUMBER.hex())
    os.makedirs(store, exist_ok=True)
    warnings.simplefilter("ignore")
    with open(request["sources"], "rb") as listing:
        sources = [os.fsdecode(line) for line in listing.read().split(b"\0") if line]
    for source in sources:
        # Many packages ship a file or two for Python 2, and Python does without bytecode.
        with contextlib.suppress(py_compile.PyCompileError, OSError):
            provide(source, store, request["thorough"])


if __name__ == "__main__":
    main()
