"""Fills in, for each template in cases.txt, what transformers renders. Usage: python record.py

A case is a line that starts with "> " and has a template, in which ⏎ is a new line. The next line is its text as JSON,
or "fails". The first line of the file has the variables.
"""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

path = Path(__file__).with_name("cases.txt")
lines = path.read_text(encoding="utf-8").splitlines()
out = lines[:1]
for line in (line for line in lines if line.startswith("> ")):
    try:
        text = _compile_jinja_template(line[2:].replace("⏎", "\n")).render(json.loads(lines[0]))
        out += [line, json.dumps(text, ensure_ascii=False)]
    except Exception:
        out += [line, "fails"]
path.write_text("\n".join(out) + "\n", encoding="utf-8")
