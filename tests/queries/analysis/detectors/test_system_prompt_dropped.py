import pytest

from tests.queries.analysis.script import Script


@pytest.mark.parametrize(
    ("prompts", "turns"),
    [
        (["T S U", "T U A R", "T U A R A2 R2"], [2]),
        (["S U", "S U A R", "U A R A2 R2"], [3]),
        (["S U", "S2 U A R"], []),
        (["U", "U A R"], []),
        (["S U", "Uother"], []),
        (["T S U", "U A R Usummarise"], []),
        (["S U", "U A Utitle", "S U A U2"], []),
    ],
)
def test_only_a_conversation_that_goes_on_without_it(prompts, turns):
    script = Script()
    for words in prompts:
        script.call(words)
    assert [finding.last_turn for finding in script.findings("system_prompt_dropped")] == turns
