"""Plain FastAPI: the model runs on one request at a time, while others wait for Redis."""

import orjson
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel

from loadtest.peers.work import PATIENCE_SECONDS, Work, options


class Posted(BaseModel):
    user: str
    item: str
    behavior: str


def main() -> None:
    args = options()
    app, work = FastAPI(), Work(args)

    @app.post("/events")
    async def post_event(event: Posted) -> Response:
        (answer,) = await work.answer([vars(event)])
        return Response(orjson.dumps(answer), media_type="application/json")

    uvicorn.run(app, port=args.port, log_level="warning", timeout_keep_alive=PATIENCE_SECONDS)


if __name__ == "__main__":
    main()
