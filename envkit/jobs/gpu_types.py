"""Find the kinds of GPU that --gpu-type means. It is never met by another card."""

from collections.abc import Sequence

from envkit.compat.gpus import gigabytes_in, is_slice, parse_gpu
from envkit.sites.profile import GpuKind


def is_called(kind: GpuKind, text: str) -> bool:
    """Tell whether a text is the site's own name for a kind of GPU."""
    return text.strip().lower() in ((kind.type or "").lower(), (kind.constraint or "").lower())


def is_model(kind: GpuKind, text: str) -> bool:
    """Tell whether a kind of GPU is the model that a text names."""
    return kind.gpu == parse_gpu(text) and _has_size(kind, text)


def is_in_family(kind: GpuKind, text: str) -> bool:
    """Tell whether a kind of GPU has the capability, or is of the generation, that a text names."""
    return parse_gpu(text).includes(kind.gpu) and _has_size(kind, text)


SURE_MATCHES = (is_called, is_model, is_in_family)
"""From the closest to the loosest."""


def is_usual_card(kind: GpuKind, text: str) -> bool:
    """Tell whether a text names the usual card of a kind that is known only by its generation."""
    facts = kind.gpu.facts
    if facts is None or kind.gpu.model != facts.generation:
        return False
    return parse_gpu(text).model == facts.models[0] and _has_size(kind, text)


def _has_size(kind: GpuKind, text: str) -> bool:
    if is_slice(kind.label) != is_slice(text):
        return False
    return gigabytes_in(text) in (None, kind.stated_gigabytes)


def others_in_reach(
    wanted: Sequence[GpuKind], request: Sequence[GpuKind], offered: Sequence[GpuKind]
) -> list[GpuKind]:
    """List the unwanted kinds that a job could get, if it names those of `request`."""
    if len(request) == 1 and request[0].type:
        reached = [kind for kind in offered if kind.type == request[0].type]
    elif any(kind.constraint for kind in request):
        reached = [kind for kind in offered if kind.constraint in {k.constraint for k in request}]
    else:
        reached = [
            kind for kind in offered if not request or kind.type in {k.type for k in request}
        ]
    cards = {(kind.gpu, kind.stated_gigabytes) for kind in wanted}
    return [kind for kind in reached if (kind.gpu, kind.stated_gigabytes) not in cards]
