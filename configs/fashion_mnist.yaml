# Pictures of clothes, in 10 classes. Fashion-MNIST is by Zalando Research (Xiao et al., 2017),
# under the MIT licence. The paths are those of Debian's package dataset-fashion-mnist.
name: fashion-mnist

source:
  splits:
    train:
      generator: tasks.sources:idx_images
      files:
        images: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
        labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
    validation:
      generator: tasks.sources:idx_images
      files:
        images: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
        labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  shard_rows: 10000
  cuts: content

stages:
  - name: moments
    fit: shardline.transforms.numeric:Moments
    args: {column: image}
    reads: [image]
    batch_format: numpy
  - name: normalize
    map: shardline.transforms.numeric:normalize
    uses: [moments]
    reads: [image]
    batch_format: numpy

export: [tfrecord]

feed:
  batch_size: 128
  augment: {function: "shardline.transforms.images:shift_and_flip", args: {pixels: 1}}

train:
  model: tasks.models:small_convnet
  epochs: 5
  learning_rate:
    schedule: CosineDecay
    args: {initial_learning_rate: 0.004, decay_steps: 2340}  # 5 epochs of 468 steps
