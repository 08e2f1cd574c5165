"""The default database of flows in an installed package."""

import pytest

import giveway


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "lib" / "site-packages" / "shop"


def app_in(package):
    return eval("giveway.App()", {"giveway": giveway, "__file__": str(package / "flows.py")})


def lay_down(folder):
    app = giveway.App(folder / ".giveway" / "giveway.db")
    assert app.runs() == []
    app.client.close()
    return app.db


def test_it_is_in_the_working_folder(package, tmp_path, caplog):
    assert app_in(package).db == str(tmp_path / "work" / ".giveway" / "giveway.db")
    assert caplog.text == ""


def test_one_that_lies_in_the_package_is_used_and_named(package, caplog):
    old = lay_down(package)
    assert app_in(package).db == old
    assert f"{old} lies in an installed package" in caplog.text


def test_of_two_the_one_left_behind_is_named(package, tmp_path, caplog):
    old, new = lay_down(package), lay_down(tmp_path / "work")
    assert app_in(package).db == new
    assert old in caplog.text
    assert f"{new} is used instead" in caplog.text
