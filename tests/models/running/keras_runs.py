"""Write networks with real Keras, each beside random rows and what Keras gives for them.

Usage: python keras_runs.py keras|tf_keras FOLDER [NAME...]
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

keras = importlib.import_module(sys.argv[1])
L = keras.layers
IS_3 = sys.argv[1] == "keras"
FIRST = {"data_format": "channels_first"}
random = np.random.default_rng(0)


def fan(shape, *layers):
    x = keras.Input(shape)
    return keras.Model(x, tf.nest.flatten([layer(x) for layer in layers]))


def images():
    return fan(
        (13, 10, 4),
        L.Conv2D(6, (3, 2), strides=(2, 3), activation="relu"),
        L.Conv2D(2, (4, 2), strides=(3, 2), padding="same", use_bias=False),
        L.Conv2D(6, 3, dilation_rate=2, groups=2, padding="same"),
        L.Conv2D(3, 1, strides=2, activation="softmax"),
        L.DepthwiseConv2D(3, depth_multiplier=2),
        L.DepthwiseConv2D(4, strides=2, padding="same"),
        L.DepthwiseConv2D(2, dilation_rate=2),
        L.SeparableConv2D(3, 3, strides=2, padding="same", depth_multiplier=2),
        L.Conv2DTranspose(3, 3, strides=2),
        L.Conv2DTranspose(3, 2, strides=3),
        L.Conv2DTranspose(3, (3, 4), strides=2, padding="same"),
        L.Conv2DTranspose(3, 2, strides=3, padding="same"),
        L.Conv2DTranspose(3, 3, dilation_rate=2),
        L.Conv2DTranspose(3, 3, strides=2, output_padding=1),
        L.Conv2DTranspose(3, 3, strides=2, padding="same", output_padding=(0, 1)),
        L.MaxPooling2D(3),
        L.MaxPooling2D((2, 3), 2, "same"),
        L.AveragePooling2D(3, 2, "same"),
        L.AveragePooling2D(2),
        L.GlobalMaxPooling2D(keepdims=True),
        L.GlobalAveragePooling2D(),
        L.ZeroPadding2D(((1, 2), (0, 3))),
        L.Cropping2D(((1, 0), (2, 3))),
        L.UpSampling2D((2, 3)),
        L.UpSampling2D((2, 3), interpolation="bilinear"),
        L.Resizing(5, 16),
        L.Resizing(7, 23, interpolation="nearest"),
        L.CenterCrop(4, 3),
        L.RandomFlip(),
        L.RandomRotation(0.2),
        L.RandomZoom(0.2),
        L.RandomContrast(0.2),
        L.RandomBrightness(0.2),
        L.RandomTranslation(0.2, 0.2),
        L.SpatialDropout2D(0.5),
        L.Rescaling(2.0, -1),
        L.Rescaling([1, 2, 3, 4]),
        L.Normalization(),
        L.Normalization(axis=None, mean=1, variance=4),
        L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1], invert=True),
        L.BatchNormalization(),
        L.BatchNormalization(scale=False, epsilon=0.1),
        L.BatchNormalization(axis=2, center=False),
        L.LayerNormalization(axis=[1, 3], center=False),
        L.GroupNormalization(2),
        L.GroupNormalization(-1, scale=False),
        L.UnitNormalization(axis=[1, 2]),
        L.PReLU(shared_axes=[1, 2]),
        L.Permute((3, 1, 2)),
        L.Reshape((-1, 5)),
        L.Flatten(),
        L.TimeDistributed(L.Conv1D(2, 3)),
        L.ConvLSTM1D(2, 3, strides=2, return_sequences=True),
        lambda x: L.MultiHeadAttention(2, 3)(x, x, return_attention_scores=True),
        lambda x: L.MultiHeadAttention(2, 3, attention_axes=2)(x, x),
    )


def channels_first():
    # TensorFlow's own kernels for the CPU take few of these, so the rest need Keras 3.
    slid = (
        L.Conv2D(2, (2, 3), strides=2, padding="same", **FIRST),
        L.DepthwiseConv2D(3, **FIRST),
        L.SeparableConv2D(2, 3, **FIRST),
        L.Conv2DTranspose(2, 3, strides=2, **FIRST),
        L.MaxPooling2D(**FIRST),
        L.AveragePooling2D(3, 2, "same", **FIRST),
    )
    return fan(
        (4, 7, 6),
        *(slid if IS_3 else ()),
        L.GlobalAveragePooling2D(keepdims=True, **FIRST),
        L.GlobalMaxPooling2D(**FIRST),
        L.ZeroPadding2D((1, 2), **FIRST),
        L.Cropping2D((1, 2), **FIRST),
        L.UpSampling2D(**FIRST),
        L.GroupNormalization(2, axis=1),
        L.Flatten(**FIRST),
    )


def volumes():
    return fan(
        (5, 6, 5, 2),
        L.Conv3D(2, 2, strides=(1, 2, 2), padding="same"),
        L.Conv3DTranspose(2, 2, strides=2),
        L.MaxPooling3D(),
        L.AveragePooling3D(2, padding="same"),
        L.GlobalAveragePooling3D(),
        L.UpSampling3D(),
        L.ZeroPadding3D(),
        L.Cropping3D(),
        L.ConvLSTM2D(3, 2, padding="same", return_state=True),
    )


def activations():
    names = "elu selu gelu sigmoid hard_sigmoid tanh softplus softsign swish mish exponential"
    if IS_3:
        names += " relu6 leaky_relu celu log_sigmoid hard_tanh tanh_shrink squareplus hard_silu"
        names += " log_softmax"
    x = keras.Input((5, 4))
    layers = (
        *map(L.Activation, names.split()),
        L.ReLU(6),
        L.ReLU(2, 0.1, 0.5),
        L.ReLU(threshold=1),
        L.LeakyReLU(0.15),
        L.ELU(0.5),
        L.Softmax(1),
        L.Softmax([1, 2]),
        L.RMSNormalization() if IS_3 else L.ThresholdedReLU(0.7),
        L.Dense(3, activation=L.LeakyReLU(0.1)),
        L.Identity(),
        L.GaussianNoise(1.0),
        L.ActivityRegularization(0.1),
    )
    y = L.Rescaling(3.0)(x)
    return keras.Model(x, [layer(y) for layer in layers])


def recurrent_layers():
    whole = {"return_sequences": True}
    return (
        L.LSTM(3, return_state=True),
        L.LSTM(3, go_backwards=True, use_bias=False, dropout=0.3, **whole),
        L.LSTM(3, activation="relu", recurrent_activation="hard_sigmoid"),
        L.GRU(3, **whole),
        L.GRU(3, reset_after=False),
        L.SimpleRNN(3, zero_output_for_mask=True, **whole),
        L.RNN(L.GRUCell(2), go_backwards=True, **whole),
        L.RNN([L.LSTMCell(3), L.GRUCell(5), L.LSTMCell(3)], return_state=True),
        L.Bidirectional(L.LSTM(2, return_state=not IS_3, **whole)),
        L.Bidirectional(L.SimpleRNN(2), merge_mode="sum"),
        L.Bidirectional(L.GRU(2, **whole), merge_mode=None),
        L.Bidirectional(L.GRU(2, **whole), merge_mode="mul"),
        L.Bidirectional(L.GRU(2), backward_layer=L.LSTM(2, go_backwards=True), merge_mode="ave"),
        L.TimeDistributed(L.Dense(7)),
        L.GlobalAveragePooling1D(),
    )


def sequences():
    inner = [keras.Input((4,)), L.Dense(3), L.BatchNormalization(), L.Dense(3, "tanh")]
    return fan(
        (9, 4),
        L.Conv1D(3, 3, padding="causal", dilation_rate=2),
        L.Conv1DTranspose(3, 3, strides=2),
        L.DepthwiseConv1D(3, padding="same"),
        L.SeparableConv1D(2, 3),
        L.MaxPooling1D(3, 2, "same"),
        L.AveragePooling1D(2),
        L.Cropping1D((1, 2)),
        L.ZeroPadding1D(2),
        L.UpSampling1D(3),
        *recurrent_layers(),
        L.TimeDistributed(keras.Sequential(inner)),
        L.EinsumDense("abc,cde->abde", (9, 2, 3), bias_axes="d", activation="relu"),
        L.EinsumDense("...c,cd->...d", 3),
        L.LayerNormalization(),
    )


def masks():
    a, b = keras.Input((7,), dtype="int32"), keras.Input((7,), dtype="int32")
    words = L.Embedding(11, 4, mask_zero=True)
    x, y = L.Dropout(0.1)(L.Dense(4)(words(a))), words(b)
    merges = L.Add(), L.Multiply(), L.Maximum(), L.Average(), L.Concatenate(), L.Concatenate(1)
    between = (
        L.LSTM(4, return_sequences=True),
        L.Bidirectional(L.GRU(2, return_sequences=True)),
        L.TimeDistributed(L.Dense(2)),
        L.LayerNormalization(),
        L.Conv1D(2, 1),
        L.Rescaling(2.0),
        keras.Sequential([L.Dense(3), L.ReLU()]),
    )
    own, block = words(a), words(b)
    attended = (
        L.MultiHeadAttention(2, 3)(words(a), words(b)),
        L.MultiHeadAttention(2, 3, dropout=0.1)(own, own, use_causal_mask=True),
        L.Add()([block, L.MultiHeadAttention(2, 3)(block, block)]),
        L.Attention(use_scale=True)([x, y]),
        L.AdditiveAttention()([x, y], use_causal_mask=True),
    )
    inner = (*(merge([x, y]) for merge in merges), *(layer(x) for layer in between), *attended)
    unmasked = L.Embedding(11, 4)(b)
    inner += (L.Add()([x, unmasked]), L.Multiply()([unmasked, x]), L.Masking()(L.ReLU()(unmasked)))
    ends = [layer(x) for layer in recurrent_layers()], [L.GRU(2)(z) for z in inner], attended
    return keras.Model([a, b], tf.nest.flatten([ends, keras.Sequential([L.GRU(2)])(x)]))


def stacked():
    layers = L.Embedding(11, 4, mask_zero=True), L.LSTM(3, return_sequences=True), L.GRU(2)
    return keras.Sequential([keras.Input((7,), dtype="int32"), *layers])


def translator():
    source, target = keras.Input((7,), dtype="int32"), keras.Input((5,), dtype="int32")
    words = L.Embedding(11, 4)
    memory, *state = L.LSTM(6, return_sequences=True, return_state=True)(words(source))
    y = L.LSTM(6, return_sequences=True)(words(target), initial_state=state)
    seen = L.ReLU()(L.Dot(2)([y, memory]))
    ends = [
        L.MultiHeadAttention(2, 3, 4, output_shape=8)(y, memory, return_attention_scores=True),
        L.MultiHeadAttention(2, 3, use_bias=False)(y, memory, L.Dense(2)(memory)),
        L.MultiHeadAttention(2, 3)(y, memory, attention_mask=seen > 0),
        L.MultiHeadAttention(2, 3)(query=y, value=y, use_causal_mask=True),
        L.GroupQueryAttention(3, 4, 2)(y, memory) if IS_3 else y,
        L.Attention()([y, memory, L.Dense(6)(memory)], return_attention_scores=True),
        L.AdditiveAttention(use_scale=False)([y, memory]),
        L.Bidirectional(L.GRU(6))(y, initial_state=state),
        L.Dot((1, 2), normalize=True)([state[0], memory]),
        L.Dot(1)(state),
        L.Multiply()([y, state[0]]),
        L.Subtract()([y, L.RepeatVector(5)(state[0])]),
        L.Minimum()([*state, state[0]]),
    ]
    return keras.Model([source, target], tf.nest.flatten(ends))


def operations():
    x = keras.Input((6, 4))
    ops, nn = (keras.ops, keras.ops) if IS_3 else (tf, tf.nn)
    y = L.Add()([L.Dense(4)(x + 3.0) * 0.5, 1.0 - x])
    ends = [
        *(
            y[:, 0],
            y[..., 1:3],
            y[:, ::-1, None],
            -y / 2,
            abs(y) ** 0.5,
            y * np.float32([1, 2, 3, 4]),
        ),
        *(ops.expand_dims(y, 1), ops.squeeze(y[:, :1], 1), ops.stack([x, y], axis=1)),
        *(ops.transpose(y, (0, 2, 1)), ops.reshape(y, (-1, 24)), ops.exp(y), ops.maximum(x, y)),
        *(ops.cast(y > 0, "float32"), ops.where(y > 0, x, y), ops.split(y, 2, axis=-1)),
        *(ops.split(y, [1, 5], axis=1), ops.pad(y, [[0, 0], [1, 2], [0, 0]], mode="reflect")),
        *(nn.relu(y), nn.gelu(y), nn.leaky_relu(y, 0.1), nn.softmax(y, axis=1), nn.silu(y)),
        ops.matmul(y, ops.transpose(x, (0, 2, 1))),
    ]
    if IS_3:
        ends += [ops.mean(y, 1), ops.max(y, (1, 2), True), ops.std(y, -1), ops.clip(y, 0, 1)]
        ends += [ops.concatenate([x, y], -1), ops.normalize(y), keras.activations.relu(y)]
    else:
        ends += [tf.reduce_mean(y, 1), tf.reduce_max(y, (1, 2), True), tf.clip_by_value(y, 0, 1)]
        ends += [tf.concat([x, y], -1), tf.math.l2_normalize(y, -1)]
        ends += [tf.reshape(y, [tf.shape(y)[0], -1]), tf.matmul(x, y, transpose_b=True)]
    return keras.Model(x, tf.nest.flatten(ends))


def nested():
    shared, inner = L.Dense(3, name="shared"), keras.Input((None, 3))
    deep = keras.Sequential([L.Conv1D(3, 2), L.BatchNormalization(), shared], name="deep")
    hidden = deep(inner)
    pair = keras.Model(inner, [hidden, L.GlobalMaxPooling1D()(hidden)], name="pair")
    a, b = keras.Input((8, 3), name="a"), keras.Input((5, 3), name="b")
    (long, _), (_, pooled) = pair(a), pair(b, training=False)
    return keras.Model([a, b], [L.Flatten()(long), shared(pooled)])


def rows_for(tensor):
    shape = (4, *tensor.shape[1:])
    if "int" not in str(tensor.dtype):
        return random.normal(size=shape).astype("f4")
    words = random.integers(1, 11, shape, "i4")
    words[0, -3:] = words[1, :2] = words[2, random.integers(1, 4)] = 0
    return words


def write(name):
    model = globals()[name]()
    for weight in model.weights:
        if "float" in str(weight.dtype):
            noise = random.normal(0, 0.3, weight.shape)
            weight.assign(0.5 + abs(noise) if "variance" in weight.name else weight + noise)
    for layer in model.layers:
        if isinstance(layer, L.Normalization):
            layer.finalize_state()
    rows = [rows_for(tensor) for tensor in model.inputs]
    save(name, model, rows, model)


def write_application(name):
    """With the statistics of these very rows, so that the signal reaches the last layer."""
    model = getattr(keras.applications, name)(weights=None, input_shape=(224, 224, 3))
    rows = random.uniform(0, 255, (4, 7, 7, 3)).repeat(32, 1).repeat(32, 2).astype("f4")
    for layer in model.layers:
        if isinstance(layer, L.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(random.uniform(0.3, 0.8, layer.gamma.shape))
            layer.beta.assign(random.normal(0.2, 0.3, layer.beta.shape))
    model(rows, training=True)
    inner = [*model.layers[1:-1:6], *model.layers[-2:]]
    save(name, model, [rows[:2]], keras.Model(model.inputs, [x.output for x in inner]))
    Path(sys.argv[2], f"{name}.txt").write_text("\n".join(layer.name for layer in inner))


def save(name, model, rows, probe):
    stem = f"{sys.argv[2]}/{name}"
    given = [tf.constant(x) for x in rows]
    outputs = tf.nest.flatten(probe(given if given[1:] else given[0], training=False))
    model.save(stem + (".keras" if IS_3 else ".h5"))
    if IS_3 and name in ("stacked", "nested", "translator", "activations"):
        model.save(stem + ".h5")
    named = {f"x{at}": x for at, x in enumerate(rows)}
    np.savez(stem, **named, **{f"y{at}": np.asarray(y) for at, y in enumerate(outputs)})


for name in sys.argv[3:]:
    (write if name.islower() else write_application)(name)
