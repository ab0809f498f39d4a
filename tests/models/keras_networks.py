"""Write networks with real Keras, each beside what Keras says of its layers.

Usage: python keras_networks.py keras|tf_keras FOLDER zoo|APPLICATION...
"""

import importlib
import json
import sys

import numpy as np
import tensorflow as tf

keras = importlib.import_module(sys.argv[1])
L = keras.layers
IS_3 = sys.argv[1] == "keras"


def fan(shape, *layers, dtype="float32"):
    x = keras.Input(shape, dtype=dtype)
    return keras.Model(x, tf.nest.flatten([layer(x) for layer in layers]))


def images():
    first = {"data_format": "channels_first"}
    return fan(
        (13, 10, 4),
        L.Conv2D(6, (3, 2), strides=(2, 3)),
        L.Conv2D(6, 3, dilation_rate=2, groups=2),
        L.Conv2D(2, 2, strides=2, padding="same", **first),
        L.DepthwiseConv2D(3, depth_multiplier=2),
        L.SeparableConv2D(3, 3, strides=2, padding="same"),
        L.Conv2DTranspose(3, 3, strides=2),
        L.Conv2DTranspose(3, 2, strides=3),
        L.Conv2DTranspose(3, 3, strides=2, padding="same"),
        L.Conv2DTranspose(3, 3, dilation_rate=2),
        L.MaxPooling2D(3),
        L.AveragePooling2D(3, 2, "same"),
        L.GlobalMaxPooling2D(keepdims=True),
        L.GlobalAveragePooling2D(**first),
        L.ZeroPadding2D(((1, 2), (0, 3))),
        L.Cropping2D((1, 2)),
        L.UpSampling2D((2, 3)),
        L.Resizing(5, 6),
        L.CenterCrop(4, 3),
        L.RandomFlip(),
        L.Rescaling(2.0),
        L.GroupNormalization(2),
        L.PReLU(shared_axes=[1, 2]),
        L.Permute((3, 1, 2)),
        L.Reshape((-1, 5)),
        L.Flatten(),
        L.TimeDistributed(L.Conv1D(2, 3)),
        L.ConvLSTM1D(2, 3, return_sequences=True),
    )


def volumes():
    layers = L.Conv3D(2, 2), L.MaxPooling3D(), L.UpSampling3D(), L.ZeroPadding3D(), L.Flatten()
    return fan((None, 6, 5, 2), *layers, L.ConvLSTM2D(3, 2, padding="same"), L.Reshape((-1, 2)))


def sequences():
    return fan(
        (9, 4),
        L.Conv1D(3, 3, padding="causal", dilation_rate=2),
        L.Conv1DTranspose(3, 3, strides=2),
        L.Cropping1D((1, 2)),
        L.ZeroPadding1D(2),
        L.UpSampling1D(3),
        L.LSTM(3, return_state=True),
        L.GRU(3, return_sequences=True),
        L.RNN([L.LSTMCell(3), L.GRUCell(5)]),
        L.Bidirectional(L.LSTM(2, return_sequences=True, return_state=True)),
        L.Bidirectional(L.SimpleRNN(2), merge_mode="sum"),
        L.Bidirectional(L.GRU(2), backward_layer=L.GRU(3, go_backwards=True)),
        L.TimeDistributed(L.Dense(7)),
        L.TimeDistributed(keras.Sequential([L.Dense(3), L.Dense(2)])),
        L.EinsumDense("abc,cde->abde", (9, 2, 3), bias_axes="de"),
        L.Masking(),
        L.LayerNormalization(),
    )


def translator():
    source, target = keras.Input((7,), name="source"), keras.Input((5,), name="target")
    words = L.Embedding(11, 4, name="words")
    memory, *state = L.LSTM(6, return_sequences=True, return_state=True)(words(source))
    y = L.LSTM(6, return_sequences=True)(words(target), initial_state=state)
    z, scores = L.MultiHeadAttention(2, 3, output_shape=8)(y, memory, return_attention_scores=True)
    z = L.Concatenate()([z, L.Attention()([y, memory]), L.AdditiveAttention()([y, memory])])
    dots = L.Dot(2)([y, memory])
    gate = L.Multiply()([y, L.RepeatVector(5)(state[0])])
    return keras.Model([source, target], [z, scores, dots, gate, L.Dot(1)(state)])


def operations():
    x = keras.Input((6, 4))
    ops = keras.ops if IS_3 else tf
    y = L.Add()([L.Dense(4)(x + 3.0) * 0.5, 1.0 - x])
    mean, join = (ops.mean, ops.concatenate) if IS_3 else (tf.reduce_mean, tf.concat)
    ends = y[:, 0], y[..., 1:3], mean(y, axis=1), join([x, y], axis=-1), ops.expand_dims(y, 1)
    others = ops.transpose(y, (0, 2, 1)), ops.reshape(y, (-1, 24)), ops.exp(y)
    return keras.Model(x, [*ends, *others])


def nested():
    shared, inner = L.Dense(3, name="shared"), keras.Input((None, 3))
    deep = keras.Sequential([L.Conv1D(3, 2), L.BatchNormalization(), shared], name="deep")
    hidden = deep(inner)
    pair = keras.Model(inner, [hidden, L.GlobalMaxPooling1D()(hidden)], name="pair")
    a, b = keras.Input((8, 3), name="a"), keras.Input((5, 3), name="b")
    (long, _), (_, pooled) = pair(a), pair(b)
    return keras.Model([a, b], [L.Flatten()(long), shared(pooled)])


def describe(model):
    graph = getattr(model, "_functional", None) or model
    own = {id(node) for nodes in graph._nodes_by_depth.values() for node in nodes}
    is_functional = IS_3 and not isinstance(model, keras.Sequential)
    layers = model.operations if is_functional else model.layers
    names, described = {layer.name for layer in layers}, []
    for layer in layers:
        nodes = [node for node in layer._inbound_nodes if id(node) in own]
        taken = [t for node in nodes for t in (node.input_tensors if IS_3 else node.keras_inputs)]
        sources = dict.fromkeys(tensor._keras_history[0].name for tensor in taken)
        shapes = {tuple(tf.nest.flatten(node.outputs)[0].shape) for node in nodes}
        weights = layer.get_weights() if hasattr(layer, "get_weights") else []
        entry = {
            "name": layer.name,
            "type": type(layer).__name__,
            "inputs": [name for name in sources if name in names],
            "output_shape": shapes.pop() if len(shapes) == 1 else None,
            "parameters": sum(np.size(weight) for weight in weights),
            "abs_sum": float(sum(np.abs(weight).sum(dtype="f8") for weight in weights)),
        }
        described.append(entry | ({"layers": describe(layer)} if hasattr(layer, "layers") else {}))
    return described


def write(name, model):
    file = f"{sys.argv[2]}/{name}{'.keras' if IS_3 else '.h5'}"
    model.save(file)
    with open(file + ".json", "w") as out:
        json.dump({"parameters": int(model.count_params()), "layers": describe(model)}, out)


for name in sys.argv[3:]:
    if name == "zoo":
        for build in (images, volumes, sequences, translator, operations, nested):
            write(build.__name__, build())
    else:
        write(name, getattr(keras.applications, name)(weights=None))
