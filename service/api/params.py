"""Parameters that many routes take."""

from typing import Annotated, cast

from fastapi import Depends, Path, Request
from starlette.convertors import PathConvertor, register_url_convertor

from bitrec.service.api.schemas import UrlId, invalid
from bitrec.service.engine import Engine


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # Starlette's own `path` stops at a newline


register_url_convertor("id", _AnyText())


async def _engine(request: Request) -> Engine:
    return cast(Engine, await request.app.state.engine)


async def _no_query(request: Request) -> None:
    for name in request.query_params:
        raise invalid("this route takes no options in its URL", "query", name)


WarmEngine = Annotated[Engine, Depends(_engine)]
NO_QUERY = [Depends(_no_query)]
UserId = Annotated[UrlId, Path(description="Percent-encoded.", examples=["u1"])]
ItemId = Annotated[UrlId, Path(description="Percent-encoded.", examples=["sku-3"])]
