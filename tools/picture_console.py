"""Takes the README's picture of the console, from the demo running in tmux.

python tools/picture_console.py
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.text import Text

PICTURE = Path(__file__).parents[1] / "docs" / "figures" / "console.svg"
MOMENT = "rtbss 0:17"
# Names no font to fetch, so the picture stands alone.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>.{unique_id}-matrix {{ font-family: "DejaVu Sans Mono", Menlo, monospace; font-size: {char_height}px; }}
{styles}</style>
<defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def main():
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*arguments):
            command = ["tmux", "-u", "-f", os.devnull, "-S", f"{folder}/socket", *arguments]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout

        demo = "env", "LANG=C.UTF-8", sys.executable, "-m", "rtbss", "demo", "--spacing", "0.1"
        tmux("new-session", "-d", "-x", "80", "-y", "24", *demo)
        while MOMENT not in tmux("capture-pane", "-p"):
            time.sleep(0.2)
        screen = tmux("capture-pane", "-p", "-e")
        tmux("kill-server")
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(screen.rstrip()))
    PICTURE.write_text(console.export_svg(title="", code_format=TEMPLATE, unique_id="console"), encoding="utf-8")


if __name__ == "__main__":
    main()
