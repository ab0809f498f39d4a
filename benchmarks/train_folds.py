"""Train three folds of each of several small designs, from different starts. Needs Keras 3.

python benchmarks/train_folds.py DIGITS OUT, where DIGITS holds train.h5 and eval.h5 (x and y).
"""

import sys
from pathlib import Path

import h5py
import keras
from keras import layers

FOLDS = 3


def concatenating(x: keras.KerasTensor) -> keras.KerasTensor:
    """Two densely connected blocks, a depthwise convolution and squeeze-and-excite."""
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(x)
    for _ in range(2):
        new = layers.Conv2D(16, 3, padding="same", use_bias=False)(x)
        new = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(new))
        x = layers.Concatenate()([x, new])
    x = layers.DepthwiseConv2D(3, strides=2, padding="same", activation="relu")(x)
    gate = layers.Dense(12, activation="relu")(layers.GlobalAveragePooling2D()(x))
    gate = layers.Reshape((1, 1, 48))(layers.Dense(48, activation="sigmoid")(gate))
    return layers.Flatten()(layers.Multiply()([x, gate]))


def recurrent(x: keras.KerasTensor) -> keras.KerasTensor:
    x = layers.Bidirectional(layers.GRU(24, return_sequences=True))(layers.Reshape((8, 8))(x))
    return layers.LSTM(32)(x)


def attention(x: keras.KerasTensor) -> keras.KerasTensor:
    x = layers.Conv1D(32, 3, padding="same")(layers.Reshape((8, 8))(x))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, activation="gelu")(x)))
    return layers.GlobalAveragePooling1D()(x)


def main(digits: Path, out: Path) -> None:
    with h5py.File(digits / "train.h5") as file:
        x, y = file["x"][()], file["y"][()]
    for design in (concatenating, recurrent, attention):
        for fold in range(FOLDS):
            keras.utils.set_random_seed(fold)
            given = keras.Input(x.shape[1:])
            model = keras.Model(given, layers.Dense(10, activation="softmax")(design(given)))
            model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy")
            model.fit(x, y, batch_size=64, epochs=15, verbose=0)
            model.save(out / f"{design.__name__}{fold}.keras")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
