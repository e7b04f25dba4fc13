"""A backend's session in the test's own process."""

from accelbench.backend_findings import Artifact
from accelbench.backends import registry
from accelbench.backends.base import Work


def load(model, backend="onnxruntime", threads=1, feed=None, **options):
    artifact = Artifact(path=str(model), files=[str(model)], sha256="", size_bytes=0)
    work = Work(
        model=artifact, precision="fp32", feed=lambda: feed, scratch=model.parent, tell=print
    )
    return registry.open_backend(registry.choose(backend, options, threads)).load(work)
