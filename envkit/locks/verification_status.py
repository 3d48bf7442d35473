"""Say honestly what has been shown of an entry as it now is."""

from envkit.compat.entry import Entry
from envkit.compat.verification import Verification, verification_of
from envkit.locks.lock import current_lock, digest_of


def facts_digest(entry: Entry) -> str:
    stack = entry.stack
    supplied = stack and (stack.cuda, stack.cudnn, stack.cudnn_native, stack.libraries, stack.ptxas)
    return digest_of([entry.glibc, entry.code, supplied])


def current_verification(entry: Entry) -> Verification | None:
    """A result for another lock, or for other facts, says nothing of this entry."""
    result = verification_of(entry)
    lock = current_lock(entry) if result else None
    is_current = (
        result and lock and (result.lock, result.facts) == (lock.digest, facts_digest(entry))
    )
    return result if is_current else None


def standing(entry: Entry) -> str:
    result = current_verification(entry)
    if not entry.is_installable:
        return "facts read from the wheel; never installed, as it needs a site's CUDA modules"
    if result is None:
        return "not verified"
    if not result.passed:
        return f"verification failed on {result.date}"
    if not entry.is_gpu:
        return f"CPU training verified on {result.date}"
    gpu = f"verified on {result.gpu_training}" if result.gpu_training else "not verified"
    shown = [f"libraries and CPU training verified on {result.date}"]
    if result.rehearsal:
        shown.append("GPU code rehearsed on a stand-in, which computes nothing")
    return "; ".join([*shown, f"GPU training {gpu}"])
