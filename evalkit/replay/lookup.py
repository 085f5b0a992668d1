"""Finds a request among the stored ones, which hide its credentials and may lack its headers."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from evalkit.core.credentials import looks_random
from evalkit.core.scrubber import HIDDEN, Place
from evalkit.providers.request import Request
from evalkit.providers.response import Response
from evalkit.replay.cassette import Cassette
from evalkit.replay.placeholders import Bindings, Pairs, placeholders_in, upgraded
from evalkit.replay.recording import Recording
from evalkit.replay.redaction import restored
from evalkit.replay.store import CassetteStore

_AROUND_A_WORD = "\"'.,;:()"
_Values = dict[str, str]  # by placeholder


class _Template(Struct):
    request: Request
    part: dict[str, Any]  # what is matched of it
    is_untagged: bool  # format 1 does not say which credential it hid, or whether it was one


@dataclass
class _Index:
    """What a cassette holds besides requests that match word for word."""

    recordings: list[Recording]
    size: int = 0
    templates: dict[tuple[str, str], _Template] = field(default_factory=dict)  # by key and host
    without_headers: dict[str, dict[str, Request]] = field(default_factory=dict)  # by key and host
    whole: list[Request] = field(default_factory=list)  # those that were stored with all that is matched
    issued: dict[str, bool] = field(default_factory=dict)  # whether each placeholder first came in a reply


_indexes: WeakKeyDictionary[Cassette, _Index] = WeakKeyDictionary()
_indexing = threading.Lock()


class Lookup:
    """One trial's view of its cassettes. `only_whole` passes over a recording that says too little."""

    def __init__(self, store: CassetteStore, only_whole: bool) -> None:
        self._store = store
        self._matcher = store.matcher
        self._secrets = store.secrets
        self._only_whole = only_whole
        self._bindings = Bindings(store.secrets)
        self._labels: Any = None

    def stored_forms(
        self, asked: Request, own: Cassette, trial: int
    ) -> Iterator[tuple[Request, str, _Values]]:
        """Each stored request that fits, with its key and what `asked` has for its placeholders."""
        key = self._matcher.key(asked)
        if own.find(key, trial):
            yield asked, key, {}
        for cassette in [own, *self._store.shared()]:
            if cassette is not own and cassette.find(key):
                yield asked, key, {}
            for form, values in self._fitting(asked, _index_of(cassette)):
                yield form, self._matcher.key(form), values

    def _fitting(self, asked: Request, index: _Index) -> Iterator[tuple[Request, _Values]]:
        if not index.templates and not index.without_headers:
            return
        self._secrets.learn_environment()  # the target may have loaded a .env file by now
        part, in_headers = self._matcher.matched_part(asked), self._secrets.in_headers(asked)
        bare = replace(asked, headers=None)
        bare_part = part if asked.headers is None else self._matcher.matched_part(bare)
        forms = sorted(index.templates.values(), key=lambda each: each.is_untagged)
        if asked.headers is not None:
            found = index.without_headers.get(self._matcher.key(bare), {})
            forms += [_Template(each, bare_part, False) for each in list(found.values())]
        for form in forms:
            pairs: Pairs = []
            lacks_headers = form.request.headers is None and asked.headers is not None
            if not self._bindings.align(form.part, bare_part if lacks_headers else part, pairs):
                continue
            if (lacks_headers or form.is_untagged) and not self._may_answer(form, asked, index):
                continue
            if (values := self._bindings.admit(pairs, index.issued, in_headers)) is not None:
                is_hidden = HIDDEN in form.request.base_url
                yield form.request if is_hidden else replace(form.request, base_url=asked.base_url), values

    def bind(self, values: _Values, asked: Request) -> None:
        """Remember a request's credentials, to hide them in output and to put them back in replies."""
        if values:
            self._bindings.values.update(values)
            self._secrets.clean(
                [asked.path, asked.body], Place.REQUEST if asked.kind == "http" else Place.PROSE
            )
        for placeholder, value in values.items():
            if not placeholder.endswith("-old"):
                self._secrets.learn(value)

    def has_sent(self, placeholder: str) -> bool:
        """Whether a replay would know its value by now, and put it back in a reply."""
        return self._bindings.value_of(placeholder) is not None

    def answer(self, recording: Recording, labels: Any) -> Response:
        """A credential that the labels name is put back too, or a check for its leak could not fail."""
        if labels is not self._labels:
            words = (word for text in _texts_in(labels) for word in [text, *text.split()])
            bare = dict.fromkeys(each for word in words for each in (word, word.strip(_AROUND_A_WORD)))
            self._bindings.labelled, self._labels = [word for word in bare if looks_random(word, 7)], labels
        if not (self._bindings.values or self._bindings.labelled) or recording.request.kind == "embedding":
            return recording.response
        return restored(recording.response, self._bindings)

    def _may_answer(self, form: _Template, asked: Request, index: _Index) -> bool:
        """Whether a recording that says too little is used: not to record, nor once made again."""
        if asked.headers is not None and form.request.site != asked.site:
            return False
        if self._only_whole and (form.is_untagged or asked.headers):
            return False
        newer = (each for each in list(index.whole) if each.kind != "http" or each.site == form.request.site)
        parts = (self._matcher.matched_part(replace(each, headers=None)) for each in newer)
        return not any(self._bindings.align(form.part, part, []) for part in parts)


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, Mapping | list | tuple):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from _texts_in(item)
    elif isinstance(data, str):
        yield data


def _index_of(cassette: Cassette) -> _Index:
    """Made when first needed, and extended as calls are recorded."""
    with _indexing:
        index = _indexes.get(cassette)
        if index is None or index.recordings is not cassette.recordings:
            index = _indexes[cassette] = _Index(cassette.recordings)
        for recording in index.recordings[index.size :]:
            index.size += 1
            request, is_old = recording.request, recording.format == 1
            part = cassette.matcher.matched_part(request)
            tagged = upgraded(part) if is_old else part
            if found := placeholders_in(tagged):
                index.templates[cassette.matcher.key(request), request.site] = _Template(
                    request, tagged, is_old
                )
            elif request.kind == "http" and request.headers is None:
                index.without_headers.setdefault(cassette.matcher.key(request), {})[request.site] = request
            if not is_old and (request.kind != "http" or request.headers is not None):
                index.whole.append(request)
            if request.kind != "embedding":
                replied = placeholders_in([recording.response.payload, recording.response.headers])
                for each in found | replied:
                    index.issued.setdefault(each, each not in found)
        return replace(index, templates=dict(index.templates), issued=dict(index.issued))
