"""Run the Python blocks of the README and of each page, in order, in a scratch folder."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent

for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]:
    if blocks := re.findall(
        r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    ):
        print(f"{page.name}: {len(blocks)} example(s)", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=folder, check=True)
