from dataclasses import make_dataclass

import pytest

from routines.model.masking import mask


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"db": {"Password": 1234, "user": "ada"}}, {"db": {"Password": "***", "user": "ada"}}),
        ({"X-Api-Key": "k", "accessToken": "t"}, {"X-Api-Key": "***", "accessToken": "***"}),
        ([["Authorization", "Basic abc"]], [["Authorization", "***"]]),
        (["--token", "abc", "--password=abc", "-v"], ["--token", "***", "--password=***", "-v"]),
        ("redis://:p@ss@host/0", "redis://***@host/0"),
        ("https://example.com/feed?sig=abc&page=2", "https://example.com/feed?***"),
        ("https://example.com/hooks/T01/abcdefGHIJKL1234567890xy", "https://example.com/hooks/T01/***"),
        ("sent {'token': 'abc def'} with Bearer abc.def-ghi", "sent {'token': ***} with Bearer ***"),
        ("https://example.com?abcdef", "https://example.com?***"),
        ("redis://:ab/cd@host/0", "redis://***@host/0"),
        ("pg_dump --db-password abc --token -v", "pg_dump --db-password *** --token -v"),
        ([b"redis://:abc@host/\xff"], [r"redis://***@host/\xff"]),
        (make_dataclass("Login", ["password"])("abc"), "Login(password=***)"),
    ],
)
def test_secrets_are_hidden(value, shown):
    assert mask(value) == shown


@pytest.mark.parametrize(
    "value",
    [
        {"author": "ada", "keyword": "x", "max_tokens": 5, "passes": 2, "auth": False, "token": ""},
        "https://example.com/2027/a-long-title-of-a-story.html",
        "https://example.com:8443/@ada http://[::1]:80/@ada",
        ["key", "value"],
    ],
)
def test_the_rest_stays(value):
    assert mask(value) == value
