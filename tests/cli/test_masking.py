from dataclasses import make_dataclass

import pytest

from routines.model.masking import mask, mask_data, mask_text, secrets_in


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
        {"key": "invoices/1.pdf", "cache_key": "a"},
    ],
)
def test_the_rest_stays(value):
    assert mask(value) == value


DOCUMENT = "https://docs.example.com/d/1AbCdEfGhIjKlMnOpQrStUvWxYz012345/edit?usp=sharing&mail=a@b.c#h.1"


@pytest.mark.parametrize(
    "text",
    [
        "duplicate key=42",
        "KeyError: {'key': 'sku', 'session': 7}",
        "unexpected token=')' in signature=f(x)",
        f"see {DOCUMENT}",
        '{"site":"https://example.com","mail":"ada@example.com"}',
        "https://example.com?mail=ada@example.com https://example.com:8443?mail=ada@example.com",
        "https%3A%2F%2Fexample.com%2F%40ada",
    ],
)
def test_text_is_not_guessed_at(text):
    assert mask_text(text) == text
    assert mask_data({"key": text}) == {"key": text}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("sync of https://u:pw@h/a", "sync of https://***@h/a"),
        (r"https:\/\/u:pw@h\/a", r"https:\/\/***@h\/a"),
        (r"https:\\/\\/u:pw@h", r"https:\\/\\/***@h"),
        ("redis://u:p#w@h", "redis://***@h"),
        ("/go?to=https%3A%2F%2Fu%3Apw%40h%2Fa", "/go?to=https%3A%2F%2F***%40h%2Fa"),
        ("https%253a%252f%252fu%253apw%2540h", "https%253a%252f%252f***%2540h"),
        ("404 for /feed?page=2&access_token=abc&key=def", "404 for /feed?page=2&access_token=***&key=***"),
        ("host=db password=abc user=ada", "host=db password=*** user=ada"),
    ],
)
def test_credentials_are_hidden_in_any_text(text, shown):
    assert mask_text(text) == shown


@pytest.mark.parametrize(
    ("parameters", "error", "shown"),
    [
        ({"api_key": "k-123456", "key": "1.pdf"}, "k-123456 may not read 1.pdf", "*** may not read 1.pdf"),
        ({"headers": {"Authorization": "Bearer abc.def"}}, "abc.def has expired", "*** has expired"),
        (["redis://ada:p%40ss@db"], "bad password p@ss for ada", "bad password *** for ada"),
        ({"password": 'é "a/b'}, '"\\u00e9 \\"a/b" or "é \\"a/b"', '"***" or "***"'),
        ({"password": "é a/b"}, "%C3%A9+a%2Fb, %C3%A9%20a/b, b'\\xc3\\xa9 a/b'", "***, ***, b'***'"),
        ({"auth": ["x", "a b\\c"]}, "'a b\\\\c' or a%20b%5Cc", "'***' or ***"),
        (
            {"url": "https://h/hooks/abcdefGHIJKL1234567890xy"},
            "/hooks/abcdefGHIJKL1234567890xy",
            "/hooks/***",
        ),
    ],
)
def test_a_jobs_own_secrets_are_hidden_wherever_they_are_quoted(parameters, error, shown):
    assert mask_text(error, secrets_in(parameters)) == shown
