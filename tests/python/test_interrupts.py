def test_a_debugger_still_works_after_a_step_was_interrupted(site):
    site.write(
        "script.py",
        """
        import sys, giveway
        app = giveway.App()

        @app.step(timeout=0.01)
        def spin():
            while True:
                pass

        @app.flow
        def work():
            try:
                spin()
            except TimeoutError:
                return "interrupted"

        def trace(*_):
            return trace

        outcome = work()
        sys.settrace(trace)
        (lambda: print(outcome))()
        """,
    )
    script = site.python("script.py")
    assert script.wait(timeout=30) == 0
    assert script.log.read_text() == "interrupted\n"
