"""The same agent in each framework, run in each of the ways that the framework offers."""

import asyncio

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import after_model
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.instrument.provider import KEY

agents.set_trace_processors([])  # the default one uploads to OpenAI

OBJECTION = "That city is closed."


class Driver:
    """`guarded` adds a guard named `open_cities`, which sends the model back when it mentions Atlantis."""

    def run(self, way, question):
        return self.sync(question) if way == "sync" else asyncio.run(getattr(self, way)(question))


class OpenAIAgents(Driver):
    def __init__(self, provider, *tools, name="travel", guarded=False, **options):
        @agents.tool_input_guardrail
        def open_cities(data):
            verdict = agents.ToolGuardrailFunctionOutput
            return verdict.reject_content(OBJECTION) if "Atlantis" in data.context.tool_arguments else verdict.allow()

        guards = [open_cities] if guarded else []
        tools = [agents.function_tool(t, tool_input_guardrails=guards) if _is_function(t) else t for t in tools]
        model = agents.OpenAIResponsesModel("gpt-4o", provider.async_openai())
        self.agent = agents.Agent(name, model=model, tools=tools, **options)

    def sync(self, question):
        return agents.Runner.run_sync(self.agent, question).final_output

    async def awaited(self, question):
        return (await agents.Runner.run(self.agent, question)).final_output

    async def streamed(self, question):
        result = agents.Runner.run_streamed(self.agent, question)
        async for _ in result.stream_events():
            pass
        return result.final_output


class LangChain(Driver):
    def __init__(self, provider, *tools, name="travel", guarded=False, middleware=(), **options):
        @after_model(can_jump_to=["model"])
        def open_cities(state, runtime):
            calls = state["messages"][-1].tool_calls
            if "Atlantis" in str(calls):
                return {"messages": [ToolMessage(OBJECTION, tool_call_id=calls[0]["id"])], "jump_to": "model"}
            return None

        middleware = [*middleware, *([open_cities] if guarded else [])]
        self.agent = create_agent(self.model(provider), tools, name=name, middleware=middleware, **options)

    @staticmethod
    def model(provider):
        # Its own clients, because the default asynchronous one is shared between event loops.
        client = provider.async_openai()._client
        url = f"{provider.url}/v1"
        return ChatOpenAI(model="gpt-4o", base_url=url, api_key=KEY, stream_usage=True, http_async_client=client)

    def sync(self, question):
        return self.agent.invoke({"messages": [question]})["messages"][-1].content

    async def awaited(self, question):
        return (await self.agent.ainvoke({"messages": [question]}))["messages"][-1].content

    async def streamed(self, question):
        chunks = [chunk async for chunk, _ in self.agent.astream({"messages": [question]}, stream_mode="messages")]
        return [chunk.content for chunk in chunks if chunk.content][-1]


class PydanticAI(Driver):
    def __init__(self, provider, *tools, name="travel", guarded=False, **options):
        def open_cities(context, city):
            if city == "Atlantis":
                raise pydantic_ai.ModelRetry(OBJECTION)

        tools = [pydantic_ai.Tool(tool, args_validator=open_cities if guarded else None) for tool in tools]
        model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=provider.async_openai()))
        self.agent = pydantic_ai.Agent(model, name=name, tools=tools, **{"retries": 9} | options)

    def sync(self, question):
        return self.agent.run_sync(question).output

    async def awaited(self, question):
        return (await self.agent.run(question)).output

    async def streamed(self, question):
        async with self.agent.run_stream(question) as result:
            return await result.get_output()


DRIVERS = [OpenAIAgents, LangChain, PydanticAI]


def _is_function(tool):
    return not isinstance(tool, agents.FunctionTool)


def weather(city: str) -> str:
    """Tell the weather in a city."""
    return f"Rain in {city}."


def ask_weather(city):
    return "weather", {"city": city}


SPIRAL = [*[ask_weather("Atlantis")] * 3, ask_weather("Oslo"), "Take a coat."]
