from pathlib import Path


def test_a_zone_is_saved_shown_and_taken_away(cli):
    cli("agents", "save", "ada", "--tz", "asia/tokyo")
    assert "Asia/Tokyo" in cli("agents", "list")
    assert "Asia/Tokyo" in cli("agents", "show", "ada")
    assert "did you mean 'Asia/Tokyo'" in cli("agents", "save", "ada", "--tz", "Tokyo", code=2)
    cli("agents", "save", "ada", "--tz", "")
    assert cli.json("agents", "show", "ada")["tz"] is None


def test_files_and_exports_carry_zones(cli):
    Path("agents.toml").write_text('[[agents]]\nid = "ada"\ntz = "Asia/Tokyo"\n')
    cli("flows", "apply", "agents.toml")
    cli("flows", "export", "saved.toml")
    cli("export", "backup.json")
    for command in [("flows", "apply", "saved.toml"), ("import", "backup.json")]:
        cli("agents", "delete", "ada")
        cli(*command)
        assert cli.json("agents", "show", "ada")["tz"] == "Asia/Tokyo"
