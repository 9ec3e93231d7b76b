"""What the namespace and the metadata of a checkpoint say about the graph that made it."""

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointMetadata


def namespace_of(config: RunnableConfig, thread: str) -> str:
    """Empty for the outermost graph. A node may hand the checkpointer to a graph under another thread's name."""
    given = config["configurable"]
    namespace: str = given.get("checkpoint_ns", "")
    return namespace if given["thread_id"] == thread else f"{ascii(str(given['thread_id'])).encode().hex()}|{namespace}"


def is_of_one_task(namespace: str) -> bool:
    """Whether it holds a task's id. That of a subgraph with `checkpointer=True` has none, and lasts with its thread."""
    return ":" in namespace


def root_checkpoint(metadata: CheckpointMetadata) -> str:
    """For a subgraph's checkpoint, the id of the outermost graph's checkpoint under which it was made."""
    return (metadata.get("parents") or {}).get("", "")
