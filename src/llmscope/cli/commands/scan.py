from typing import Annotated

from llmscope.cli.flags import Flag, OutputFlags
from llmscope.cli.run import run
from llmscope.cli.walking import Walk
from llmscope.schema.scan import Scan, Severity


def command(
    output: OutputFlags,
    paths: Annotated[list[str] | None, Flag(metavar="PATH")] = None,
    fail_on: Annotated[
        Severity,
        Flag(
            "--fail-on",
            metavar="LEVEL",
            help="Exit with status 1 on a finding at or above low, medium or high. Default: medium.",
        ),
    ] = "medium",
    files: Annotated[
        list[str] | None, Flag("-i", "--input", metavar="FILE", section="Input", help="The same as a PATH.")
    ] = None,
    encoding: Annotated[
        str, Flag("--encoding", metavar="NAME", section="Input", help="The input's encoding. Default: utf-8.")
    ] = "utf-8",
    model: Annotated[
        list[str] | None,
        Flag(
            "-m",
            "--model",
            metavar="NAME",
            section="Model",
            help="Also find this model's special tokens, and count what each finding costs it. Default: none.",
        ),
    ] = None,
    offline: Annotated[bool, Flag("--offline", section="Model", help="Never download.")] = False,
    no_worker: Annotated[
        bool, Flag("--no-worker", section="Model", help="Load the tokenizer in this process, and keep nothing running.")
    ] = False,
) -> int:
    """Find text that a person cannot see and a model can.

    \b
      llmscope scan prompts/ README.md
      llmscope scan prompt.txt -m gpt-4o
      git diff | llmscope scan --fail-on low
      llmscope scan . -f sarif > scan.sarif

    It finds and decodes tag characters, variation selectors, zero-width runs, direction overrides, stray
    controls, look-alike letters and chat markers. In a folder, only .git and binary files are skipped.
    The status is 1 on a finding, and 2 if anything could not be read.
    """
    request = Scan(model=model or [], fail_on=fail_on)
    request.offline |= offline
    return run(request, Walk([*(paths or []), *(files or [])], encoding), output, no_worker)
