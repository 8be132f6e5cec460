"""`slgan serve`."""

import os
from typing import Annotated

from typer import Option, Typer

from slgan_mt.commands.tagging import Device, DictionaryFile, Model, load_tagger
from slgan_mt.config import Precision

app = Typer()


@app.command()
def serve(
    model: Model,
    host: Annotated[str, Option(help="Any but loopback needs a token in SLGAN_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    task: Annotated[list[str] | None, Option(help="Use this task in place of the first of its kind.")] = None,
    dictionary: DictionaryFile = None,
    max_body: Annotated[int, Option(min=1, help="Bytes in a request. More get 413.")] = 1_000_000,
    max_queue: Annotated[int, Option(min=1, help="Characters waiting to be tagged. More get 503.")] = 1_000_000,
    precision: Precision = "auto",
    device: Device = None,
) -> None:
    """Tag over HTTP, for programs, a browser and Label Studio."""
    from slgan_mt.serving import server

    token = os.environ.get("SLGAN_TOKEN")
    with server.listen(host, port, token) as listener:
        tagger = load_tagger(model, device, precision).using(task or (), dictionary or ())
        tagger("Warm up.")  # the first call loads the compiled decoder
        from slgan_mt.serving.app import ServerSettings, create_app

        server.serve(create_app(tagger, ServerSettings(max_body, max_queue, token)), listener)
