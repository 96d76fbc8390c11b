"""Reading a page back."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.drawings = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.drawings.append(" ".join(ElementTree.fromstring(svg).itertext()))

    def handle_data(self, data):
        self.text += data
