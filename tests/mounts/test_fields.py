import json

import pytest

from mounts.fields import ReportField


@pytest.mark.parametrize("report", [{"a\udcff": True}, {"message": "\0"}, {"é": False}, {}, None])
def test_any_report_is_json_that_postgresql_takes_and_comes_back_whole(report):
    field = ReportField()
    text = json.dumps(field.get_prep_value(report), ensure_ascii=False)

    assert text.encode().decode() == text
    assert "\0" not in "".join(map(str, (json.loads(text) or {}).values()))
    assert field.from_db_value(text, None, None) == report
