"""`cogpath serve`"""

from contextlib import suppress
from pathlib import Path

import click

from flows.options import warehouse_option

BANNER = """\
The Prefect UI is at {address}
  Sign in with   the PREFECT_API_AUTH_STRING in {password_file}
  Ingest a year  in the UI: Deployments > one-year > Run > Custom run
                 in a shell: . {password_file}; prefect deployment run ingest/one-year -p ...
  Sign off       {address}/artifacts/key/sign-off
  Inbox          {inbox}: copy to EXAM/YEAR.csv, then touch EXAM/YEAR.csv.ready
                 files that are not taken: {address}/artifacts/key/inbox
  Warehouse      {warehouse}
Ctrl-C stops it."""


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=4200, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other address needs TLS in front.")
@click.option(
    "--inbox",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to watch for new files.  [default: inbox, in the warehouse]",
)
@click.option(
    "--every",
    type=click.IntRange(5),
    default=300,
    show_default=True,
    help="Seconds between looks at the inbox.",
)
@warehouse_option
def serve(port: int, host: str, inbox: Path | None, every: int, warehouse: Path) -> None:
    """Start a Prefect server, its UI and the deployments.

    In a deployment's form, an empty `warehouse` means the service's own. Any other must be the full path of a
    warehouse or an empty folder.

    The UI offers Cancel only on a deployment's own run. Cancelling a backfill stops its years that are not
    yet stored. A paused run fails when the pause's time limit passes. If the server dies it is started again,
    and a run waits about eight minutes to record its outcome.
    """
    from flows import deployments
    from warehouse import catalog
    from warehouse.store import PRIVATE, Warehouse

    store = Warehouse.create(warehouse)
    catalog.refresh(store)
    inbox = (inbox or store.root / "inbox").resolve()
    inbox.mkdir(PRIVATE, parents=True, exist_ok=True)

    def announce(address: str, password_file: Path) -> None:
        click.echo(
            BANNER.format(address=address, password_file=password_file, inbox=inbox, warehouse=store.root)
        )

    click.echo("Starting the Prefect server", err=True)
    with suppress(KeyboardInterrupt):
        deployments.serve(host, port, store.root, inbox, every, announce)
