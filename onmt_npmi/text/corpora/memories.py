"""Translation memories: TMX, and XLIFF 1.2 and 2. An XML file names its own encoding."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any, ClassVar

import regex
from lxml import etree

from onmt_npmi.errors import UserError
from onmt_npmi.text.compression import read_bytes
from onmt_npmi.text.corpora.sides import Format, Row
from onmt_npmi.text.scripts import UNSPACED

_XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_PAIRED_CODES = {"bpt", "ept", "it"}  # these hold the original's markup, and no text
_LONE_CODES = {"ph", "ut", "x"}  # and these may stand for a line break, so they keep words apart
_GAP = regex.compile(
    rf"(?V1)(?<=[\w\p{{Terminal_Punctuation}}--{UNSPACED}])\0+(?=[\w--{UNSPACED}])|(?<=\s)(\0+ )"
)


class _Memory(Format):
    unit_tags: ClassVar[tuple[str, ...]]

    def write(self, file: IO[bytes], wanted: Iterable[bool]) -> None:
        with etree.xmlfile(file, encoding="utf-8") as out:
            out.write_declaration()
            opened: list[tuple[Any, ExitStack]] = []

            def copy_notes(elements: Iterable[Any]) -> None:
                """All that is not a unit, such as a header."""
                for element in list(elements):
                    if next(element.iter(self.unit_tags), None) is None:
                        out.write(element, "\n", with_tail=False)
                    element.getparent().remove(element)

            def move_to(parents: list[Any]) -> None:
                while [element for element, _ in opened] != parents[: len(opened)]:
                    element, closing = opened.pop()
                    copy_notes(element)
                    closing.close()
                    if element.getparent() is not None:
                        element.getparent().remove(element)
                for element in parents[len(opened) :]:
                    if opened:
                        copy_notes(reversed(list(element.itersiblings(preceding=True))))
                    opened.append((element, ExitStack()))
                    opened[-1][1].enter_context(out.element(element.tag, element.attrib, element.nsmap))

            parents: list[Any] = []
            for unit, chosen in zip(self._units(), wanted, strict=True):
                parents = list(unit.iterancestors())[::-1]
                if chosen:
                    move_to(parents)
                    copy_notes(reversed(list(unit.itersiblings(preceding=True))))
                    out.write(unit, "\n", with_tail=False)
            if not opened:
                move_to(parents)
            move_to([])

    def _units(self) -> Iterator[Any]:
        with read_bytes(self.path) as file:
            try:
                for _, unit in etree.iterparse(
                    file, tag=self.unit_tags, resolve_entities=False, remove_comments=True, remove_pis=True
                ):
                    yield unit
                    for element in (unit, *unit.iterancestors()):  # the tree must not grow
                        for done in list(element.itersiblings(element.tag, preceding=True)):
                            element.getparent().remove(done)
            except etree.XMLSyntaxError as error:
                cause = " ".join(error.msg.split())
                raise UserError(f"{self.path}:{error.lineno or 1}: not valid XML: {cause}") from None

    def _text(self, segment: Any) -> str | None:
        if segment is None:
            return None
        text = self._marked(segment)
        if "\0" in text:
            text = _GAP.sub(lambda gap: "" if gap[1] else " ", text)
        return text.replace("\0", "") if text.strip("\0 \t\r\n") else None

    def _marked(self, element: Any) -> str:
        """Its text, with a NUL for each lone code."""
        if element.tag is etree.Entity:
            raise UserError(f"{self.path}:{element.sourceline}: write the entity {element.text} out")
        name = element.tag.rpartition("}")[2]
        if name in _PAIRED_CODES or name in _LONE_CODES:
            return "\0" * (name in _LONE_CODES)
        return "".join([element.text or "", *(self._marked(child) + (child.tail or "") for child in element)])


class Tmx(_Memory):
    unit_tags = ("{*}tu",)

    def rows(self) -> Iterator[Row]:
        for unit in self._units():
            segments: dict[str, Any] = {}
            for variant in unit.iterchildren("{*}tuv"):  # of several in one language, the first
                segments.setdefault(
                    variant.get(_XML_LANGUAGE) or variant.get("lang", ""), variant.find("{*}seg")
                )
            line, source, target = self.sides.pick(unit.sourceline, segments)
            yield line, self._text(source), self._text(target)


class Xliff(_Memory):
    unit_tags = ("{*}trans-unit", "{*}segment")

    def rows(self) -> Iterator[Row]:
        for unit in self._units():
            stated = {key: value for parent in unit.iterancestors() for key, value in parent.items()}
            names: list[Any] = [
                stated.get("source-language") or stated.get("srcLang"),
                stated.get("target-language") or stated.get("trgLang"),
            ]
            if not (names[0] and self.sides.wanted) or "source" in self.sides.wanted:
                names = ["source", "target"]
            names[1] = names[1] or self.sides.other_than(names[0])  # a file need not state its target's
            texts = (self._text(unit.find("{*}source")), self._text(unit.find("{*}target")))
            yield self.sides.pick(unit.sourceline, dict(zip(names, texts, strict=True)))
