def test_an_agents_zone_is_saved_and_shown(client):
    assert client.put("/api/agents/ada", json={"tz": "Asia/Tokyo"}).is_success
    assert client.put("/api/agents/ada", json={"active": False}).is_success
    assert "not an IANA time zone" in client.put("/api/agents/ada", json={"tz": "Mars"}).text
    assert client.get("/api/agents/ada").json()["tz"] == "Asia/Tokyo"
    for page in ("/agents", "/agents/ada"):
        assert "Asia/Tokyo" in client.get(page).text


def test_a_local_schedules_pages_name_its_zones(client, rt, clock):
    rt.agents.save("ada", tz="Asia/Tokyo")
    rt.system("morning", cron="0 9 * * *", per_agent=True, local=True)(lambda job: None)
    clock.advance("1d")
    parent = clock.jobs("system-morning", agent="ada")[0].parent
    assert "zone, or else UTC" in client.get("/routines/system-morning").text
    assert "Asia/Tokyo" in client.get(f"/jobs/{parent}").text
    assert client.get(f"/api/jobs/{parent}").json()["zones"] == ["Asia/Tokyo"]
    coming = client.get("/api/routines/system-morning/upcoming?agent=ada&count=2").json()
    assert [time[11:16] for time in coming] == ["00:00", "00:00"]
