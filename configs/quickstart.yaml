# Sentiment of a small, synthetic set of reviews. It needs no network.
name: quickstart

source:
  splits:
    train: data/reviews/train/*.csv
    validation: data/reviews/validation.csv
  cuts: content

stages:
  - name: clean
    map: tasks.transforms.text:clean
    reads: [text]
  - name: labels
    fit: shardline.transforms.text:LabelIds
    args: {column: sentiment}
    reads: [sentiment]
  - name: vocabulary
    fit: shardline.transforms.text:Vocabulary
    args: {size: 2000}
    reads: [text]
  - name: tokenize
    map: shardline.transforms.text:encode_words
    args: {max_length: 32}
    uses: [vocabulary, labels]
    remove_columns: [text, sentiment]

export: [tfrecord]

feed: {batch_size: 32, seed: 0}

train:
  model: tasks.models:bag_of_tokens
  args: {width: 16}
  label: label
  learning_rate: 0.02
  epochs: 3
