"""Recognise a GPU as users, nvidia-smi and schedulers spell it."""

import functools
import re
from dataclasses import dataclass

from envkit.compat.nvidia import Capability, nvidia
from envkit.errors import did_you_mean

MAX_CHARACTERS = 200
_BRANDS = r"nvidia|tesla|geforce|quadro"
_MIG_PROFILE = r"(?<![a-z0-9])[1-7]g[._][0-9]+gb"
# What sites append to a model's name: memory, form factor, or `l` for the large one.
_VARIANT = r"([0-9]{2,3}gb?)?(sxm[0-9]?|pcie|nvl|mig|super)?([0-9]{2,3}gb?)?|[a-z]"


@dataclass(frozen=True)
class Gpu:
    """Identify a GPU by its model, by its compute capability, or by both."""

    model: str | None
    """A card's or a generation's name. None if only the compute capability was given."""
    architecture: int | None
    """The compute capability without its dot. None if the model is not known."""

    @classmethod
    def from_capability(cls, capability: str) -> "Gpu":
        """Make a GPU that stands for every card of a compute capability, like `8.0`."""
        return cls(None, architecture_of(capability))

    @property
    def is_capability_only(self) -> bool:
        """Tell whether the GPU was given as a compute capability, with no model."""
        return self.model is None

    @property
    def name(self) -> str:
        """Return the name to show to the user."""
        if self.model is None:
            return f"capability {self.capability}"
        return self.model

    @property
    def capability(self) -> str | None:
        return capability_text(self.architecture) if self.architecture else None

    @property
    def facts(self) -> Capability | None:
        """Look up the GPU's compute capability in NVIDIA's table."""
        return nvidia().capability.get(self.capability or "")

    @property
    def has_arm_host(self) -> bool:
        """Tell whether the GPU is sold only with an Arm processor."""
        if self.facts is None:
            return False
        arm_models = set(nvidia().arm_hosted)
        if arm_models.isdisjoint(self.facts.models):
            return False
        if arm_models.issuperset(self.facts.models):
            return True
        # The model may be spelled as the driver does, like `NVIDIA GH200 480GB`.
        return self.model is not None and parse_gpu(self.model).model in arm_models

    def includes(self, gpu: "Gpu") -> bool:
        """Tell whether this is a capability or a generation, and another GPU belongs to it."""
        if not self.facts or not gpu.facts:
            return False
        if self.is_capability_only:
            return self.facts == gpu.facts
        return self.model == gpu.facts.generation

    def __str__(self) -> str:
        if self.capability is None or self.capability in self.name:
            return self.name
        return f"{self.name} ({self.capability})"


def capability_text(architecture: int) -> str:
    """Format an architecture as a compute capability: 75 becomes `7.5`."""
    return f"{architecture // 10}.{architecture % 10}"


def architecture_of(capability: str) -> int:
    """Convert a compute capability to an architecture: `7.5` becomes 75."""
    return int(capability.replace(".", ""))


def parse_gpu(name: str) -> Gpu:
    """Parse a model, a generation, a MIG profile or a compute capability.

    A name that is not recognised gives a GPU whose `architecture` is None.
    """
    text = name.strip().lower()[:MAX_CHARACTERS]
    number = re.fullmatch(
        r"(?:(?:gpu_)?cc?[:= _]?)?([1-9][0-9]?)\.([0-9])"
        r"|(?:sm|compute|cc)?[-_ ]?(1[0-9]|[2-9])([0-9])a?",
        text,
    )
    if number:
        architecture = int("".join(filter(None, number.groups())))
        return Gpu(None, architecture)
    # A slice has its card's capability, so the profile matters only when no card is named.
    for spelling in (re.sub(_MIG_PROFILE, " ", text), text):
        if gpu := _longest_match(spelling):
            return gpu
    return Gpu(name.strip()[:MAX_CHARACTERS], None)


def is_slice(name: str) -> bool:
    """Tell whether a name is that of a MIG slice, and not of a whole card."""
    return re.search(_MIG_PROFILE, name.lower()) is not None


def gigabytes_in(name: str) -> int | None:
    """Return the memory that a name states, as `A100.40gb`, `v100-32g` and `GPU_MEM:80GB` do."""
    sizes = re.findall(r"(?<![a-z0-9])([0-9]{2,3}) ?g(?:i?b)?(?![a-z0-9])", name.lower())
    # NVIDIA's name for the GH200 has the host's memory.
    return next((size for size in map(int, sizes) if size < 400), None)


def unknown_gpu_advice(gpu: Gpu) -> str:
    """Tell the user how to name a GPU that was not recognised."""
    if is_slice(gpu.name):
        return "Several cards have that MIG profile. Name the card too, like a100_1g.10gb."
    models = [model.lower() for facts in nvidia().capability.values() for model in facts.models]
    suggestion = did_you_mean(gpu.name.lower(), models)
    return f"{suggestion}Give one card to each --gpu, by model or by capability (8.0)."


def _longest_match(text: str) -> Gpu | None:
    """Find the card or generation that the text names, or None if its words disagree.

    The longest name wins: `RTX 6000 Ada` over `RTX 6000`.
    """
    words = re.findall(r"[a-z0-9]+", re.sub(_BRANDS, " ", text))
    phrases = {"".join(words[i:j]) for i in range(len(words)) for j in range(i + 1, i + 6)}
    models = {
        key: gpu
        for key, gpu in _models().items()
        if key in phrases
        or any(w.startswith(key) and re.fullmatch(_VARIANT, w.removeprefix(key)) for w in words)
    }
    generations = [gpu for key, gpu in _generations().items() if key in phrases]
    best = max(models, key=len, default="")
    matches = [gpu for key, gpu in models.items() if key == best or key not in best]
    if len({gpu.facts.generation if gpu.facts else None for gpu in matches + generations}) != 1:
        return None
    if len({gpu.architecture for gpu in matches}) > 1:
        return None
    return models[best] if best else generations[0]


def _normalize(name: str) -> str:
    return re.sub(rf"{_BRANDS}|[^a-z0-9]", "", name.lower())


@functools.cache
def _models() -> dict[str, Gpu]:
    gpus = {}
    for capability, facts in nvidia().capability.items():
        for model in facts.models:
            gpu = Gpu(model, architecture_of(capability))
            key = _normalize(model)
            gpus[key] = gpu
            # Users drop the product line where the rest is distinct: 2080ti, a6000.
            if short := re.fullmatch(r"(?:rtx|gtx)(a[0-9]+|[0-9]{1,2}[5-9]0[a-z]*)", key):
                gpus.setdefault(short[1], gpu)
    for alias, model in nvidia().aliases.items():
        gpus[_normalize(alias)] = gpus[_normalize(model)]
    return gpus


@functools.cache
def _generations() -> dict[str, Gpu]:
    gpus: dict[str, Gpu] = {}
    for capability, facts in nvidia().capability.items():
        gpu = Gpu(facts.generation, architecture_of(capability))
        gpus.setdefault(_normalize(facts.generation), gpu)
    return gpus
