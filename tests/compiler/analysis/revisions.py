"""Publishing one program after another, as far as entrenchment goes."""

import json

from cc2.compiler.analysis.floors.entrenchment import check_entrenchment
from cc2.compiler.analysis.floors.memory import FloorMemory
from cc2.compiler.model import codec
from tests.support.programs import program


def publish(*programs):
    """The check of the last program, after the others were accepted. Memory passes through JSON."""
    remembered, before = {}, None
    for each in programs:
        new = program(each) if isinstance(each, str) else each
        result, before = check_entrenchment(remembered, new, before=before), new
        assert each is programs[-1] or not result.refusals
        for holder, memory in result.memory.items():
            remembered[holder] = codec.decode(FloorMemory, json.loads(json.dumps(codec.encode(memory))))
    return result


def changes(*programs):
    """The model changes of the last program, which must weaken no floor."""
    result = publish(*programs)
    assert not result.refusals
    return [change.message.partition(", which")[0] for change in result.model_changes]
