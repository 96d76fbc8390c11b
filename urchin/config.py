"""Settings as data: classes that a run folder names by their tags, so that loading one runs no code."""

import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from urchin.errors import UrchinError

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]

Value = TypeVar("Value")
Own = TypeVar("Own", bound="Config")

_DEFINED: list[type["Config"]] = []


class _Registering(msgspec.StructMeta):
    """Gives each class a tag of its own. Left to inherit one, a subclass would be stored as its parent."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        options = {"tag": name, "kw_only": True} | options
        defined: Any = super().__new__(cls, name, bases, namespace, **options)  # pyright: ignore[reportCallIssue]
        for field in defined.__struct_fields__:
            if field in namespace and not isinstance(vars(defined).get(field), types.MemberDescriptorType | None):
                raise UrchinError(f"{name}.{field} would hide that setting. Give it a type, as in `{field}: int = 1`.")
        if options["tag"] is not None:
            _register(defined)
        return defined


def _register(defined: type["Config"]) -> None:
    family = next(base for base in defined.__mro__ if Config in base.__bases__)
    if (taken := family.kinds().get(str(defined.__struct_config__.tag))) is not None:
        # A notebook defines the same class again each time that its cell runs.
        modules = {taken.__module__, defined.__module__} - {"__main__"}
        if taken.__qualname__ != defined.__qualname__ or len(modules) > 1 or taken.__module__.startswith("urchin."):
            raise UrchinError(
                f"The tag {defined.__struct_config__.tag!r} belongs to {taken.__module__}.{taken.__qualname__}. "
                f'Give {defined.__qualname__} another, as in tag="mine".'
            )
        _DEFINED.remove(taken)
    _DEFINED.append(defined)


class Config(
    msgspec.Struct, metaclass=_Registering, frozen=True, forbid_unknown_fields=True, tag_field="kind", tag=None
):
    """The base of all settings. A subclass is stored under its `tag`, which is its name unless it gives one.

    A field of any `Config` type takes that type's subclasses too, anyone's, and they come back as themselves in a
    process that has imported them. A base that is not meant to be stored has `tag=None`.
    """

    @classmethod
    def kinds(cls: type[Own]) -> dict[str, type[Own]]:
        """This class and its imported subclasses, by their tags."""
        return {str(each.__struct_config__.tag): each for each in _DEFINED if issubclass(each, cls)}

    @classmethod
    def of_kind(cls: type[Own], kind: object) -> type[Own]:
        """The imported subclass with this tag."""
        if not isinstance(kind, str) or kind not in cls.kinds():
            raise UrchinError(
                f"No imported {cls.__name__} has the tag {kind!r}. Import the module that defines it, with --import "
                f"MODULE on the command line. Those imported: {', '.join(cls.kinds())}."
            )
        return cls.kinds()[kind]

    def with_settings(self: Own, settings: Mapping[str, Any]) -> Own:
        """A checked copy with some fields changed, named by their paths: `{"model.region.neurons": 256}`.

        A tag chooses another class for a field, as in `{"model": "gru"}`, before that field's own settings apply.
        """
        _require_current([self, dict(settings)])
        try:
            return convert(_changed(self, dict(settings)), type(self), strict=False)
        except msgspec.ValidationError as error:
            raise UrchinError(f"A setting is wrong: {str(error).replace('$.', '').rstrip('.')}.") from error
        except NameError as error:
            raise UrchinError(f"A setting's type must be defined at the top level of its module: {error}.") from error
        except TypeError as error:
            raise UrchinError(f"Settings are plain data, such as numbers, names and configs: {error}.") from error


def _require_current(value: Any) -> None:
    """A tag must lead back to the class that a config was made from."""
    if isinstance(value, Config) and type(value) not in _DEFINED:
        raise UrchinError(
            f"{type(value).__name__} has no tag of its own, or was defined again after this config was made. "
            "Make the config anew, or give each class its own tag."
        )
    parts = msgspec.structs.astuple(value) if isinstance(value, msgspec.Struct) else value
    for part in parts.values() if isinstance(parts, dict) else parts if isinstance(parts, list | tuple) else ():
        _require_current(part)


def convert(value: Any, kind: type[Value], strict: bool = True) -> Value:
    """`msgspec.convert`, with each `Config` in `kind` open to its imported subclasses."""
    return _convert(value, kind, strict, "$")


def _convert(value: Any, kind: Any, strict: bool, path: str) -> Any:
    if _is_struct(kind) and issubclass(kind, Config) and isinstance(value, str):
        value = {"kind": value}
    if _is_struct(kind) and isinstance(value, dict):
        return _convert_struct(dict(value), kind, strict, path)
    if value not in (None, (), []) and not _is_struct(kind) and _holds_structs(kind):
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin in (Annotated, typing.Union, types.UnionType):
            return _convert(value, _member_for(value, arguments), strict, path)
        if origin is dict and isinstance(value, dict):
            own = {key: _convert(item, arguments[1], strict, f"{path}.{key}") for key, item in value.items()}
            return msgspec.convert(own, dict[arguments[0], Any], str_keys=True)
        if origin in (list, tuple) and isinstance(value, list | tuple):
            kinds = arguments[:1] * len(value) if origin is list or ... in arguments else arguments
            if len(kinds) == len(value):
                return origin(_convert(value[n], each, strict, f"{path}[{n}]") for n, each in enumerate(kinds))
    try:
        return msgspec.convert(value, kind, strict=strict, str_keys=True)
    except msgspec.ValidationError as error:
        cause, _, within = str(error).partition(" - at `$")
        raise msgspec.ValidationError(f"{cause} - at `{path}{within or '`'}") from error


def _convert_struct(given: dict[str, Any], kind: Any, strict: bool, path: str) -> Any:
    if issubclass(kind, Config) and ("kind" in given or kind not in _DEFINED):
        kind = kind.of_kind(given.pop("kind", None))
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    if kind.__struct_config__.forbid_unknown_fields and (unknown := [name for name in given if name not in fields]):
        raise msgspec.ValidationError(f"unknown field `{path}.{unknown[0]}`. {kind.__name__} has: {', '.join(fields)}")
    if absent := [name for name, field in fields.items() if field.required and name not in given]:
        raise msgspec.ValidationError(f"missing required field `{path}.{absent[0]}`")
    known = {name: field for name, field in fields.items() if name in given}
    return kind(**{own.name: _convert(given[name], own.type, strict, f"{path}.{name}") for name, own in known.items()})


def differences(there: Any, here: Any, name: str = "") -> Iterator[str]:
    """A phrase for each setting in which two configs differ."""
    there, here = msgspec.to_builtins(there), msgspec.to_builtins(here)
    if isinstance(there, dict) and isinstance(here, dict):
        for key in there | here:
            yield from differences(there.get(key), here.get(key), f"{name}.{key}".lstrip("."))
    elif there != here:
        yield f"{name} is {there!s:.20} there and {here!s:.20} here"


def _member_for(value: Any, members: tuple[Any, ...]) -> Any:
    """The member of a union that has the value's tag, or else the first that holds settings."""
    tag = value.get("kind") if isinstance(value, dict) else value
    configs = (each for each in members if _is_struct(each) and issubclass(each, Config))
    return next((each for each in configs if tag in list(each.kinds())), next(filter(_holds_structs, members)))


def _holds_structs(kind: Any) -> bool:
    return _is_struct(kind) or any(map(_holds_structs, typing.get_args(kind)))


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _changed(value: Any, settings: dict[str, Any]) -> Any:
    """`value` as plain data, with `settings` applied. The path "" names the value itself."""
    if isinstance(value, Config) and isinstance(settings.get(""), str):
        settings["kind"] = settings.pop("")
    value = settings.pop("", value)
    if not settings:
        return msgspec.to_builtins(value)
    if isinstance(value, Config):
        parts = _fields_as(value, settings.pop("kind", value.__struct_config__.tag))
    elif isinstance(value, msgspec.Struct):
        parts = msgspec.structs.asdict(value)
    elif isinstance(value, list | tuple):
        parts = {str(place): item for place, item in enumerate(value)}
    elif isinstance(value, dict | None):
        parts = dict(value or {})
    else:
        parts = {"kind": value} if isinstance(value, str) else {}
    inner: dict[str, dict[str, Any]] = {name: {} for name in parts}
    for path, setting in settings.items():
        name, _, rest = path.partition(".")
        inner.setdefault(name, {})[rest] = setting
    changed = {name: _changed(parts.get(name), own) for name, own in inner.items()}
    return list(changed.values()) if isinstance(value, list | tuple) and len(changed) == len(value) else changed


def _fields_as(config: Config, kind: object) -> dict[str, Any]:
    """The fields of the class tagged `kind`. It keeps a value of `config` only where both have the same default."""
    new = next(base for base in type(config).__mro__ if Config in base.__bases__).of_kind(kind)
    old = {field.name: field.default for field in msgspec.structs.fields(config)}
    fields: dict[str, Any] = {"kind": kind}
    for field in msgspec.structs.fields(new):
        if field.name in old and old[field.name] == field.default:
            fields[field.name] = getattr(config, field.name)
        elif field.default is not msgspec.NODEFAULT:
            fields[field.name] = field.default
    return fields
