from typing import Annotated

from typer import Option


def serve(port: Annotated[int, Option(help="The server's port on 127.0.0.1.")] = 4200) -> None:
    """Start a local Prefect server and worker.

    Also registers the pipeline's deployments, so that `prefect deployment run` can start a run.
    """
    from flows.flow import full_pipeline
    from flows.server.serve import serve

    serve(full_pipeline, port)
