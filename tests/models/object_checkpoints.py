"""Writes the checkpoints of object_checkpoints.zip: `python object_checkpoints.py FOLDER`."""

import sys

import keras
import numpy as np
import tensorflow as tf
import tf_keras


def trained(library, optimizer):
    layers = library.layers
    model = library.Sequential(
        [library.Input((3,)), layers.Dense(4), layers.BatchNormalization(), layers.Dense(2)]
    )
    model.compile(optimizer, "mse")
    model.train_on_batch(np.random.rand(8, 3), np.random.rand(8, 2))
    return model


def save(name, weights, shadows=(), **objects):
    """Beside each checkpoint lies all that must outlive its optimizer."""
    tf.train.Checkpoint(**objects).write(f"{sys.argv[1]}/{name}")
    np.savez(f"{sys.argv[1]}/{name}.npz", *(x.numpy() for x in (*weights, *shadows)))


for library in (keras, tf_keras):
    name, optimizers = library.__name__, library.optimizers
    model = trained(library, optimizers.Adam())
    save(f"{name}_inside", model.weights, model=model)
    save(f"{name}_beside", model.weights, net=model, opt=model.optimizer)
    save(f"{name}_misnamed", model.weights, route_optimizer=model)
    model = trained(library, optimizers.Adam(use_ema=True))
    shadows = [x for x in model.optimizer._model_variables_moving_average if x is not None]
    save(f"{name}_ema", model.weights, shadows, model=model, optimizer=model.optimizer)
model = trained(keras, keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam()))
save("keras_scaled", model.weights, model=model, optimizer=model.optimizer)
model = trained(tf_keras, tf_keras.optimizers.legacy.Adam())
save("tf_keras_slots", model.weights, net=model, opt=model.optimizer)
