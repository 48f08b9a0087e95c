import tensorflow as tf
from report import report

resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if "ps" not in resolver.cluster_spec().jobs:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    weights = strategy.reduce("SUM", strategy.run(tf.function(lambda: tf.random.uniform([4]))), axis=None)
    report(resolver.task_id, weights.numpy(), "cpu")
    # The job ends with worker 0, which must not get there before the others have printed.
    strategy.reduce("SUM", strategy.run(tf.function(lambda: tf.random.uniform([1]))), axis=None).numpy()
elif resolver.task_type == "chief":
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    with strategy.scope():
        weights = tf.Variable([0.0])
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    coordinator.schedule(tf.function(lambda: weights.assign_add([1.0])))
    coordinator.join()
    assert weights.numpy() == [1.0] and "job:ps" in weights.device, weights
    report(0, weights.numpy(), weights.device)
else:
    tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, protocol="grpc").join()
