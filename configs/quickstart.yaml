# Sentiment of a small, synthetic set of reviews. It needs no network.
name: quickstart

source:
  splits:
    train: data/reviews/train/*.csv
    validation: data/reviews/validation.csv

stages:
  - name: clean
    map: tasks.transforms.text:clean
  - name: labels
    fit: tasks.transforms.text:LabelIds
    args: {column: sentiment}
  - name: vocabulary
    fit: tasks.transforms.text:Vocabulary
    args: {size: 2000}
  - name: tokenize
    map: tasks.transforms.text:encode_words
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
