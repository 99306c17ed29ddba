from synthouse.jobs.display import Display


def shown(capsys):
    with Display().step("[orders]: train") as report:
        report(10, 10, "step 10 of 10; adversarial 1.5")
    return capsys.readouterr().err


def test_a_log_is_plain_lines(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    lines = [line.split(" ", 2)[2] for line in shown(capsys).splitlines()]
    assert lines[:2] == ["[orders]: train: started", "[orders]: train: 100%, step 10 of 10; adversarial 1.5"]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "━━━" in shown(capsys)
