import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.scoring import score_lines
from tests.risk.raw_states import reserve, state

LINE = json.dumps({"adapter": "blend", "raw": state("blend", [reserve(), reserve()])}).encode()


def test_a_file_saved_on_windows_is_read():
    lines = score_lines(io.BytesIO(b"\xef\xbb\xbf" + LINE + b"\r\n \r\n" + LINE), 1)
    assert [json.loads(line)["safetyScore"] for line in lines] == [98, 98]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (LINE.replace(b'"blend"', b'"aave"'), "Expected blend or kinetic, got 'aave' - at `$.adapter`"),
        (LINE.replace(b'"10000000000"', b'"1e10"'), "written as a string - at `$.raw.reserves[0].data.bSupply`"),
        (LINE.replace(b'"decimals": 7', b'"decimals": 999999999'), "`$.raw.reserves[0].config.decimals`"),
        (LINE.replace(b'"status"', b'"state"'), "missing required field `status` - at `$.raw`"),
        (LINE[:-9], "truncated"),
        (LINE.decode().encode("utf-16"), "UTF-8"),
        (b'{"raw":' + b"[" * 100_000, "cannot be read"),
        (b" " * 1_000_001, "longer than 1,000,000 bytes"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named_after_the_good_ones_are_written(bad, named):
    lines = score_lines(io.BytesIO(LINE + b"\n\n" + bad), 2)
    assert list(json.loads(next(lines))) == ["safetyScore", "factors", "operationalState"]
    with pytest.raises(LedgerfoldError, match=r"^Line 3 ") as refusal:
        next(lines)
    assert named in str(refusal.value)


@pytest.mark.parametrize(("options", "expected"), [([], 98), (["--methodology", "2"], 86)])
def test_the_option_overrides_the_setting_and_no_database_is_needed(tmp_path, options, expected):
    command = [Path(sys.executable).with_name("ledgerfold"), "risk", "score", *options, "-"]
    environment = os.environ | {"RISK_METHODOLOGY": "1", "DATABASE_URL": "no database"}
    done = subprocess.run(command, input=LINE + b"\n{", capture_output=True, cwd=tmp_path, env=environment, timeout=60)
    assert (done.returncode, json.loads(done.stdout)["safetyScore"]) == (1, expected)
    assert b"Line 2 " in done.stderr
