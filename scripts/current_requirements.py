"""Print what OpenNMT-py and onmt-npmi require, less the pins that hold them on torch 2.2."""

from importlib.metadata import requires

from packaging.requirements import Requirement

EXTRAS = ("dev", "bench")
UNPINNED = {"torch": "", "opennmt-py": "", "numpy": "numpy"}

for package, extras in (("OpenNMT-py", ("",)), ("onmt-npmi", EXTRAS)):
    for requirement in map(Requirement, requires(package) or []):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in extras):
            print(UNPINNED.get(requirement.name.lower(), f"{requirement.name}{requirement.specifier}"))
