"""These fail when a private part of Ray changes. test_search.py starts a real Ray through the same parts."""

import inspect
from types import SimpleNamespace

import ray
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from slgan_mt.search.ray_internals import LoopbackTrainer, asha_stops_last


def test_ray_still_takes_a_folder_of_its_own():
    assert '"_temp_dir"' in inspect.getsource(ray.init)


def test_asha_can_be_replayed_without_a_controller():
    assert [asha_stops_last([[0.5], [0.6], [last]], 1, 3) for last in (0.1, 0.9)] == [True, False]


def test_the_cleaner_is_among_the_default_callbacks_and_is_left_out(monkeypatch):
    assert "GroupCleaner" in inspect.getsource(DataParallelTrainer._create_default_callbacks)
    callbacks = [type("PlacementGroupCleanerCallback", (), {})(), SimpleNamespace()]
    monkeypatch.setattr(DataParallelTrainer, "_create_default_callbacks", lambda _: callbacks)
    assert object.__new__(LoopbackTrainer)._create_default_callbacks() == callbacks[1:]
