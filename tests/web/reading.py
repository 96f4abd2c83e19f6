"""Reads a page without a browser."""

import html
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder


def badges(client, path):
    return re.findall(r'<td class="state"><span class="badge \w+">(\w+)', client.get(path).text)


def words(client, path):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", client.get(path).text)).split())


class _Tree(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()
        self.handle_data = self.builder.data

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, {name: value or "" for name, value in attrs})
        if tag in ("meta", "link", "img", "input", "br"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)


def parsed(client, path):
    tree, response = _Tree(), client.get(path)
    assert response.status_code == 200, path
    tree.feed(response.text)
    return tree.builder.close()
