"""One suite's settings, and the places that its files are in."""

import os
import re
import shlex
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import shown
from evalkit.core.plain import digest, plain
from evalkit.core.run import Origin
from evalkit.settings.base import Amount, Table, Text
from evalkit.settings.execution import Execution
from evalkit.settings.gate import GateSettings
from evalkit.settings.judge import JudgeSettings, UserSettings
from evalkit.settings.site import Site
from evalkit.settings.stress import StressSettings
from evalkit.settings.variants import Variant, VariantSettings


def _pattern(text: str) -> str:
    try:
        if re.compile(text).fullmatch(""):
            raise ValueError(f'"{text}" matches empty text. Make it match only what is meant.')
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f'"{text}" is not a regular expression ({error}). Fix the pattern.') from None
    return text


def _moment(given: Any) -> str:
    """TOML gives a date or a time without quotes as an object. One without a zone is in UTC."""
    try:
        moment = datetime.fromisoformat(str(given) if isinstance(given, str | date) else "")
    except ValueError:
        raise ValueError(f'"{given}" is no date and time. Write it like "2026-01-31T09:30:00Z".') from None
    if not 1971 <= moment.year <= 2200:
        raise ValueError(f'"{given}" is out of range. Give a year from 1971 to 2200.')
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat().replace("+00:00", "Z")


# Every other setting decides what is scored, so that a new one cannot be forgotten. The gate follows these
# by other means, such as a case's fingerprint, or they change no score.
_NOT_IN_BASELINE = frozenset(
    (
        "goldset",
        "encoding",
        "target",
        "metrics",
        "timeout",
        "jobs",
        "repeat",
        "allow_commands",
        "proxy_port",
        "upstream",
        "judge",
        "user",
        "embeddings",
        "stress",
        "gate",
        "variants",
    )
)


class Price(Table):
    """In dollars for a million tokens."""

    input: Amount
    output: Amount = 0.0
    cached: Amount | None = None  # input read from the prompt cache; by default at the price of any input
    cache_write: Amount | None = None


class Embeddings(Table):
    """The model that the label `similar` is measured with."""

    model: Text
    base_url: Text | None = None
    api_key_env: Text | None = None  # the name of the variable, never the key


class SuiteSettings(Table):
    goldset: Text | None = None
    columns: dict[str, Text | list[Text]] | None = None
    encoding: Text | None = None
    target: Text | None = None
    context: Text | dict[str, Any] | None = None
    setup: Text | None = None
    inputs: Text = "input"
    outputs: dict[str, Text] = Field(default_factory=dict)
    stop_after: Text | None = None
    metrics: Annotated[list[Text], Field(min_length=1)] | None = None
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 30.0
    jobs: Annotated[int, Field(ge=1, le=1024)] | None = None
    repeat: Annotated[int, Field(ge=1, le=1000)] = 1
    normalise: list[Annotated[str, AfterValidator(_pattern)]] = Field(default_factory=list)
    clock: Annotated[str, BeforeValidator(_moment)] | None = None
    redact: list[Annotated[str, AfterValidator(_pattern)]] = Field(default_factory=list)
    keep: list[Annotated[str, AfterValidator(_pattern)]] = Field(default_factory=list)
    recorded_tools: list[Text] = Field(default_factory=list)
    allow_hosts: list[Text] = Field(default_factory=list)
    allow_commands: list[Text] = Field(default_factory=list)
    proxy_port: Annotated[int, Field(ge=1, le=65_535)] | None = None
    upstream: Text | None = None
    judge: JudgeSettings | None = None
    user: UserSettings | None = None
    embeddings: Embeddings | None = None
    stress: StressSettings = Field(default_factory=StressSettings.model_construct)
    gate: GateSettings = Field(default_factory=GateSettings.model_construct)
    variants: dict[Text, VariantSettings] = Field(default_factory=dict)

    def scoring(self, has_target: bool) -> dict[str, Any]:
        """The settings that decide what is scored, where they are not the defaults."""
        found: dict[str, Any] = {} if has_target else {"target": None}
        for name, setting in SuiteSettings.model_fields.items():
            value = getattr(self, name)
            if name not in _NOT_IN_BASELINE and value and value != setting.default:
                found[name] = dict(sorted(value.items())) if isinstance(value, dict) else value
        if self.context and isinstance(self.context, dict):  # it may hold dates, and credentials
            found["context"] = digest(plain(self.context))
        # Normalisers are applied in order, but hosts and tools have none.
        return found | {
            name: sorted({*found[name]}) for name in ("allow_hosts", "recorded_tools") if name in found
        }


@dataclass(frozen=True)
class Suite:
    name: str
    root: Path
    goldset: Path
    settings: SuiteSettings
    prices: dict[str, Price]
    place: str  # where its settings stand, for errors
    configured: bool = True
    ad_hoc: bool = False  # no settings name its gold set, though it may have those of a suite of its name
    narrowed: bool = False  # by --metric
    only: frozenset[str] | None = None  # the ids of the cases to run, where some were chosen
    tools_kept_since: int | None = None  # a take: even `record --all` keeps the tools' calls from then on
    target_object: Any = None  # given from Python, in place of a name
    execution: Execution = field(default_factory=Execution, compare=False)
    variant: Variant | None = None
    # The gold set that `only` was chosen from.
    read_ahead: Any = field(default=None, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads the gold set itself, or is sent its share of the cases."""
        return {**vars(self), "read_ahead": None}

    @property
    def site(self) -> Site:
        return Site(self.root, self.place)

    @property
    def cassettes(self) -> Path:
        return self.variant.cassettes if self.variant else self.root / "cassettes" / self.name

    @property
    def variants_folder(self) -> Path:
        return self.root / "cassettes" / "_variants" / self.name

    @property
    def baseline(self) -> Path:
        return baselines_folder(self.root) / f"{self.name}.jsonl"

    @property
    def origin(self) -> Origin:
        on_one_drive = self.goldset.drive == self.root.drive
        path = Path(os.path.relpath(self.goldset, self.root)) if on_one_drive else self.goldset
        return Origin(path.as_posix(), self.ad_hoc, self.settings.scoring(not self.is_logged))

    @property
    def saved_findings(self) -> Path:
        return self.root / "reports" / "stress" / f"{self.name}.jsonl"

    @property
    def target(self) -> Any:
        """Its name or URL, or the object that a Python caller gave, or None."""
        return self.settings.target if self.target_object is None else self.target_object

    @property
    def url(self) -> str | None:
        """The target, if it is a service."""
        return self.target if is_url(self.target) else None

    @property
    def is_logged(self) -> bool:
        """Whether it has no target, so that each row's own output is scored."""
        return self.target is None

    @property
    def shows_calls(self) -> bool:
        return not self.is_logged and (self.url is None or self.settings.proxy_port is not None)

    def overridden(self, **options: Any) -> Self:
        """With the options given on the command line. None leaves a setting as it is."""
        given = {name: value for name, value in options.items() if value is not None}
        execution = given.pop("execution", self.execution)
        target = None if isinstance(given.get("target", ""), str) else given.pop("target")
        settings = self.settings.model_copy(update={name: _option(name, given[name]) for name in given})
        narrowed = self.configured and "metrics" in given
        return replace(self, settings=settings, narrowed=narrowed, target_object=target, execution=execution)

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def with_gate(self, gate: GateSettings | None = None, **changes: Any) -> Self:
        """With another gate, or with some of its own gate's settings changed."""
        return self.with_settings(gate=(gate or self.settings.gate).model_copy(update=changes))

    def argument(self) -> str:
        """What to type after `evalkit record` to name this suite."""
        words = [shown(self.goldset)]
        if not self.configured:
            words += ["--target", self.settings.target] if self.settings.target else []
            words += [word for name in self.settings.metrics or () for word in ("--metric", name)]
        if self.settings.repeat > 1:
            words += ["--repeat", str(self.settings.repeat)]
        return shlex.join(words)

    def error(self, cause: str, next_step: str) -> EvalkitError:
        return self.site.error(cause, next_step)


def is_url(target: object) -> bool:
    return isinstance(target, str) and target.lower().startswith(("http://", "https://"))


def _option(name: str, value: Any) -> Any:
    """Checked alone, since a validator of all the settings takes long to build."""
    setting = SuiteSettings.model_fields[name]
    try:
        return TypeAdapter(setting.rebuild_annotation()).validate_python(value)
    except ValidationError as error:
        raise bad_input(name, error.errors()[0]["msg"].lower(), "Correct the option.") from None


def baselines_folder(root: Path) -> Path:
    return root / "reports" / "baselines"
