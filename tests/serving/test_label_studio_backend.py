"""The requests are those that `MLApi` of Label Studio 1.23 sends."""

import pytest

from servers import serving
from taggers import random_tagger

TEXT, OTHER = "😀𠀀小王明天去杭州。\n下雨了。", "他们在西湖边散步。"
INTERFACE = """<View>
  <Labels name="label" toName="body">
    <Label value="Person" predicted_values="NAME, PER"/><Label value="LOC" alias="place"/><Label value="DATE"/>
  </Labels>
  <Labels name="verbs" toName="body"><Label value="VERB"/></Labels>
  <Labels name="second" toName="title"><Label value="PER"/><Label value="LOC"/></Labels>
  <Labels name="words" toName="title"><Label value="WORD"/></Labels>
  <Labels name="mood" toName="body"><Label value="HAPPY"/></Labels>
  <Text name="body" value="$text"/><Text name="title" value="$post.title"/>
</View>"""


@pytest.fixture(scope="module")
def tagger():
    return random_tagger({"ws": "ws", "pos": "pos", "ner": "ner", "second": "ner"})


@pytest.fixture(scope="module")
def client(tagger):
    with serving(tagger) as client:
        yield client


def setup(client, interface=INTERFACE):
    body = {"project": "1.1700000000", "schema": interface, "hostname": "http://localhost:8080"}
    return client("/setup", body | {"access_token": "key", "extra_params": None})


def predict(client, *data):
    tasks = [{"id": 1, "data": each, "annotations": [], "predictions": [], "project": 1} for each in data]
    params = {"login": None, "password": None, "context": None}
    return client("/predict", {"tasks": tasks, "project": "1.1700000000", "label_config": INTERFACE, "params": params})


def test_each_labels_tag_is_filled_by_its_task_in_the_projects_own_labels(client, tagger):
    reply = predict(client, {"text": TEXT, "post": {"title": OTHER}}, {"text": "", "post.title": ""})
    (prediction, empty), (body, title) = reply.body["results"], tagger([TEXT, OTHER])
    renamed = {"PER": "Person", "LOC": "place"}
    expected = {
        ("label", "body"): [(each, renamed[each["label"]]) for each in body["entities"]],
        ("verbs", "body"): [(each, "VERB") for each in body["words"] if each["pos"] == "VERB"],
        ("second", "title"): [(each, each["label"]) for each in title["layers"]["second"]],
        ("words", "title"): [(each, "WORD") for each in title["words"]],
    }
    assert all(expected.values())
    assert prediction["result"] == [
        {"from_name": name, "to_name": to_name, "type": "labels", "score": pytest.approx(span["score"], abs=1e-4),
         "value": {"start": span["start"], "end": span["end"], "text": span["text"], "labels": [label]}}
        for (name, to_name), spans in expected.items() for span, label in spans
    ]  # fmt: skip
    assert prediction["score"] == min(region["score"] for region in prediction["result"])
    assert empty == {"result": [], "score": 1, "model_version": setup(client).body["model_version"]}


def test_the_version_follows_the_weights(client):
    with serving(random_tagger({"ws": "ws", "pos": "pos", "ner": "ner", "second": "ner"}, inner=8)) as other:
        assert setup(other).body != setup(client).body == setup(client).body


@pytest.mark.parametrize(
    ("interface", "cause"),
    [
        ("<View>", "not XML"),
        ("<View>\ud83d</View>", "not XML"),
        ('<!DOCTYPE View [<!ENTITY a "b">]><View/>', "DOCTYPE"),
        ("<View/>", "ner: LOC, PER"),
        (INTERFACE.replace("<Text ", '<Text valueType="url" '), "the text itself"),
    ],
    ids=["unclosed", "surrogate", "doctype", "no labels", "url"],
)
def test_an_interface_that_cannot_be_filled_is_refused(client, interface, cause):
    reply = setup(client, interface)
    assert reply.status == 422 and cause in reply.body["detail"]


def test_a_task_without_its_text_is_refused(client):
    reply = predict(client, {"text": TEXT, "post": 3})
    assert reply.status == 422 and "data.post.title" in reply.body["detail"]


def test_events_are_accepted_but_training_is_not_pretended(client):
    assert client("/webhook", {"action": "ANNOTATION_CREATED", "annotation": {}}).status == 200
    assert client("/webhook", {"action": "START_TRAINING", "project": {}}).status == 422
