"""Metadata is in pyproject.toml. This adds what that cannot: the `.pth` file that hooks `onmt_train`."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK = "import onmt_npmi.host.hook\n"


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from the build folder; its root is the install command's.
        root = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        Path(root, "onmt_npmi.pth").write_text(HOOK, encoding="ascii")


setup(cmdclass={"build_py": BuildWithHook})
