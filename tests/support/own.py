"""Take a user's model through the real preparation, runtime and check, in this process."""

from pathlib import Path

from onnx import TensorProto, helper

from accelbench import config, preparation
from accelbench.backends import interpreters, registry
from accelbench.config import Config, ModelSection
from accelbench.measure import backend_tasks, scratch, verdict
from accelbench.measure.loaded import work_for

from .evidence import model_requests
from .models import save, tensor


def ints(name, shape):
    return tensor(name, shape, TensorProto.INT64)


def build(folder, nodes, inputs, initializers=(), outputs=None, **options):
    """The output is the last node's, of whatever type and shape that has."""
    outputs = outputs or [helper.make_empty_tensor_value_info(nodes[-1].output[0])]
    return save(Path(folder) / "m.onnx", nodes, inputs, outputs, initializers, **options)


def branch(nodes, inputs=(), initializers=(), outputs=None):
    outputs = outputs or [tensor(nodes[-1].output[0], None)]
    return helper.make_graph(nodes, "inner", inputs, outputs, initializers)


def ignore(*_):
    pass


class Trial:
    """`inputs` is the config's table of that name, and `real` a file for --inputs."""

    def __init__(self, path, inputs=None, batch=3, real=None):
        section = config.validate({"threads": 1, "inputs": inputs or {}}, ModelSection)
        (asked,) = model_requests([str(path)], Config(), None, section, real)
        runtime = backend_tasks.identify(interpreters.settled(asked.backend, {}))
        self.prepared = preparation.prepare(asked, runtime, path.parent / "scratch", ignore)
        self.model = self.prepared.model
        self.said = {entry.name: entry.values for entry in self.model.inputs}
        files = scratch.Scratch(self.prepared.scratch, self.model, batch)
        self.feeds, self.outputs = list(files.feeds()), []
        session = registry.open_backend(runtime.backend).load(
            work_for(self.prepared, batch, ignore)
        )
        for call, feed in enumerate(self.feeds):
            session.bind(feed)()
            self.outputs.append(session.outputs())
            scratch.save(files.output_path(call), self.outputs[-1])
        self.checked = verdict.check_outputs(self.prepared, batch, 1, self.prepared.precision)

    def seen(self, name):
        return {value for feed in self.feeds for value in feed[name].ravel().tolist()}


def checked(path, inputs=None, **options):
    trial = Trial(path, inputs, **options)
    assert trial.checked.deviation and trial.checked.deviation.passed, trial.checked
    return trial
