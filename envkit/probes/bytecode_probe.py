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

# Sources are hard links, which a later install dates anew. Bytecode that is checked against the
# source's hash survives that. Python 3.6 has only the date to go by, and so shares none.
IS_SHAREABLE = hasattr(py_compile, "PycInvalidationMode")


def seal_of(content: bytes) -> bytes:
    """Python ignores what follows the code, so a sum there can show a spoiled copy."""
    return zlib.crc32(content).to_bytes(4, "little")


def is_sound(stored: str) -> bool:
    with open(stored, "rb") as file:
        content = file.read()
    return len(content) > 4 and content[-4:] == seal_of(content[:-4])


def store_compiled(source: str, stored: str) -> None:
    draft = f"{stored}.{os.getpid()}"
    # Python puts the source's real path in when it loads the code.
    mode = py_compile.PycInvalidationMode.CHECKED_HASH
    py_compile.compile(source, draft, "<source>", doraise=True, invalidation_mode=mode)
    with open(draft, "rb+") as file:
        file.write(seal_of(file.read()))
    os.replace(draft, stored)


def provide(source: str, store: str, is_thorough: bool) -> None:
    if not IS_SHAREABLE:
        py_compile.compile(source, doraise=True)
        return
    with open(source, "rb") as file:
        stored = os.path.join(store, hashlib.sha256(file.read()).hexdigest())
    if not os.path.exists(stored) or (is_thorough and not is_sound(stored)):
        store_compiled(source, stored)
    own = importlib.util.cache_from_source(source)
    with contextlib.suppress(FileExistsError):
        os.mkdir(os.path.dirname(own))
    with contextlib.suppress(FileNotFoundError):
        os.unlink(own)
    try:
        os.link(stored, own)
    except OSError:
        # A file system without hard links. Half a copy would stop the import.
        shutil.copyfile(stored, f"{own}.draft")
        os.replace(f"{own}.draft", own)


def main() -> None:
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
