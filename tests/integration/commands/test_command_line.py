"""--help, and completion in a real bash."""

import re
import shlex

import pytest

from harness import Hde, scratch_folder
from harness.hde import ROOT
from harness.terminal import Terminal


@pytest.fixture
def unconfigured():
    with scratch_folder("help") as folder, Hde(folder) as installation:
        yield installation


def verbs(hde, program):
    return re.findall(r"^  ([a-z]+) ", hde.run(program, "--help").stdout, re.MULTILINE)


@pytest.mark.parametrize("program", ["hdectl", "hded", "hdeprep"])
def test_each_verb_has_an_example_that_its_command_line_takes(unconfigured, program):
    commands = [[program, verb] for verb in verbs(unconfigured, program)] or [[program]]
    assert len(commands) > 1 or program == "hdeprep"
    for command in commands:
        (example,) = re.findall(r"^Example: ([^|>\n]+)", unconfigured.run(*command, "--help").stdout, re.MULTILINE)
        words = shlex.split(example)
        assert words[: len(command)] == command

        # Only once the command line is understood is the configuration looked at. This one cannot be read or written.
        result = unconfigured.run(*words, "--config=/dev/null/hde.conf", expect=None)
        assert "/dev/null/hde.conf" in result.stderr and not result.messages("HDE00001-E"), result


def test_completion_offers_what_the_programs_and_the_configuration_have(hde, shop):
    def offered(line, program="hdectl"):
        return hde.run(program, "--complete", *line.split(" ")).stdout.split()

    shop.sql('CREATE TABLE "odd $(name)" (id int PRIMARY KEY)')
    hde.add_sqlite("edge")
    hde.ctl("init")

    for program in ("hdectl", "hded"):
        assert offered("", program) == verbs(hde, program)
    in_help = re.findall(r"^  (--[a-z-]+)", hde.ctl("status", "--help").stdout, re.MULTILINE)
    assert sorted(offered("status -")) == sorted(in_help)
    assert offered("--s", "hdeprep") == ["--sql"]
    assert offered("status ") == ["node", "shop", "shop:replica", "shop:edge"]
    assert offered("drop --yes ") == ["shop", "shop:replica", "shop:edge"]
    assert offered("wait --timeout 5 n") == offered("init --node ") == ["node"]
    assert offered("queue ") == offered("capture ", "hded") == ["shop"]
    assert offered("resync ") == offered("send ", "hded") == ["shop:replica", "shop:edge"]
    assert offered("wait --timeout ") == offered("nonsense ") == offered("--config /dev/null status ") == []

    (hde.folder / "start.bash").write_text(
        f"PS1='> '; cd; . /usr/share/bash-completion/bash_completion; . {ROOT}/config/completion.bash"
    )
    with Terminal(hde, ["bash", "--rcfile", hde.folder / "start.bash"], TERM="dumb", columns=200) as bash:
        for keys, line in [
            ("hdectl resy\tshop:r\tpublic.i\t", "hdectl resync shop:replica public.item "),
            ("hdectl --config=hde.c\tstatus --j\tshop:e\t", "hdectl --config=hde.conf status --json shop:edge "),
            ("hdectl resync shop:edge public.\\\"\t", r"hdectl resync shop:edge public.\"odd\ \$\(name\)\" "),
        ]:
            # The line is turned into a comment, and entered.
            bash.type(keys + "\x01#\n")
            bash.expect(re.escape(line))
