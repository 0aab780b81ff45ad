"""Writes docs/passes.md from the passes and their FileCheck tests: `python -m tools.write_pass_docs`."""

import inspect
import re
import textwrap
from pathlib import Path

from atoll.cli.opt.pipelines import all_passes, options_of
from tests.support.lit import FILES, opt, run_lines

PAGE = Path(__file__).parents[1] / "docs" / "passes.md"
HEAD = """\
# Passes

Each of these is a flag of [`atoll opt`](opt.md). `python -m tools.write_pass_docs` writes this page from the passes'
docstrings. An example is the first case of a test under `tests/filecheck/`, and what the pass makes of it.
"""
TEST_ONLY = ("--split-input-file", "--verify-diagnostics")


def examples():
    """For each test's first command: its passes, all its flags, and the file's first case."""
    passes = all_passes()
    for path in FILES:
        case = re.sub(r"(?m)^\s*//.*\n|\s+// .*", "", path.read_text(encoding="utf-8").split("// -----")[0])
        for (program, _, *args), *_ in run_lines(path):
            flags = [arg for arg in args if arg.startswith("-") and arg not in TEST_ONLY]
            names = [name for flag in flags if (name := flag.lstrip("-").partition("=")[0]) in passes]
            if program == "atoll":
                yield names, flags, case


def code(text):
    """Without a module that says nothing."""
    inner = re.fullmatch(r"module \{\n(.*)\}\n", text, re.DOTALL)
    return f"```mlir\n{textwrap.dedent(inner[1]) if inner else text}```\n"


def example(flags, case):
    before, after = opt("--allow-unregistered-dialect", input=case).stdout, opt(*flags, input=case)
    assert after.exit_code == 0, after.stderr
    command = f"`atoll opt {' '.join(flags)}`"
    if after.stdout != before or not after.stderr:
        return f"{command} turns\n\n{code(before)}\ninto\n\n{code(after.stdout)}"
    remarks = "".join(re.findall(r"(?m)^<stdin>:(.*\n)", opt(*flags, input=before).stderr))
    return f"Of\n\n```mlir\n{before}```\n\n{command} says, by line and column:\n\n```\n{remarks}```\n"


def section(flag, run, tests):
    parts = [f"## {flag}\n", f"{inspect.getdoc(run)}\n"]
    if options := options_of(run):
        parts.append(f"Options: {', '.join(f'`{name}`' for name in options)}.\n")
    # The test that runs the fewest other passes shows this one best.
    own = [test for test in tests if flag in test[0]]
    assert own, f"no test under tests/filecheck runs --{flag}"
    _, flags, case = min(own, key=lambda test: (len(test[0]), len(test[1]), len(test[2])))
    return "\n".join([*parts, example(flags, case)])


def page():
    passes = {flag: run for flag, run in all_passes().items() if run.__module__.startswith("atoll.")}
    rows = "".join(f"| [`{flag}`](#{flag}) | {run.__doc__.splitlines()[0]} |\n" for flag, run in passes.items())
    tests = list(examples())
    sections = [section(flag, run, tests) for flag, run in passes.items()]
    return "\n".join([HEAD, f"| Pass | What it does |\n| --- | --- |\n{rows}", *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
