"""Recognise a GPU as people, nvidia-smi and schedulers spell it."""

import functools
import re
from dataclasses import dataclass

from envkit.compat.nvidia import Capability, nvidia
from envkit.errors import did_you_mean

MAX_CHARACTERS = 200
_BRANDS = r"nvidia|tesla|geforce|quadro"
_MIG_PROFILE = r"(?<![a-z0-9])[1-7]g[._][0-9]+gb"
# What sites glue to a model's name: memory, form factor, or `l` for the large one.
_VARIANT = r"([0-9]{2,3}gb?)?(sxm[0-9]?|pcie|nvl|mig|super)?([0-9]{2,3}gb?)?|[a-z]"


@dataclass(frozen=True)
class Gpu:
    name: str
    architecture: int | None
    """The compute capability without its dot. None if the name is not known."""

    @property
    def capability(self) -> str | None:
        return capability_text(self.architecture) if self.architecture else None

    @property
    def facts(self) -> Capability | None:
        return nvidia().capability.get(self.capability or "")

    @property
    def has_arm_host(self) -> bool:
        """Whether it comes only with an Arm processor. The name may be the driver's long one."""
        if self.facts is None:
            return False
        arm = set(nvidia().arm_hosted)
        if arm.isdisjoint(self.facts.models):
            return False
        return arm.issuperset(self.facts.models) or parse_gpu(self.name).name in arm

    def __str__(self) -> str:
        if self.capability is None or self.capability in self.name:
            return self.name
        return f"{self.name} ({self.capability})"


def capability_text(architecture: int) -> str:
    return f"{architecture // 10}.{architecture % 10}"


def architecture_of(capability: str) -> int:
    return int(capability.replace(".", ""))


def parse_gpu(typed: str) -> Gpu:
    text = typed.strip().lower()[:MAX_CHARACTERS]
    number = re.fullmatch(
        r"(?:(?:gpu_)?cc?[:= _]?)?([1-9][0-9]?)\.([0-9])"
        r"|(?:sm|compute|cc)?[-_ ]?(1[0-9]|[2-9])([0-9])a?",
        text,
    )
    if number:
        architecture = int("".join(filter(None, number.groups())))
        return Gpu(f"capability {capability_text(architecture)}", architecture)
    # A slice has its card's capability, so the profile matters only when no card is named.
    for spelling in (re.sub(_MIG_PROFILE, " ", text), text):
        if gpu := _longest_match(spelling):
            return gpu
    return Gpu(typed.strip()[:MAX_CHARACTERS], None)


def unknown_gpu_advice(gpu: Gpu) -> str:
    if re.search(_MIG_PROFILE, gpu.name.lower()):
        return "Several cards have that MIG profile. Name the card too, like a100_1g.10gb."
    models = [model.lower() for facts in nvidia().capability.values() for model in facts.models]
    suggestion = did_you_mean(gpu.name.lower(), models)
    return f"{suggestion}Give one card to each --gpu, by model or by capability (8.0)."


def _longest_match(text: str) -> Gpu | None:
    """`RTX 6000 Ada` wins over `RTX 6000`. Words that point to different cards give nothing."""
    words = re.findall(r"[a-z0-9]+", re.sub(_BRANDS, " ", text))
    runs = {"".join(words[i:j]) for i in range(len(words)) for j in range(i + 1, i + 6)}
    models = {
        key: gpu
        for key, gpu in _models().items()
        if key in runs
        or any(w.startswith(key) and re.fullmatch(_VARIANT, w.removeprefix(key)) for w in words)
    }
    generations = [gpu for key, gpu in _generations().items() if key in runs]
    best = max(models, key=len, default="")
    named = [gpu for key, gpu in models.items() if key == best or key not in best]
    if len({gpu.facts.generation if gpu.facts else None for gpu in named + generations}) != 1:
        return None
    if len({gpu.architecture for gpu in named}) > 1:
        return None
    return models[best] if best else generations[0]


def _key(name: str) -> str:
    return re.sub(rf"{_BRANDS}|[^a-z0-9]", "", name.lower())


@functools.cache
def _models() -> dict[str, Gpu]:
    known = {}
    for capability, facts in nvidia().capability.items():
        for model in facts.models:
            gpu = Gpu(model, architecture_of(capability))
            known[_key(model)] = gpu
            # People drop the line's name where the rest is distinct: 2080ti, a6000.
            if short := re.fullmatch(r"(?:rtx|gtx)(a[0-9]+|[0-9]{1,2}[5-9]0[a-z]*)", _key(model)):
                known.setdefault(short[1], gpu)
    return known | {_key(alias): known[_key(model)] for alias, model in nvidia().aliases.items()}


@functools.cache
def _generations() -> dict[str, Gpu]:
    known: dict[str, Gpu] = {}
    for capability, facts in nvidia().capability.items():
        gpu = Gpu(facts.generation, architecture_of(capability))
        known.setdefault(_key(facts.generation), gpu)
    return known
