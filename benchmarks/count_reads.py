"""Count the reads from the device while a model generates. `against_release.py` runs this in each checkout."""

import sys

from torch.overrides import TorchFunctionMode

from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.settings import Settings

READING = ("item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__")


class Reads(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in READING
        return function(*args, **kwargs or {})


with open_model(sys.argv[1], Settings()) as backend:
    backend.execution()
    requests = [Request("generate", (Message("user", f"Story {n}:"),), max_new_tokens=20) for n in range(16)]
    with Reads() as reads:
        assert all(response.tokens == 20 for _, response in backend.answer(requests))
print(reads.count)
