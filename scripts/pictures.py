"""Redraw a page's pictures: python scripts/pictures.py docs/guide.md

An SVG image that comes right after an `sh` block is the output of that block's last command.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ILLUSTRATED = re.compile(r"^```sh\n(?P<commands>(?:(?!```).*\n)+)```\n\n!\[.*\]\((?P<image>.+\.svg)\)$", re.MULTILINE)
LAST_COMMENT = re.compile(r"(  +# .*)?\n\Z")
FOUND_SOMETHING = 1  # a status that still has a picture


def redraw(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for found in ILLUSTRATED.finditer(page.read_text(encoding="utf-8")):
            image = page.resolve().parent / found["image"]
            commands = LAST_COMMENT.sub("", found["commands"])
            print(found["image"], flush=True)
            script = f"unset COLUMNS LLMSCOPE_MODEL\n{commands} -o {shlex.quote(str(image))}"
            script += f" || test $? = {FOUND_SOMETHING}"
            if subprocess.run(["bash", "-ec", script], cwd=folder, stdin=subprocess.DEVNULL).returncode:
                sys.exit(f"{found['image']} could not be drawn.")


if __name__ == "__main__":
    redraw(Path(sys.argv[1]))
