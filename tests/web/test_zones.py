def test_an_agents_zone_is_saved_and_shown(client):
    assert client.put("/api/agents/ada", json={"tz": "Asia/Tokyo"}).is_success
    assert client.put("/api/agents/ada", json={"active": False}).is_success
    assert "not an IANA time zone" in client.put("/api/agents/ada", json={"tz": "Mars"}).text
    assert client.get("/api/agents/ada").json()["tz"] == "Asia/Tokyo"
    for page in ("/agents", "/agents/ada"):
        assert "Asia/Tokyo" in client.get(page).text
