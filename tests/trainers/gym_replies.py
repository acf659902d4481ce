"""What a policy model says to NeMo Gym."""

from tests.client.integrations.samples import PERFECT_BOX

PROMPT = {"input": [{"role": "user", "content": "Go."}]}


def make_response(text):
    """The reasoning item holds an answer too, which must not be scored."""
    message = {"type": "output_text", "text": text, "annotations": []}
    return {
        "id": "response",
        "object": "response",
        "created_at": 0,
        "model": "scripted",
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "output": [
            {
                "id": "thought",
                "type": "reasoning",
                "summary": [{"type": "summary_text", "text": PERFECT_BOX}],
            },
            {
                "id": "answer",
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": [message],
            },
        ],
    }
