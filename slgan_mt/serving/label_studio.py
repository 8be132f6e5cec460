"""Label Studio's ML-backend protocol, as `label_studio/ml/api_connector.py` of version 1.23 speaks it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict
from xml.etree import ElementTree

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from slgan_mt.data.sentence import WORD
from slgan_mt.errors import InputError
from slgan_mt.serving.responses import Json
from slgan_mt.tagging.results import LabelledSpan, Result
from slgan_mt.tagging.tagger import Tagger

_EXAMPLE = (
    '<View><Labels name="ner" toName="text"><Label value="PER"/></Labels><Text name="text" value="$text"/></View>'
)


class Setup(BaseModel):
    label_config: str = Field(alias="schema", examples=[_EXAMPLE])


class Task(BaseModel):
    data: dict[str, Any] = Field(examples=[{"text": "小王明天去杭州。"}])


class Tasks(BaseModel):
    tasks: list[Task]
    label_config: str = Field(examples=[_EXAMPLE])


class Event(BaseModel):
    action: str


class Version(TypedDict):
    model_version: str


class Prediction(Version):
    result: list[dict[str, Any]]
    score: float


class Predictions(TypedDict):
    results: list[Prediction]


class Control(NamedTuple):
    """A `<Labels>` tag that one of the model's tasks fills."""

    name: str
    to_name: str
    field: str  # of a Label Studio task's data, which holds the text
    task: str
    labels: dict[str, str]  # the project's, by the model's


def routes(tagger: Tagger, version: str, tag: Callable[[Request, Sequence[str]], Awaitable[list[Result]]]) -> APIRouter:
    router = APIRouter(tags=["Label Studio"])
    labels = {task: tagger.spec.labels(task) for task in (*tagger.tasks.values(), *tagger.decoder.others)}

    @router.post("/setup")
    async def setup(body: Setup) -> Version:
        """Check that the model can fill the project's labelling interface."""
        controls_in(body.label_config, labels)
        return {"model_version": version}

    @router.post("/predict", response_model=Predictions)
    async def predict(body: Tasks, request: Request) -> Json:
        """A prediction for each task."""
        controls = controls_in(body.label_config, labels)
        texts = [[_text(task, control.field) for control in controls] for task in body.tasks]
        distinct = list(dict.fromkeys(text for own in texts for text in own))
        results = dict(zip(distinct, await tag(request, distinct), strict=True))
        predictions = []
        for own in texts:
            regions = [
                _region(control, span)
                for control, text in zip(controls, own, strict=True)
                for span in _spans(results[text], control.task, tagger)
                if (span["label"] or WORD) in control.labels
            ]
            # The least certain span, so that sorting by score brings up the tasks that most need a person.
            score = min((region["score"] for region in regions), default=1.0)
            predictions.append(Prediction(model_version=version, result=regions, score=score))
        return Json(Predictions(results=predictions))

    @router.post("/webhook")
    async def webhook(body: Event) -> None:
        """Label Studio reports every change to a project here. None of them changes the model."""
        if body.action == "START_TRAINING":
            raise InputError("This server does not train. Export the annotations, and run `slgan train` on them.")

    return router


def controls_in(config: str, labels: Mapping[str, Sequence[str]]) -> list[Control]:
    """Each is filled by the task that it is named after, or else by the one that shares most labels with it."""
    if "<!DOCTYPE" in config:  # whose entities could expand to any size
        raise InputError("The labelling interface has a DOCTYPE. Remove it.")
    try:
        root = ElementTree.fromstring(config)
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"The labelling interface is not XML: {error}") from None
    # With valueType="url" the data holds an address, and the server fetches nothing.
    values = {each.get("name"): each.get("value", "") for each in root.iter("Text") if each.get("valueType") != "url"}
    controls = []
    for control in root.iter("Labels"):
        name, to_name, offered = control.get("name", ""), control.get("toName", ""), _offered(control)
        shared = {task: {each: offered[each] for each in own if each in offered} for task, own in labels.items()}
        task = name if name in labels else max(shared, key=lambda task: len(shared[task]))
        if shared[task] and values.get(to_name, "").startswith("$"):
            controls.append(Control(name, to_name, values[to_name][1:], task, shared[task]))
    if not controls:
        known = "; ".join(f"{task}: {', '.join(own)}" for task, own in labels.items())
        raise InputError(
            'The labelling interface needs a <Text value="$FIELD"> that holds the text itself, and <Labels> for it '
            f"with some of the model's labels ({known})."
        )
    return controls


def _offered(control: ElementTree.Element) -> dict[str, str]:
    """Label Studio stores a label's alias if it has one. By custom, `predicted_values` names a model's labels."""
    offered: dict[str, str] = {}
    for label in control.iter("Label"):
        if stored := label.get("alias") or label.get("value"):
            names = [stored, label.get("value", ""), *label.get("predicted_values", "").split(",")]
            offered |= dict.fromkeys(map(str.strip, names), stored)
    return offered


def _text(task: Task, field: str) -> str:
    """A field may be nested, as in `$post.body`."""
    value: Any = task.data
    for key in [field] if field in task.data else field.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if not isinstance(value, str):
        raise InputError(f"A task has no text under data.{field}, where the labelling interface looks for it.")
    return value


def _spans(result: Result, task: str, tagger: Tagger) -> list[LabelledSpan]:
    if task in result.get("layers", {}):
        return result["layers"][task]
    if task == tagger.tasks.get("ner"):
        return result["entities"]
    is_pos = task == tagger.tasks.get("pos")
    return [
        LabelledSpan(
            text=word["text"], start=word["start"], end=word["end"], label=word["pos"] if is_pos else None,
            score=word["score"],
        )
        for word in result["words"]
    ]  # fmt: skip


def _region(control: Control, span: LabelledSpan) -> dict[str, Any]:
    label = control.labels[span["label"] or WORD]
    value = {"start": span["start"], "end": span["end"], "text": span["text"], "labels": [label]}
    names = {"from_name": control.name, "to_name": control.to_name}
    return names | {"type": "labels", "value": value, "score": span["score"]}
