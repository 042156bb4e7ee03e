"""Parses an HTML report."""

import re
from html.parser import HTMLParser


class ReportPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.urls = []
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "

    def find_number(self, pattern):
        """Return the number that follows the regular expression `pattern`."""
        match = re.search(rf"{pattern}\s*(\d[\d,]*\.?\d*)", self.text)
        return float(match[1].replace(",", ""))
