"""`passwire passes` and `passwire configs`."""

import click

from passwire._cli.flags import engine_flag, json_flag, with_client
from passwire._cli.tables import print_json, print_table
from passwire._client import Client
from passwire._errors import InvalidInput
from passwire_protos import pb
from passwire_protos.faults import unknown


@click.command("passes")
@click.argument("name", required=False)
@engine_flag
@json_flag
@with_client
def passes_command(client: Client, name: str | None, engine: str | None, as_json: bool) -> None:
    """List an engine's passes, or describe the one called NAME."""
    specs = {spec.name: spec for spec in client.passes(engine)}
    if name is not None and name not in specs:
        raise InvalidInput(unknown("pass", name, specs))
    if as_json:
        print_json([specs[name]] if name else specs.values())
    elif name:
        _describe(specs[name])
    else:
        rows = (
            (_signature(spec), str(spec.info.opt_level), _first_line(spec))
            for spec in specs.values()
        )
        print_table(("pass", "level", "what it does"), rows)


@click.command("configs")
@engine_flag
@json_flag
@with_client
def configs_command(client: Client, engine: str | None, as_json: bool) -> None:
    """List an engine's config options."""
    options = client.configs(engine)
    if as_json:
        print_json(options)
    else:
        _print_options("option", options)


def _signature(spec: pb.PassSpec) -> str:
    names = [option.name for option in spec.arguments if option.required]
    return f"{spec.name}{{{','.join(f'{name}=' for name in names)}}}" if names else spec.name


def _first_line(spec: pb.PassSpec) -> str:
    return _obstacle(spec) or spec.doc.partition("\n")[0]


def _obstacle(spec: pb.PassSpec) -> str:
    if spec.unavailable:
        return f"Not on a server: {spec.unavailable}."
    return f"Needs --allow: {spec.restricted}." if spec.restricted else ""


def _describe(spec: pb.PassSpec) -> None:
    required = ", ".join(spec.info.required)
    facts = (
        f"{spec.name} (opt_level {spec.info.opt_level})",
        spec.doc,
        spec.pipeline and f"Stands for: {spec.pipeline}",
        required and f"Requires: {required}",
        _obstacle(spec),
    )
    click.echo("\n\n".join(filter(None, facts)))
    if spec.arguments:
        click.echo()
        _print_options("argument", list(spec.arguments))


def _print_options(heading: str, options: list[pb.Option]) -> None:
    rows = []
    for option in options:
        for indent, each in (("", option), *(("  ", field) for field in option.fields)):
            default = "required" if each.required else each.default
            rows.append((indent + each.name, each.type, default, each.doc))
    print_table((heading, "type", "default", "meaning"), rows)
