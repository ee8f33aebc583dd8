"""Keras model builders. Each returns a compiled model whose inputs are named after columns."""

from collections.abc import Mapping

import keras
import pyarrow.compute as pc

from shardline import Dataset


def bag_of_tokens(
    data: Mapping[str, Dataset], vocab_size: int | None = None, width: int = 64
) -> keras.Model:
    """Classifies a row by the mean of its tokens' embeddings. The id 0 is padding.

    `vocab_size` defaults to the ids in the data. Give the tokenizer's own to serve any text.
    """
    tokens = keras.Input((None,), dtype="int64", name="input_ids")
    vectors = keras.layers.Embedding(vocab_size or _count(data, "input_ids"), width)(tokens)
    present = keras.ops.expand_dims(
        keras.ops.cast(keras.ops.not_equal(tokens, 0), vectors.dtype), -1
    )
    mean = keras.ops.sum(vectors * present, 1) / keras.ops.maximum(keras.ops.sum(present, 1), 1)
    return _classifier(tokens, mean, _count(data, "label"), learning_rate=0.01)


def small_convnet(data: Mapping[str, Dataset], width: int = 16) -> keras.Model:
    """Classifies the tensors in the column `image`, of height × width × channels."""
    layers = keras.layers
    image = x = keras.Input(data["train"].schema.field("image").type.shape, name="image")
    for filters in (width, 2 * width):
        x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, activation="relu")(x))
    x = layers.Dense(8 * width, activation="relu")(layers.Flatten()(x))
    return _classifier(image, x, _count(data, "label"), learning_rate=0.002)


def sound_convnet(data: Mapping[str, Dataset], width: int = 64) -> keras.Model:
    """Classifies the tensors in the column `spectrogram`, of frames × bands."""
    layers = keras.layers
    shape = data["train"].schema.field("spectrogram").type.shape
    spectrogram = keras.Input(shape, name="spectrogram")
    # Measured from each sound's peak, and down to about 50 dB below it: loudness does not count.
    peak = keras.ops.max(spectrogram, axis=(1, 2), keepdims=True)
    x = keras.ops.maximum(spectrogram - peak, -12) / 6 + 1
    for dilation in (1, 2, 4):
        x = layers.Conv1D(width, 5, dilation_rate=dilation, padding="same", activation="relu")(x)
    x = layers.Dropout(0.3)(layers.GlobalMaxPooling1D()(x))
    return _classifier(spectrogram, x, _count(data, "label"), learning_rate=0.002)


def dense(data: Mapping[str, Dataset], width: int = 32) -> keras.Model:
    """Classifies the vectors in the column `features`, as `tabular:features` makes them."""
    size = data["train"].schema.field("features").type.list_size
    features = keras.Input((size,), name="features")
    hidden = keras.layers.Dense(width, activation="relu")(features)
    return _classifier(features, hidden, _count(data, "label"), learning_rate=0.01)


def _classifier(
    inputs: keras.KerasTensor, features: keras.KerasTensor, classes: int, learning_rate: float
) -> keras.Model:
    model = keras.Model(inputs, keras.layers.Dense(classes, dtype="float32")(features))
    model.compile(
        optimizer=keras.optimizers.Adam(learning_rate),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
    )
    return model


def _count(data: Mapping[str, Dataset], column: str) -> int:
    """One more than the highest id in a column, over all splits."""
    columns = (split.to_arrow()[column] for split in data.values())
    flat = (pc.list_flatten(ids) if ids.type.num_fields else ids for ids in columns)
    return 1 + max(pc.max(ids).as_py() or 0 for ids in flat)
