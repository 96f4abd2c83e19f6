"""Reads a page without a browser."""

import html
import re


def badges(client, path):
    return re.findall(r'<td class="state"><span class="badge \w+">(\w+)', client.get(path).text)


def words(client, path):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", client.get(path).text)).split())
