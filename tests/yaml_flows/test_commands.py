import pytest

import giveway

BINARY = r"""{name: pack, run: "printf '\\377'"}"""


def test_a_failing_line_fails_its_step_and_the_next_does_not_run(flow, folder):
    main = flow("""
        steps:
          - run: |
              true
              false
              echo tested
          - run: touch merged
    """)
    with pytest.raises(giveway.RunFailed, match="exit status 1"):
        main()
    assert not (folder / "merged").exists()


def test_output_that_is_not_text_fails_no_flow_that_does_not_ask_for_it(app, flow):
    assert flow(f"steps: [{BINARY}]")() is None
    assert any("is not UTF-8 text" in line["text"] for line in app.run(1).logs())


@pytest.mark.parametrize(
    "text",
    [
        f"steps: [{BINARY}, {{run: echo $GIVEWAY_OUTPUT_PACK}}]",
        f"steps: [{BINARY}, {{ask: 'Is ${{{{ steps.pack }}}} right?'}}]",
        f"steps: [{BINARY}]\nresult: ${{{{ steps.pack }}}}",
    ],
)
def test_a_reference_to_it_is_an_error(flow, text):
    with pytest.raises(giveway.RunFailed, match="cannot be used: it is not UTF-8 text"):
        flow(text)()
