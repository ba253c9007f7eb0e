"""`bitrec`, with a model that fails or hangs while a file of that name is in the working folder."""

import time
from pathlib import Path

from bitrec.model.runtime.recommender import Recommender
from bitrec.service.cli.main import main

working = Recommender.recommend


def recommend(self, requests):
    while Path("hang").exists():
        Path("hanging").touch()
        time.sleep(0.01)
    if Path("fail").exists() or any("poison" in request.history.items for request in requests):
        raise RuntimeError("the test broke the model")
    return working(self, requests)


if __name__ == "__main__":
    Recommender.recommend = recommend
    main()
