"""Reads recorded conversations, and judges their calls again under a program's rules.

`files` streams a file's conversations, `messages` reads the chat formats, and `judging` takes them through the gate.
"""

from .files import read_conversations
from .judging import JudgedCall, TranscriptJudge
from .messages import Conversation

__all__ = ["Conversation", "JudgedCall", "TranscriptJudge", "read_conversations"]
