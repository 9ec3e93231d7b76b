"""A coalition's pipeline or strategy as boxes and arrows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from cc2.compiler.prover import Move, Trace

_CHARACTER = 7.3
_LONGEST_LABEL = 36
_HEIGHT = 44
_MARGIN = 8
_MOST_STAGES_IN_A_ROW = 5
_MOST_MOVES = 30

_Kind = Literal["step", "opposing", "start", "goal", "more"]
_Label = tuple[str, str, _Kind]


@dataclass(frozen=True, slots=True, kw_only=True)
class Box:
    """One step of a diagram, with its position."""

    x: float
    y: float
    title: str
    detail: str
    kind: _Kind = "step"


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagram:
    """A laid-out diagram. `arrows` are SVG paths. All boxes share one size."""

    boxes: tuple[Box, ...]
    arrows: tuple[str, ...]
    box_width: float
    box_height: float = _HEIGHT
    overhang: float = 0

    @property
    def width(self) -> float:
        return max(box.x for box in self.boxes) + self.box_width + self.overhang + _MARGIN

    @property
    def height(self) -> float:
        return max(box.y for box in self.boxes) + self.box_height + _MARGIN


def pipeline_diagram(stages: Sequence[Sequence[str]], owners: Mapping[str, str]) -> Diagram | None:
    """Stages run left to right and wrap like text. The steps of one stage are stacked."""
    labels = [[(_cut(task), _cut(owners.get(task, "no owner"))) for task in stage] for stage in stages]
    if not labels:
        return None
    width = _width_for([text for stage in labels for label in stage for text in label])
    gap, pitch = 56, _HEIGHT + 12
    left = _MARGIN + (gap / 2 if len(labels) > _MOST_STAGES_IN_A_ROW else 0)
    boxes: list[Box] = []
    arrows: list[str] = []
    top, joint = float(_MARGIN), ""
    for first in range(0, len(labels), _MOST_STAGES_IN_A_ROW):
        row = labels[first : first + _MOST_STAGES_IN_A_ROW]
        tallest = max(map(len, row))
        middle = top + (tallest * pitch - 12) / 2
        for column, stage in enumerate(row):
            x = left + column * (width + gap)
            last = first + column == len(labels) - 1
            if joint and column == 0:
                arrows.append(f"{joint}V{top - 14}H{x - gap / 2}V{middle}")
            for place, (title, detail) in enumerate(stage):
                y = top + ((tallest - len(stage)) / 2 + place) * pitch
                boxes.append(Box(x=x, y=y, title=title, detail=detail))
                if first + column:
                    arrows.append(_curve(x - gap / 2, middle, x, y + _HEIGHT / 2) + "m-5 -4l5 4l-5 4")
                if not last:
                    arrows.append(_curve(x + width, y + _HEIGHT / 2, x + width + gap / 2, middle))
            joint = f"M{x + width + gap / 2} {middle}" if not last else ""
        top += tallest * pitch + 16
    wraps = len(labels) > _MOST_STAGES_IN_A_ROW
    return Diagram(boxes=tuple(boxes), arrows=tuple(arrows), box_width=width, overhang=gap / 2 if wraps else 0)


def strategy_diagram(plays: Sequence[Trace]) -> Diagram | None:
    """Sample plays as a tree that grows downwards: they share boxes until the opposition makes them part."""
    if not plays:
        return None
    varying = sorted(fact for fact, value in plays[0].start.items() if any(p.start.get(fact) != value for p in plays))
    paths = [_labels(play, varying) for play in plays]
    width = _width_for([text for path in paths for title, detail, _ in path for text in (title, detail)])
    pitch = _HEIGHT + 20
    placed: dict[tuple[object, ...], Box] = {}
    arrows: list[str] = []
    column = 0
    for path in paths:
        before = len(placed)
        for depth, (title, detail, kind) in enumerate(path):
            if (key := tuple(path[: depth + 1])) in placed:
                continue
            x, y = _MARGIN + column * (width + 24), _MARGIN + depth * pitch
            placed[key] = Box(x=x, y=y, title=title, detail=detail, kind=kind)
            if parent := placed.get(key[:-1]):
                arrows.append(f"M{parent.x + width / 2} {y - 20}v8H{x + width / 2}V{y}m-4 -5l4 5l4 -5")
        column += len(placed) > before
    return Diagram(boxes=tuple(placed.values()), arrows=tuple(arrows), box_width=width)


def _labels(play: Trace, varying: Sequence[str]) -> list[_Label]:
    start = _changes({fact: play.start[fact] for fact in varying if fact in play.start})
    labels: list[_Label] = [("start", _cut(start), "start"), *map(_move_label, play.moves[:_MOST_MOVES])]
    if (rest := len(play.moves) - _MOST_MOVES) > 0:
        labels.append(("…", f"{rest} more moves", "more"))
    return [*labels, ("goal", "", "goal")]


def _move_label(move: Move) -> _Label:
    detail = (
        f"{_changes(move.changes)} sees {_changes(move.revealed)}".strip() if move.revealed else _changes(move.changes)
    )
    return _cut(f"{move.actor}: {move.task}"), _cut(detail), "opposing" if move.opposing else "step"


def _changes(changes: Mapping[str, bool]) -> str:
    return " ".join(f"{'+' if value else '−'}{fact}" for fact, value in sorted(changes.items()))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _width_for(texts: Sequence[str]) -> int:
    return max(120, round(max(map(len, texts)) * _CHARACTER) + 28)


def _curve(x1: float, y1: float, x2: float, y2: float) -> str:
    bend = (x1 + x2 - 6) / 2
    return f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2 - 6} {y2}H{x2}"
