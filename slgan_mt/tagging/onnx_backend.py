"""An exported model, through ONNX Runtime. It needs no torch."""

import os

from slgan_mt.encoding.batch import Batch
from slgan_mt.encoding.ragged import Floats, Ints, sizes_of
from slgan_mt.errors import InputError, require
from slgan_mt.storage.spec import ModelSpec, OnnxGraph, Weights
from slgan_mt.tagging.network import Network


class OnnxNetwork(Network):
    def __init__(self, spec: ModelSpec, weights: Weights, graph: OnnxGraph) -> None:
        super().__init__(spec, weights)
        self._is_student = spec.is_student
        require("onnxruntime", "An exported model")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or its official builds report to Microsoft
        import onnxruntime

        options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0  # as torch does; 0 is every core
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the CRFs need the cores next
        try:
            self._session = onnxruntime.InferenceSession(graph.file or graph.onnx, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no narrower base
            raise InputError(f"Cannot load the model's ONNX graph: {error}") from None

    def _forward(self, batch: Batch[Ints]) -> Floats:
        lengths = sizes_of(batch.windows.offsets)
        inputs = {"pieces": batch.pieces, "positions": batch.positions}
        inputs |= (
            {"remaining": lengths.repeat(lengths) - 1 - batch.positions} if self._is_student else {"lengths": lengths}
        )
        return self._session.run(None, inputs)[0]
