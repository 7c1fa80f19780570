"""What a program needs to supply a model of its own."""

from ..sandbox.cancel import Cancel, CancelledError
from ..storage.conversation import AssistantMessage, ToolCall, ToolMessage, UserMessage
from .agent.model import Model, ModelError, ModelInfo, Price, Reply, Request, Usage

__all__ = [
    "AssistantMessage",
    "Cancel",
    "CancelledError",
    "Model",
    "ModelError",
    "ModelInfo",
    "Price",
    "Reply",
    "Request",
    "ToolCall",
    "ToolMessage",
    "Usage",
    "UserMessage",
]
