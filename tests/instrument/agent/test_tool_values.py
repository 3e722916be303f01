"""What `@tool` may do with the agent's values, and what it may decorate."""

import inspect
import pickle
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath

import pytest
from pydantic import BaseModel

import spinwatch
from spinwatch.core import attributes as attr


class Lazy:
    """Like a Django query or lazy user, it does its work when it is looked at in any way."""

    looks = 0

    def _look(self, *_):
        Lazy.looks += 1
        return "evaluated"

    __repr__ = __str__ = __len__ = __iter__ = __getattr__ = __bool__ = _look
    __class__ = property(_look)


@spinwatch.tool
def echo(value):
    return value


def cycle():
    loop = [Lazy()]
    loop.append(loop)
    return loop


@pytest.mark.parametrize("make", [Lazy, lambda: {"rows": [Lazy()]}, lambda: {(1, 2): Lazy()}, cycle])
def test_an_unknown_value_is_not_looked_at_and_not_compared(recorded, monkeypatch, make):
    monkeypatch.setattr(Lazy, "looks", 0)
    echo(make())
    (tool,) = recorded.tools
    assert Lazy.looks == 0
    assert " object at 0x" in tool[attr.TOOL_ARGUMENTS]
    assert tool[attr.FINGERPRINT] is None


def test_the_known_parts_of_a_result_are_kept(recorded):
    echo({"count": 3, "rows": Lazy()})
    assert recorded.tools[0][attr.TOOL_RESULT].startswith('{"count":3,"rows":"<')


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (PurePosixPath("a/b.txt"), '"a/b.txt"'),
        (deque([1, 2]), "[1,2]"),
        ({(1, 2): "wall", None: "\ud83e"}, '{"[1,2]":"wall","null":"?"}'),
    ],
)
def test_standard_values_are_still_read(recorded, value, text):
    echo(value)
    (tool,) = recorded.tools
    assert tool[attr.TOOL_RESULT] == text and tool[attr.FINGERPRINT]


@pytest.mark.parametrize("decorator", [spinwatch.tool, spinwatch.guard])
def test_over_staticmethod_classmethod_and_lru_cache(recorded, decorator):
    class Shelf:
        @decorator
        @staticmethod
        def double(number):
            return number * 2

        @decorator
        @classmethod
        def own(cls, number):
            return cls, number

        @decorator
        @lru_cache  # noqa: B019
        def cached(self, number):
            return number

    shelf = Shelf()
    assert (shelf.double(1), Shelf.double(2), shelf.own(3)) == (2, 4, (Shelf, 3))
    assert (shelf.cached(4), shelf.cached(4), shelf.cached.cache_info().hits) == (4, 4, 1)
    shelf.cached.cache_clear()
    assert shelf.cached.cache_info().currsize == 0
    assert [span.name.split()[1] for span in recorded.spans] == ["double", "double", "own", "cached", "cached"]
    if decorator is spinwatch.tool:
        assert [tool[attr.TOOL_ARGUMENTS] for tool in recorded.tools] == [f'{{"number":{n}}}' for n in (1, 2, 3, 4, 4)]


def test_a_tool_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(echo)) is echo


def test_a_subclass_of_str_is_recorded_as_text_and_returned_as_itself(recorded):
    text = type("AgentText", (str,), {})("Found it.")
    assert echo(text) is text
    assert recorded.tools[0][attr.TOOL_RESULT] == "Found it."


def test_an_iterator_in_a_pydantic_model_is_left_for_the_agent():
    class Page(BaseModel):
        rows: Iterable[int]

    class Book(BaseModel):
        pages: list[Page]

    book = spinwatch.tool(lambda book: book)(Book(pages=[Page(rows=iter([1, 2]))]))
    assert list(book.pages[0].rows) == [1, 2]


@pytest.mark.parametrize("decorator", [spinwatch.tool, spinwatch.guard])
def test_a_name_in_place_of_the_function_is_explained(decorator):
    with pytest.raises(TypeError, match="name='search'"):
        decorator("search")


def test_a_callable_object_does_not_become_a_generator_function(recorded):
    class Pages:
        def __call__(self):
            yield "page"

    pages = spinwatch.tool(Pages())
    assert (inspect.isgeneratorfunction(pages), list(pages())) == (False, ["page"])
