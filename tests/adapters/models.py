"""Scripted models. A step is a tool's name with its arguments, or the text of an answer."""


def chat_model(*steps):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def message(number, step):
        if isinstance(step, str):
            return AIMessage(step)
        return AIMessage("", tool_calls=[{"name": step[0], "args": step[1], "id": f"c{number}"}])

    return Scripted(messages=(message(*numbered) for numbered in enumerate(steps)))


def agents_model(*steps, first_id=0):
    from agents.testing import ScriptedModel, assistant_message, function_call
    from openai.types.responses import ResponseCustomToolCall

    def item(number, step):
        if isinstance(step, str):
            return assistant_message(step)
        if step[0] != "apply_patch":
            return function_call(*step, call_id=f"c{number}")
        patch = f"*** Begin Patch\n{step[1]}\n*** End Patch\n"
        return ResponseCustomToolCall(
            type="custom_tool_call", name=step[0], input=patch, call_id=f"c{number}"
        )

    return ScriptedModel([item(*numbered)] for numbered in enumerate(steps, first_id))
