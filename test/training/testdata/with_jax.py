import jax
import numpy
from jax.experimental import multihost_utils
from report import report

jax.distributed.initialize()
weights = multihost_utils.process_allgather(numpy.random.rand(4)).mean(axis=0)
report(jax.process_index(), weights, jax.default_backend())
jax.distributed.shutdown()
