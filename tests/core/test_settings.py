import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import Refused
from core.settings import Settings, read_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("quota = 1", "quota: there is no such setting"),
        ("quota_gb = nan", "quota_gb"),
        ("gpus = [-1]", "gpus.0"),
        ("gpus = [", "not valid TOML"),
        ('[engines.rack]\nurl = "rack:2376"', "engines.rack: url must start with ssh://"),
        ('[engines.rack]\nurl = "tcp://rack:2375"', "needs tls_folder"),
        ('[engines."a:b"]\nurl = "ssh://rack"', "engines.a:b"),
        ('[runners.orin]\nssh = "me@orin"', "a board needs python"),
        ('[runners.orin]\nssh = "-p 22 orin"\npython = "python3"', "ssh takes user@host"),
        ("cpu_jobs = " + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(Refused, match=message):
        read_settings(tmp_path / "settings.toml")


NAMES = st.sampled_from([*Settings.model_fields, "engines.a.url", "engines.a.gpus", "runners.a.python", "access.hosts"])
VALUES = st.sampled_from(["1", "-1", "1e999", "[]", "[[0]]", "{}", "true", '""', '"ssh://"', "1979-05-27"]) | st.text()


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(NAMES, VALUES, max_size=3))
def test_any_settings_file_is_read_or_refused(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_text("\n".join(f"{name} = {value}" for name, value in lines.items()))
    with contextlib.suppress(Refused):
        assert read_settings(path).cpu_jobs >= 1
