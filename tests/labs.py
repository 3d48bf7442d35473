"""Lab files for the tiny framework."""

MINIMAL = """\
version = 1
prefix = "$SCRATCH"
[envs.vision]
entry = "tiny-1.0-gpu"
kind = "venv"
packages = ["middle"]
"""


def write_lab(account, text=MINIMAL, **files):
    """In the lab's repository, which is not the member's current folder."""
    folder = account.folder / "repository"
    folder.mkdir(exist_ok=True)
    for name, content in {"envkit.toml": text, **files}.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "envkit.toml"


def onboard(account, *arguments, **keywords):
    """Returns the steps that it took. The tiny framework has no training for the doctor."""
    done = account.json("onboard", *arguments, "--yes", "--no-doctor", **keywords)
    return [step["id"] for step in done["steps"]]
