"""What the examples share: a question about a long stock list, and a model at OPENAI_BASE_URL to answer it."""

import itertools
import os
import sys

from openai import OpenAI

MATERIALS = ["oak", "pine", "steel", "glass", "cane", "walnut", "marble", "copper", "birch", "wicker", "teak", "brass"]
GOODS = [
    "desk",
    "stool",
    "shelf",
    "lamp",
    "bench",
    "table",
    "tray",
    "chair",
    "mirror",
    "chest",
    "clock",
    "vase",
    "bed",
]
STOCK_LIST = "\n".join(
    f"K{100 + n}: The {material} {thing} costs ${20 + n * 37 % 400} and is kept in aisle {1 + n * 7 % 30}."
    for n, (material, thing) in enumerate(itertools.product(MATERIALS, GOODS))
)
CITATION = "[K168]"
CORRECTION = "The last answer was rejected: it must end with the right item's code in square brackets."


class Conversation:
    def __init__(self) -> None:
        if "OPENAI_BASE_URL" not in os.environ:
            sys.exit("Set OPENAI_BASE_URL to an OpenAI-compatible server, such as http://127.0.0.1:8080/v1")
        self.client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "unused"))
        self.system = "Answer from the stock list. End with the item's code in square brackets, like [K100]."
        self.history = [{"role": "user", "content": f"Stock list:\n{STOCK_LIST}\n\nWhere is the walnut lamp kept?"}]

    def say(self, text: str) -> None:
        self.history.append({"role": "user", "content": text})

    def next_answer(self) -> str:
        completion = self.client.chat.completions.create(
            model=os.environ.get("OPENAI_MODEL", "local"),
            messages=[{"role": "system", "content": self.system}, *self.history],
            max_completion_tokens=200,
        )
        answer = completion.choices[0].message.content or ""
        self.history.append({"role": "assistant", "content": answer})
        print(f"model: {answer[:100]!r}")
        if timings := getattr(completion, "timings", None):  # llama.cpp's own account of its cache
            print("  server: {cache_n} tokens cached, {prompt_n} read in {prompt_ms:.0f} ms".format(**timings))
        return answer
